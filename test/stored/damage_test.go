package stored

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// alter changes the value of the first key with a prefix, in the folder of a stopped cluster. It returns the key.
func alter(t *testing.T, dir, prefix string, change func(key, value []byte)) (key string) {
	t.Helper()
	db := testkit.Must(bbolt.Open(filepath.Join(dir, "etcd/member/snap/db"), 0o600, nil))(t)
	defer db.Close()
	testkit.Check(t, db.Update(func(tx *bbolt.Tx) error {
		versions := tx.Bucket([]byte("key"))
		cursor := versions.Cursor()
		for revision, data := cursor.Last(); revision != nil; revision, data = cursor.Prev() {
			var kv mvccpb.KeyValue
			testkit.Check(t, proto.Unmarshal(data, &kv))
			key = string(kv.Key)
			if strings.HasPrefix(key, "/registry/"+prefix) && len(kv.Value) > 0 {
				change(kv.Key, kv.Value)
				return versions.Put(revision, testkit.Must(proto.Marshal(&kv))(t))
			}
		}
		return fmt.Errorf("nothing is stored under %s", prefix)
	}))
	return key
}

func flip(_, value []byte) { value[len(value)/2] ^= 8 }

// garble leaves an object that can't be decoded, under a checksum that matches.
func garble(key, value []byte) {
	copy(value[3:], bytes.Repeat([]byte{0xff}, 16))
	seal(key, value)
}

// garbleSpec is garble for a pod whose metadata stays whole.
func garbleSpec(key, value []byte) {
	const policy = "ClusterFirst"
	value[bytes.Index(value, []byte(policy))-2] |= 7 // its field gets a type that there is none of
	seal(key, value)
}

// rename leaves an object that decodes, and calls itself by another name.
func rename(key, value []byte) {
	value[bytes.Index(value, []byte(filepath.Base(string(key))))]++
	seal(key, value)
}

func seal(key, value []byte) {
	body := value[:len(value)-6]
	binary.LittleEndian.PutUint32(value[len(value)-4:], crc32.ChecksumIEEE(slices.Concat(key, body)))
}

func TestChangedBytesAreNeverServed(t *testing.T) {
	t.Parallel()
	var log stage.ErrorLog
	options := cluster.Options{DataDir: t.TempDir(), Nodes: cluster.NoNodes, Logger: log.Logger()}
	s := stage.Start(t, options)
	s.Apply(stage.Object("v1", "ConfigMap", "account", `data: {balance: "1000"}`))
	s.Cluster.Cluster.Stop()
	alter(t, options.DataDir, "core/configmaps/default/account", func(_, value []byte) { value[bytes.Index(value, []byte("1000"))] = '9' })

	s = stage.Start(t, options)
	log.Want(t, "default/account", "damaged")
	for _, command := range []string{"get cm/account -o yaml", "get cm -o yaml", "describe cm account", "label cm/account a=b", "create cm account"} {
		if printed, _ := s.TryMinictl("", strings.Fields(command)...); strings.Contains(printed, "9000") || !strings.Contains(printed, `"default/account" is damaged`) {
			t.Errorf("%s prints:\n%s", command, printed)
		}
	}
	s.Minictl("delete", "cm/account")
	s.Minictl("create", "cm", "account")
}

var estate = strings.Join([]string{
	stage.App{Name: "web", Spec: "replicas: 2"}.As("Deployment"), stage.App{Name: "web"}.Service("ports: [{port: 80}]"),
	stage.App{
		Name: "db", PodSpec: "nodeSelector: {kubernetes.io/hostname: node-1}", Container: "volumeMounts: [{name: data, mountPath: /data}]",
		Spec: "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]," +
			"persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}",
	}.As("StatefulSet"),
	stage.App{Name: "bare", PodSpec: "nodeName: node-2"}.Pod("bare"),
	stage.Object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "web", `spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, updatePolicy: {updateMode: "Off"}}`),
	stage.Object("v1", "Namespace", "other", ""), stage.Object("v1", "Secret", "kept, namespace: other", ""),
	stage.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", `spec: {group: example.com, scope: Namespaced,
  names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`),
}, "")

// belongings returns the keys of what the estate has, and a cluster does not make again.
func belongings(s stage.Stage) (keys []string) {
	for table, path := range map[string]string{
		"apps/deployments": "/apis/apps/v1/deployments", "apps/replicasets": "/apis/apps/v1/replicasets", "apps/statefulsets": "/apis/apps/v1/statefulsets",
		"core/pods": "/api/v1/pods", "core/secrets": "/api/v1/secrets", "core/nodes": "/api/v1/nodes",
		"checkpoints":            "/apis/autoscaling.k8s.io/v1/verticalpodautoscalercheckpoints",
		"core/persistentvolumes": "/api/v1/persistentvolumes", "core/persistentvolumeclaims": "/api/v1/persistentvolumeclaims",
	} {
		for _, o := range testkit.Must(kube.JSON[metav1.PartialObjectMetadataList](s.T.Context(), s.Client, kube.Request{Path: path}))(s.T).Items {
			if o.DeletionTimestamp == nil {
				keys = append(keys, fmt.Sprint(filepath.Join("/registry", table, o.Namespace, o.Name), " ", o.UID))
			}
		}
	}
	return keys
}

func TestADamagedObjectStallsAndDestroysNothingElse(t *testing.T) {
	for _, prefix := range []string{
		"core/pods/default/web-", "core/pods/default/db-0", "apps/deployments/", "apps/replicasets/", "apps/statefulsets/", "apps/controllerrevisions/",
		"core/persistentvolumeclaims/", "core/persistentvolumes/", "core/nodes/node-2", "core/namespaces/other", "core/namespaces/kube-system",
		"core/services/default/web", "core/services/default/kubernetes", "core/endpoints/default/web", "core/events/", "core/serviceaccounts/default/",
		"miniplane.dev/nodegroups/", "autoscaling.k8s.io/verticalpodautoscalers/", "storage.k8s.io/storageclasses/", "apiextensions.k8s.io/", "example.com/widgets/",
		"rbac.authorization.k8s.io/clusterroles/system:miniplane:controllers", "coordination.k8s.io/leases/kube-node-lease/node-1",
		"coordination.k8s.io/leases/kube-system/miniplane-first", "coordination.k8s.io/leases/kube-system/miniplane-addresses",
		"_miniplane/settings/clock", "_miniplane/settings/furnished", "_miniplane/claims/", "_miniplane/machines/",
	} {
		t.Run(prefix, func(t *testing.T) {
			t.Parallel()
			change := flip
			if prefix == "core/pods/default/web-" || prefix == "example.com/widgets/" {
				change = garble
			}
			var log stage.ErrorLog
			options := cluster.Options{DataDir: t.TempDir(), Logger: log.Logger()}
			s := stage.Start(t, options)
			s.Apply(estate)
			s.Apply(stage.Object("example.com/v1", "Widget", "w", ""))
			testkit.Edit(s, kube.Secrets, "other", "kept", func(secret *corev1.Secret) {
				secret.OwnerReferences = []metav1.OwnerReference{kube.Namespaces.ControllerRef(testkit.Get(s, kube.Namespaces, "", "other"))}
			})
			s.Run("db-0", "echo precious > /data/file")
			s.Skip(11 * time.Minute)
			before, stopped := belongings(s), s.Now()
			s.Cluster.Cluster.Stop()
			key := alter(t, options.DataDir, prefix, change)

			s = stage.Start(t, options)
			if s.Now().Before(stopped) {
				t.Errorf("the clock has gone back to %s", s.Now())
			}
			s.Apply(stage.Object("v1", "Namespace", "new", ""))
			s.Apply(stage.InNamespace("new", stage.App{Name: "new", Spec: "replicas: 2"}.As("Deployment")))
			s.Skip(15 * time.Minute)
			s.Want("ready pods of a new Deployment", stage.Count(testkit.List(s, kube.Pods, "new", ""), stage.Ready), "2")
			log.Want(t, filepath.Base(key), "damaged")
			after := belongings(s)
			for _, had := range before {
				if !slices.Contains(after, had) && !strings.HasPrefix(had, key+" ") {
					t.Errorf("%s is lost", had)
				}
			}
			s.Want("the size of the NodeGroup", strings.HasPrefix(prefix, "miniplane.dev") || testkit.Get(s, kube.NodeGroups, "", "node").Spec.Replicas == 3, "true")
			if files, _ := filepath.Glob(filepath.Join(options.DataDir, "volumes/*/*/file")); len(files) != 1 {
				t.Errorf("the volume's file is at %v", files)
			}
		})
	}
}

func TestAPodThatIsDamagedUnderItsChecksumReachesNoPart(t *testing.T) {
	for name, change := range map[string]func(key, value []byte){"spec": garbleSpec, "name": rename} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var log stage.ErrorLog
			options := cluster.Options{DataDir: t.TempDir(), Logger: log.Logger()}
			s := stage.Start(t, options)
			s.Apply(stage.App{Name: "web", Spec: "replicas: 3"}.As("Deployment"))
			s.Skip(11 * time.Minute)
			s.Cluster.Cluster.Stop()
			key := alter(t, options.DataDir, "core/pods/default/web-", change)

			s = stage.Start(t, options)
			s.Skip(time.Minute)
			log.Want(t, filepath.Base(key), "can't be decoded")
			s.Want("ready pods", stage.Count(testkit.List(s, kube.Pods, "default", ""), stage.Ready), "3")
		})
	}
}

func TestDeletingADamagedObjectAndMakingItAgainKeepsAVolumesFiles(t *testing.T) {
	for prefix, object := range map[string]string{"core/persistentvolumeclaims/": "pvc/data-db-0", "apps/statefulsets/": "statefulset/db"} {
		t.Run(object, func(t *testing.T) {
			t.Parallel()
			options := cluster.Options{DataDir: t.TempDir()}
			s := stage.Start(t, options)
			s.Apply(estate)
			s.Run("db-0", "echo precious > /data/file")
			s.Cluster.Cluster.Stop()
			alter(t, options.DataDir, prefix, flip)

			s = stage.Start(t, options)
			s.Minictl("delete", object)
			s.Skip(10 * time.Minute)
			s.Apply(estate)
			stage.Remove(s, kube.Pods, "db-0") // upon which its claim is made again
			s.Skip(time.Minute)
			s.Want("the file", strings.TrimSpace(s.Run("db-0", "cat /data/file")), "precious")
		})
	}
}

func TestAVolumeIsNotWipedWhileOneThatMayLieInItIsDamaged(t *testing.T) {
	t.Parallel()
	options := cluster.Options{DataDir: t.TempDir(), Nodes: 1}
	s := stage.Start(t, options)
	const size = "storageClassName: '', accessModes: [ReadWriteOnce], "
	for name, rest := range map[string]string{"outer": "Delete, hostPath: {path: /tmp/data}", "inner": "Retain, hostPath: {path: /tmp/data/keep}"} {
		s.Apply(stage.Object("v1", "PersistentVolume", name, "spec: {"+size+"capacity: {storage: 1Gi}, persistentVolumeReclaimPolicy: "+rest+"}") +
			stage.Object("v1", "PersistentVolumeClaim", name, "spec: {"+size+"volumeName: "+name+", resources: {requests: {storage: 1Gi}}}"))
	}
	s.Apply(stage.App{Name: "a", PodSpec: "volumes: [{name: v, persistentVolumeClaim: {claimName: inner}}]", Container: "volumeMounts: [{name: v, mountPath: /v}]"}.Pod("a"))
	s.Run("a", "echo precious > /v/file")
	s.Cluster.Cluster.Stop()
	alter(t, options.DataDir, "core/persistentvolumes/inner", flip)

	s = stage.Start(t, options)
	stage.Remove(s, kube.PersistentVolumeClaims, "outer")
	s.Skip(time.Minute)
	testkit.Must(os.Stat(filepath.Join(options.DataDir, "volumes/paths/tmp/data/keep/file")))(t)
}

func TestADamagedPodKeepsItsClaimAndItsPlaceInAQuota(t *testing.T) {
	for _, cure := range []string{"pod/a", "namespace/other"} {
		t.Run(cure, func(t *testing.T) {
			t.Parallel()
			options := cluster.Options{DataDir: t.TempDir(), Nodes: 1}
			s := stage.Start(t, options)
			app := stage.App{Name: "a", PodSpec: "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]", Container: "volumeMounts: [{name: v, mountPath: /v}]"}
			s.Apply(stage.Object("v1", "Namespace", "other", ""))
			s.Apply(stage.InNamespace("other", stage.Object("v1", "ResourceQuota", "one", `spec: {hard: {pods: "1"}}`)+
				stage.Object("v1", "PersistentVolumeClaim", "data", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")+app.Pod("a")))
			s.Minictl("-n", "other", "exec", "a", "--", "touch", "/v/file")
			s.Minictl("-n", "other", "delete", "pvc/data", "--wait=false")
			s.Cluster.Cluster.Stop()
			alter(t, options.DataDir, "core/pods/other/a", flip)
			files := func() int {
				s.Skip(10 * time.Minute)
				return len(testkit.Must(filepath.Glob(filepath.Join(options.DataDir, "volumes/*/*/file")))(t))
			}

			s = stage.Start(t, options)
			s.Want("files beside the damaged pod", files(), "1")
			s.WantRefusal(stage.InNamespace("other", stage.App{Name: "b"}.Pod("b")), "used: pods=1")
			s.Minictl("-n", "other", "delete", cure, "--wait=false")
			s.Want("files once it is deleted", files(), "0")
			s.Apply(stage.Object("v1", "Namespace", "other", ""))
			s.Apply(stage.InNamespace("other", stage.App{Name: "b"}.Pod("b")))
		})
	}
}

func TestADamagedRuleIsNotTakenForNone(t *testing.T) {
	const hook = `webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1"},
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}]`
	const group = "admissionregistration.k8s.io"
	policy := stage.Object(group+"/v1", "ValidatingAdmissionPolicy", "rule", `spec: {validations: [{expression: "true"}], paramKind: {apiVersion: v1, kind: Secret},
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}}`) +
		stage.Object(group+"/v1", "ValidatingAdmissionPolicyBinding", "rule",
			"spec: {policyName: rule, validationActions: [Deny], paramRef: {selector: {}, parameterNotFoundAction: Allow}}") +
		stage.Object("v1", "Secret", "rule", "")
	for prefix, tc := range map[string]struct{ manifest, path string }{
		group + "/validatingadmissionpolicies/":       {policy, "/apis/" + group + "/v1/validatingadmissionpolicies"},
		group + "/validatingadmissionpolicybindings/": {policy, "/apis/" + group + "/v1/validatingadmissionpolicybindings"},
		"core/secrets/default/":                       {policy, "/api/v1/namespaces/default/secrets"},
		"core/resourcequotas/":                        {stage.Object("v1", "ResourceQuota", "rule", `spec: {hard: {pods: "0"}}`), "/api/v1/namespaces/default/resourcequotas"},
		"core/limitranges/":                           {stage.Object("v1", "LimitRange", "rule", "spec: {limits: [{type: Pod, min: {cpu: 1}}]}"), "/api/v1/namespaces/default/limitranges"},
		"admissionregistration.k8s.io/": {
			stage.Object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "rule", hook),
			"/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
		},
	} {
		t.Run(prefix, func(t *testing.T) {
			t.Parallel()
			options := cluster.Options{DataDir: t.TempDir(), Nodes: 1}
			s := stage.Start(t, options)
			s.Apply(tc.manifest)
			s.Cluster.Cluster.Stop()
			alter(t, options.DataDir, prefix, flip)

			s = stage.Start(t, options)
			pod := stage.App{Name: "a"}.Pod("a")
			s.WantRefusal(pod, `rule" is damaged`)
			testkit.Must(s.Client.Bytes(t.Context(), kube.Request{Method: http.MethodDelete, Path: tc.path + "/rule"}))(t)
			s.Apply(pod)
		})
	}
}

func TestANamespaceGoesWithItsDamagedObjects(t *testing.T) {
	t.Parallel()
	options := cluster.Options{DataDir: t.TempDir(), Nodes: cluster.NoNodes}
	s := stage.Start(t, options)
	manifest := stage.Object("v1", "Namespace", "other", "") + stage.Object("v1", "Secret", "a, namespace: other", "")
	s.Apply(manifest)
	s.Cluster.Cluster.Stop()
	alter(t, options.DataDir, "core/secrets/other/", garble)

	s = stage.Start(t, options)
	testkit.Delete(s, kube.Namespaces, "", "other", metav1.DeleteOptions{})
	s.Settle()
	s.Want("the namespace exists", testkit.Exists(s, kube.Namespaces, "", "other"), "false")
	s.Apply(manifest)
}

func TestANamespaceGoesWithTheObjectsOfADamagedDefinition(t *testing.T) {
	t.Parallel()
	options := cluster.Options{DataDir: t.TempDir(), Nodes: cluster.NoNodes}
	s := stage.Start(t, options)
	s.Apply(estate)
	s.Apply(stage.Object("example.com/v1", "Widget", "stays", "") + stage.Object("example.com/v1", "Widget", "goes, namespace: other", ""))
	s.Cluster.Cluster.Stop()
	alter(t, options.DataDir, "apiextensions.k8s.io/", flip)

	s = stage.Start(t, options)
	s.Minictl("delete", "crd/widgets.example.com", "namespace/other")
	s.Apply(estate)
	s.Want("widgets", strings.TrimSpace(s.Minictl("get", "widgets", "-A", "-o", "name")), "widget.example.com/stays")
}
