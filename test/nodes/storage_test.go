package nodes

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func on(node string) string { return "nodeSelector: {kubernetes.io/hostname: " + node + "}, " }

// filesNamed counts the files of a name anywhere in a folder.
func filesNamed(t *testing.T, dir, name string) (count int) {
	testkit.Check(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == name {
			count++
		}
		return err
	}))
	return count
}

func TestFilesFollowAPodToAnotherNodeOnceTheFirstLetsGo(t *testing.T) { // V6, V11
	w := start(t, cluster.Options{})
	w.Apply(claim("c", once))
	w.run("a", "", on("node-1")+mounts("c"))
	bound := testkit.Get(w, kube.PersistentVolumeClaims, ns, "c")
	equal(t, "volume", bound.Spec.VolumeName, "pvc-"+string(bound.UID))
	w.said("c", "Normal ProvisioningSucceeded")
	w.sh("a", "echo mine > /data/f")

	equal(t, "on the same node", summary(w.run("b", "", on("node-1")+mounts("c"))), healthy)
	equal(t, "on another", summary(w.run("far", "", on("node-2")+mounts("c"))), "Pending app=ContainerCreating")
	w.said("far", "Warning FailedAttachVolume: Multi-Attach error")
	remove(w, kube.Pods, ns, "a")
	remove(w, kube.Pods, ns, "b")
	equal(t, "the file", w.sh("far", "cat /data/f"), "mine")

	w.Apply(claim("shared", "accessModes: [ReadWriteMany]"))
	w.run("x", "", on("node-1")+mounts("shared"))
	w.run("y", "", on("node-2")+mounts("shared"))
	w.sh("x", "echo ours > /data/f")
	equal(t, "a shared file", w.sh("y", "cat /data/f"), "ours")
}

func TestReclaimPolicyDecidesAboutTheFiles(t *testing.T) { // V8
	const byHand = "capacity: {storage: 1Gi}, storageClassName: standard, persistentVolumeReclaimPolicy: "
	for name, tc := range map[string]struct {
		volume, phase string
		files         int
	}{
		"a provisioned volume is deleted": {"", "", 0},
		"Retain":                          {byHand + "Retain, hostPath: {path: /x}", "Released", 1},
		"Delete":                          {byHand + "Delete, hostPath: {path: /x}", "", 0},
		"Recycle":                         {byHand + "Recycle, hostPath: {path: /x}", "Available", 0},
		"Recycle without a recycler":      {byHand + "Recycle, csi: {driver: example.com, volumeHandle: x}", "Failed", 1},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			w := start(t, cluster.Options{Nodes: 1, DataDir: dir})
			if tc.volume != "" {
				w.Apply(volume("v", tc.volume))
			}
			w.Apply(claim("c", once))
			w.run("p", "", mounts("c"))
			w.sh("p", "touch /data/precious /tmp/scratch")
			remove(w, kube.Pods, ns, "p")
			equal(t, "files after the pod", [2]int{filesNamed(t, dir, "precious"), filesNamed(t, dir, "scratch")}, [2]int{1, 0})
			remove(w, kube.PersistentVolumeClaims, ns, "c")
			phase := ""
			for _, v := range testkit.List(w, kube.PersistentVolumes, "", "") {
				phase += string(v.Status.Phase)
			}
			equal(t, "phase", phase, tc.phase)
			equal(t, "files after the claim", filesNamed(t, dir, "precious"), tc.files)
		})
	}
}

func TestContainerSeesItsOwnMountsAndNothingOfTheHost(t *testing.T) {
	host := t.TempDir()
	testkit.Check(t, os.WriteFile(filepath.Join(host, "secret"), []byte("of the host"), 0o600))
	w := oneNode(t)
	w.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: one, b: two}}")
	w.run("p", "", `hostname: h, subdomain: d, containers: [{workingDir: /work, env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}], volumeMounts: [
			{name: empty, mountPath: /empty}, {name: empty, mountPath: /sub, subPathExpr: $(NODE)}, {name: empty, mountPath: /ro, readOnly: true},
			{name: config, mountPath: /etc/app/b.conf, subPath: b}, {name: all, mountPath: /all}, {name: host, mountPath: /host}]}],
		volumes: [{name: empty}, {name: config, configMap: {name: c}}, {name: host, hostPath: {path: `+host+`}},
			{name: all, projected: {sources: [{configMap: {name: c, items: [{key: a, path: deep/a}]}}, {downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}]}}]`)
	for script, want := range map[string]string{
		"hostname; hostname -f; pwd":                       "h\nh.d.default.svc.cluster.local\n/work",
		"echo x > /sub/f; cat /empty/node-1/f /ro/$NODE/f": "x\nx",
		"cat /etc/app/b.conf /all/deep/a /all/labels":      `twooneapp="p"`,
		"ls /var/run/secrets/kubernetes.io/serviceaccount": "ca.crt\nnamespace\ntoken",
		"ls /host; echo x > /host/new":                     "",
		"touch /ro/f /all/f 2>&1; :":                       "touch: /ro/f: Read-only file system\ntouch: /all/f: Read-only file system",
	} {
		equal(t, script, w.sh("p", script), want)
	}
	equal(t, "files on the host", len(testkit.Must(os.ReadDir(host))(t)), 1)
	w.edit("p", func(p *corev1.Pod) { p.Spec.Containers[0].Image = "app:2" })
	equal(t, "an emptyDir outlasts a restart", w.sh("p", "cat /sub/f"), "x")
}

const fixedSet = `
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: None, selector: {app: db}, ports: [{name: sql, port: 5432}]}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, serviceName: db, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}, annotations: {miniplane.dev/fixed-ip: "true"}}, spec: {containers: [{name: app, image: db}]}}}}`

func TestFixedAddressLastsAsLongAsItsOrdinal(t *testing.T) {
	options := cluster.Options{DataDir: t.TempDir()}
	w := start(t, options)
	w.Apply(fixedSet)
	first := w.pod("db-1")
	w.editNode(first.Spec.NodeName, func(n *corev1.Node) { n.Spec.Unschedulable = true })
	w.Cluster.Cluster.Stop()
	w = world{testkit.Start(t, options)}
	remove(w, kube.Pods, ns, "db-1")
	second := w.pod("db-1")
	equal(t, "it has moved", second.Spec.NodeName != first.Spec.NodeName, true)
	equal(t, "address", second.Status.PodIP, first.Status.PodIP)

	held := func() (holders string) {
		for _, lease := range testkit.List(w, kube.Leases, "kube-system", "") {
			if strings.Contains(lease.Name, "fixed-ip") {
				holders += *lease.Spec.HolderIdentity
			}
		}
		return holders
	}
	testkit.Edit(w, kube.StatefulSets, ns, "db", func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(1)) })
	w.Settle()
	equal(t, "held after scaling down", held(), "default/db-0")
	remove(w, kube.StatefulSets, ns, "db")
	equal(t, "held after deletion", held(), "")

	plain := w.run("plain", "", "nodeName: control-1").Status.PodIP
	remove(w, kube.Pods, ns, "plain")
	equal(t, "another pod's address changes", w.run("plain", "", "nodeName: control-1").Status.PodIP != plain, true)
}

func TestNslookupAsksTheClustersDNS(t *testing.T) {
	w := oneNode(t)
	w.Apply(fixedSet)
	ip := w.pod("db-1").Status.PodIP
	mentions(t, w.sh("db-0", "nslookup db-1.db"), "Name:\tdb-1.db.default.svc.cluster.local\nAddress: "+ip)
	mentions(t, w.sh("db-0", "nslookup "+ip), "name = db-1.db.default.svc.cluster.local.")
	mentions(t, w.sh("db-0", "nslookup -type=srv _sql._tcp.db"), "5432 db-0.db.default.svc.cluster.local.")
	out, code := w.exec("db-0", "", "nslookup", "nope")
	mentions(t, out, "server can't find nope: NXDOMAIN")
	equal(t, "exit code", code, 1)
}

func TestClaimIsHandedBackWhenItsSelectedNodeGoes(t *testing.T) { // V7
	w := oneNode(t)
	w.Apply(`{apiVersion: v1, kind: Node, metadata: {name: lost, labels: {miniplane.dev/host: nobody}}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: lazy}, provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}` +
		claim("c", once+", storageClassName: lazy"))
	const selected = "volume.kubernetes.io/selected-node"
	testkit.Edit(w, kube.PersistentVolumeClaims, ns, "c", func(c *corev1.PersistentVolumeClaim) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, selected, "lost") })
	w.Settle()
	remove(w, kube.Nodes, "", "lost")
	equal(t, "the selected node", testkit.Get(w, kube.PersistentVolumeClaims, ns, "c").Annotations[selected], "")
	equal(t, "a pod that uses it", summary(w.run("p", "", mounts("c"))), healthy)
}

func TestAVolumeIsUsedOnlyInItsZone(t *testing.T) {
	w := start(t, cluster.Options{})
	const class = "---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: ebs.csi.aws.com, "
	const inZoneB = "key: topology.ebs.csi.aws.com/zone, values: [zone-b]"
	const byHand = "capacity: {storage: 1Gi}, hostPath: {path: /x}, storageClassName: "
	w.Apply(class + "metadata: {name: late}, volumeBindingMode: WaitForFirstConsumer}\n" +
		class + "metadata: {name: early}, allowedTopologies: [{matchLabelExpressions: [{" + inZoneB + "}]}]}\n" +
		class + "metadata: {name: named}, parameters: {zone: zone-b}, volumeBindingMode: WaitForFirstConsumer}\n" +
		"---\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: old, labels: {failure-domain.beta.kubernetes.io/zone: zone-x__zone-b}}, spec: {" + once + ", " + byHand + "old}}" +
		volume("own", byHand+"own, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{operator: In, "+inZoneB+"}]}]}}"))
	for _, name := range []string{"late", "early", "named", "old", "own"} {
		w.Apply(claim(name, once+", storageClassName: "+name))
		where := ""
		if name == "late" {
			where = on("node-2")
		}
		pod := w.run(name, "", where+mounts(name))
		equal(t, name, pod.Spec.NodeName+" "+summary(pod), "node-2 "+healthy)
		remove(w, kube.Pods, ns, name)
		mentions(t, scheduled(w.run(name, "", on("node-1")+mounts(name))), map[bool]string{true: "no available volume zone", false: "didn't match PersistentVolume's node affinity"}[name == "old"])
	}
}

func TestAnImmediateLocalVolumeWaitsForANodeThatItsClassAllows(t *testing.T) {
	w := oneNode(t)
	w.Apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: lvm}, provisioner: topolvm.io, allowedTopologies: [{matchLabelExpressions: [{key: disk, values: [fast]}]}]}" +
		claim("c", once+", storageClassName: lvm"))
	w.said("c", `Warning ProvisioningFailed: failed to provision volume with StorageClass "lvm": no available topology found`)
	w.Apply("{apiVersion: v1, kind: Node, metadata: {name: fast, labels: {disk: fast}}}")
	equal(t, "node", w.run("p", "", mounts("c")).Spec.NodeName, "fast")
}
