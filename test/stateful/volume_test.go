package stateful

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
)

func volume(name, size, spec string) string {
	if !strings.Contains(spec, "accessModes") {
		spec += ", accessModes: [ReadWriteOnce]"
	}
	return stage.Object("v1", "PersistentVolume", name, "spec: {capacity: {storage: "+size+"}, hostPath: {path: /"+name+"}, "+strings.TrimPrefix(spec, ", ")+"}")
}

func claim(name, spec string) string {
	return stage.Object("v1", "PersistentVolumeClaim", name, "spec: {"+claimSpec+", "+spec+"}")
}

func class(name, fields string) string {
	return stage.Object("storage.k8s.io/v1", "StorageClass", name, "provisioner: example.com/any, "+fields)
}

// user is a pod that mounts a claim at /data.
func user(name, claim string) string {
	return stage.App{
		Name: "user", PodSpec: "volumes: [{name: data, persistentVolumeClaim: {claimName: " + claim + "}}]", Container: "volumeMounts: [{name: data, mountPath: /data}]",
	}.Pod(name)
}

const noClass = `storageClassName: ""`

func binding(s stage.Stage, name string) string {
	c := stage.Get(s, kube.PersistentVolumeClaims, name)
	return strings.TrimSpace(string(c.Status.Phase) + " " + c.Spec.VolumeName)
}

func phase(s stage.Stage, name string) corev1.PersistentVolumePhase {
	return stage.Get(s, kube.PersistentVolumes, name).Status.Phase
}

func TestClaimsTakeTheVolumesThatWasteLeast(t *testing.T) {
	s := stage.New(t)
	s.Apply(volume("tiny", "500Mi", "") + volume("small", "2Gi", "") + volume("large", "9Gi", "") + volume("classy", "1Gi", "storageClassName: gold") +
		volume("block", "1Gi", "volumeMode: Block") + volume("versatile", "1Gi", "accessModes: [ReadWriteOnce, ReadWriteMany]") + volume("readonly", "1Gi", "accessModes: [ReadOnlyMany]"))
	s.Want("a new volume", []any{phase(s, "small"), stage.Get(s, kube.PersistentVolumes, "small").Spec.PersistentVolumeReclaimPolicy}, "[Available Retain]")
	s.Apply(claim("picky", noClass+", selector: {matchLabels: {fast: very}}"))
	for i, want := range []string{"Bound small", "Bound large", "Bound versatile", "Pending"} {
		s.Apply(claim(fmt.Sprint("c", i), noClass))
		s.Want("claim", binding(s, fmt.Sprint("c", i)), want)
	}
	s.WantEvent("c3", "FailedBinding")
	s.Apply(volume("late", "1Gi", "") + claim("gold", "storageClassName: gold"))
	s.Want("afterwards", []string{binding(s, "c3"), binding(s, "picky"), binding(s, "gold")}, "[Bound late Pending Bound classy]")

	c, v := stage.Get(s, kube.PersistentVolumeClaims, "c0"), stage.Get(s, kube.PersistentVolumes, "small")
	s.Want("the binding", []any{v.Status.Phase, v.Spec.ClaimRef.UID == c.UID, v.Annotations["pv.kubernetes.io/bound-by-controller"], c.Annotations["pv.kubernetes.io/bind-completed"], c.Status.Capacity.Storage()},
		"[Bound true yes yes 2Gi]")
}

func TestManyClaimsAtOnceGetAVolumeEach(t *testing.T) {
	s := stage.New(t)
	var volumes, wishes string
	for i := range 30 {
		volumes, wishes = volumes+volume(fmt.Sprint("v", i), "1Gi", ""), wishes+claim(fmt.Sprint("c", i), noClass)
	}
	s.Apply(wishes + volumes)
	for _, c := range stage.All(s, kube.PersistentVolumeClaims) {
		s.Want("the claim of "+c.Name+"'s volume", stage.Get(s, kube.PersistentVolumes, cmp.Or(c.Spec.VolumeName, "none")).Spec.ClaimRef.Name, c.Name)
	}
}

func TestClaimsAndVolumesMayNameEachOther(t *testing.T) {
	s := stage.New(t)
	s.Apply(volume("reserved", "5Gi", "storageClassName: odd, claimRef: {namespace: default, name: chosen}") + volume("tiny", "1Mi", ""))
	s.Apply(claim("other", "storageClassName: odd") + claim("chosen", "") + claim("waiting", noClass+", volumeName: later") + claim("greedy", noClass+", volumeName: tiny"))
	s.Want("claims", []string{binding(s, "other"), binding(s, "chosen"), binding(s, "waiting"), binding(s, "greedy")}, "[Pending Bound reserved Pending later Pending tiny]")
	s.WantEvent("greedy", "VolumeMismatch")
	s.WantEvent("other", `ProvisioningFailed: storageclass.storage.k8s.io "odd" not found`)
	s.Apply(volume("later", "1Gi", ""))
	s.Apply(claim("second", noClass+", volumeName: later"))
	s.Want("claims", []string{binding(s, "waiting"), binding(s, "second")}, "[Bound later Pending later]")
	s.WantEvent("second", "FailedBinding")

	stage.Change(s, kube.PersistentVolumes, "later", func(v *corev1.PersistentVolume) {
		v.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "default", Name: "second"}
	})
	stage.Change(s, kube.PersistentVolumes, "reserved", func(v *corev1.PersistentVolume) { v.Finalizers = nil })
	stage.Remove(s, kube.PersistentVolumes, "reserved")
	s.Want("claims", []string{binding(s, "waiting"), binding(s, "chosen")}, "[Lost later Lost reserved]")
	s.WantEvent("waiting", "ClaimMisbound")
	s.WantEvent("chosen", "ClaimLost")
}

func TestClaimGetsADefaultClassThatAppearsLater(t *testing.T) {
	s := stage.New(t)
	stage.Remove(s, kube.StorageClasses, "standard")
	s.Apply(claim("data", "") + class("late", ""))
	s.Want("without a default", binding(s, "data"), "Pending")
	stage.Change(s, kube.StorageClasses, "late", func(c *storagev1.StorageClass) {
		stage.Annotate(&c.ObjectMeta, "storageclass.kubernetes.io/is-default-class", "true")
	})
	c := stage.Get(s, kube.PersistentVolumeClaims, "data")
	s.Want("with one", binding(s, "data"), "Bound pvc-"+string(c.UID))
	v := stage.Get(s, kube.PersistentVolumes, c.Spec.VolumeName)
	s.Want("its volume", []any{v.Spec.PersistentVolumeReclaimPolicy, v.Annotations["pv.kubernetes.io/provisioned-by"]}, "[Delete example.com/any]")
	s.WantEvent("data", "ExternalProvisioning")
}

func TestClaimWaitsForItsFirstConsumer(t *testing.T) {
	s := stage.New(t)
	s.Apply(class("lazy", "volumeBindingMode: WaitForFirstConsumer") + volume("local", "1Gi",
		"storageClassName: lazy, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-2]}]}]}}"))
	s.Apply(claim("first", "storageClassName: lazy") + claim("second", "storageClassName: lazy"))
	s.Want("unused", binding(s, "first"), "Pending")
	s.WantEvent("first", "WaitForFirstConsumer")
	s.Apply(strings.Replace(user("a", "first"), "volumes:", "nodeSelector: {kubernetes.io/hostname: node-2}, volumes:", 1))
	s.Apply(user("b", "second"))
	s.Want("the hand-made volume", binding(s, "first"), "Bound local")
	s.Want("the provisioned one", stage.Get(s, kube.PersistentVolumeClaims, "second").Annotations["volume.kubernetes.io/selected-node"], s.Pod("b").Spec.NodeName)
	s.Want("ready", stage.Count(s.Pods("user"), stage.Ready), "2")
}

func TestReclaimPolicies(t *testing.T) {
	for policy, want := range map[string]struct{ phases, files string }{
		"Retain": {"[Released]", "file"}, "Recycle": {"[Available]", ""}, "Delete": {"[]", ""},
	} {
		t.Run(policy, func(t *testing.T) {
			s := stage.New(t)
			disk := volume("disk", "1Gi", "persistentVolumeReclaimPolicy: "+policy)
			s.Apply(disk + claim("data", noClass) + user("a", "data"))
			s.Run("a", "echo x > /data/file")
			stage.Remove(s, kube.Pods, "a")
			stage.Remove(s, kube.PersistentVolumeClaims, "data")
			s.Want("volumes", stage.Each(stage.All(s, kube.PersistentVolumes), func(v *corev1.PersistentVolume) corev1.PersistentVolumePhase { return v.Status.Phase }), want.phases)

			s.Apply(disk + claim("data", noClass) + user("b", "data"))
			if policy == "Retain" {
				s.Want("a namesake of its claim", binding(s, "data"), "Pending")
				stage.Change(s, kube.PersistentVolumes, "disk", func(v *corev1.PersistentVolume) { v.Spec.ClaimRef.UID = "" })
			}
			s.Want("files", s.Run("b", "ls /data"), want.files)
		})
	}
}

func TestReclaimingLeavesOtherVolumesAlone(t *testing.T) {
	for name, c := range map[string]struct{ policy, path, files, phases string }{
		"one nested in it":           {"Delete", "/a", "/data/a/b/kept", "[Bound Bound]"},
		"one nested in it, recycle":  {"Recycle", "/a", "/data/a/b/kept", "[Bound Available Bound]"},
		"the root":                   {"Delete", "/", "/data/a/b/kept", "[Bound Bound]"},
		"one of the same path":       {"Delete", "/a//b/", "/data/a/b/kept /data/a/b/mine", "[Bound Bound]"},
		"one that holds it":          {"Delete", "/a/b/c", "/data/a/b/kept /data/a/b/c/mine", "[Bound Bound]"},
		"one that holds it, recycle": {"Recycle", "/a/b/c", "/data/a/b/kept /data/a/b/c/mine", "[Bound Failed Bound]"},
		"one of a like name":         {"Delete", "/a/bb", "/data/a/b/kept", "[Bound Bound]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			mount := func(name, path, policy string) {
				s.Apply(strings.Replace(volume(name, "1Gi", "persistentVolumeReclaimPolicy: "+policy), "path: /"+name, "path: "+path, 1) +
					claim(name, noClass+", volumeName: "+name) + user(name, name))
			}
			mount("kept", "/a/b", "Retain")
			mount("doomed", c.path, c.policy)
			s.Run("kept", "touch /data/kept")
			s.Run("doomed", "touch /data/mine")
			stage.Remove(s, kube.Pods, "doomed")
			stage.Remove(s, kube.PersistentVolumeClaims, "doomed")
			mount("all", "/", "Retain")
			s.Want("files", s.Run("all", "for f in /data/* /data/*/* /data/*/*/* /data/*/*/*/*; do if [ -f $f ]; then echo -n $f ''; fi; done"), c.files)
			s.Want("volumes", stage.Each(stage.All(s, kube.PersistentVolumes), func(v *corev1.PersistentVolume) corev1.PersistentVolumePhase { return v.Status.Phase }), c.phases)
		})
	}
}

func TestVolumeThatIsBoundAgainIsNotTakenForReleased(t *testing.T) {
	s := stage.New(t)
	s.Apply(volume("disk", "1Gi", "") + claim("old", noClass) + user("a", "old"))
	s.Run("a", "echo kept > /data/file")
	stage.Remove(s, kube.Pods, "a")
	stage.Remove(s, kube.PersistentVolumeClaims, "old")

	s.Apply(stage.ControllersFault("resources: [persistentvolumes/status]") + claim("new", noClass))
	stage.Change(s, kube.PersistentVolumes, "disk", func(v *corev1.PersistentVolume) {
		v.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "default", Name: "new"}
		v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	})
	stage.Remove(s, kube.APIFaults, "outage")
	s.Skip(time.Second)
	s.Want("the claim", binding(s, "new"), "Bound disk")
	s.Apply(user("b", "new"))
	s.Want("the file", s.Run("b", "cat /data/file"), "kept")
}

func TestStorageInUseCannotGo(t *testing.T) {
	s := stage.New(t)
	s.Apply(claim("data", "") + user("a", "data"))
	name := stage.Get(s, kube.PersistentVolumeClaims, "data").Spec.VolumeName
	stage.Remove(s, kube.PersistentVolumes, name)
	stage.Remove(s, kube.PersistentVolumeClaims, "data")
	s.Want("while the pod runs", []any{binding(s, "data"), phase(s, name)}, "[Bound "+name+" Bound]")
	stage.Remove(s, kube.Pods, "a")
	s.Want("claims and volumes afterwards", len(claims(s))+len(stage.All(s, kube.PersistentVolumes)), "0")
}

func TestOnlyOnePodGetsAReadWriteOncePodClaim(t *testing.T) {
	s := stage.New(t)
	s.Apply(strings.Replace(claim("data", ""), "ReadWriteOnce", "ReadWriteOncePod", 1) + user("a", "data"))
	s.Apply(user("b", "data"))
	s.Want("ready", stage.Each(s.Pods("user"), stage.Ready), "[true false]")
	s.WantRefusal(strings.Replace(claim("mixed", ""), "ReadWriteOnce", "ReadWriteOncePod, ReadWriteMany", 1), "ReadWriteOncePod")
}

func TestClaimCanOnlyGrowAndOnlyIfItsClassAllows(t *testing.T) {
	s := stage.New(t)
	fixed, roomy := claim("fixed", "storageClassName: fixed"), claim("roomy", "storageClassName: roomy")
	s.Apply(class("fixed", "") + class("roomy", "allowVolumeExpansion: true") + fixed + roomy)
	s.WantRefusal(strings.Replace(fixed, "1Gi", "2Gi", 1), "resize")
	s.WantRefusal(strings.Replace(roomy, "ReadWriteOnce", "ReadWriteMany", 1), "immutable")
	s.Apply(strings.Replace(roomy, "1Gi", "2Gi", 1))
	s.Want("capacity", stage.Get(s, kube.PersistentVolumeClaims, "roomy").Status.Capacity.Storage(), "2Gi")
}

func TestEphemeralVolumeComesAndGoesWithItsPod(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "user", PodSpec: "volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {" + claimSpec + "}}}}]"}.Pod("a"))
	s.Want("claims, and the pod is ready", []any{claims(s), stage.Ready(s.Pod("a"))}, "[[a-scratch] true]")
	stage.Remove(s, kube.Pods, "a", metav1.DeletePropagationForeground)
	s.Want("pods and claims", len(s.Pods("user"))+len(claims(s)), "0")
}

func TestAnAttributesClassStaysWhileAClaimNamesIt(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.Object("storage.k8s.io/v1", "VolumeAttributesClass", "gold", `driverName: example.com, parameters: {iops: "9"}`))
	s.Apply(claim("data", "volumeAttributesClassName: gold"))
	stage.Remove(s, kube.VolumeAttributesClasses, "gold")
	s.Want("the class exists", stage.Exists(s, kube.VolumeAttributesClasses, "gold"), "true")
	stage.Remove(s, kube.PersistentVolumeClaims, "data")
	s.Want("the class exists", stage.Exists(s, kube.VolumeAttributesClasses, "gold"), "false")
}
