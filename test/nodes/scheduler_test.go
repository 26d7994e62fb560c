package nodes

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/scheduler"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const priorities = `
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 100, preemptionPolicy: Never}`

func scheduled(pod *corev1.Pod) string { return condition(pod, corev1.PodScheduled) }

// spread counts an app's pods by node.
func (w world) spread(app string) string {
	counts := map[string]int{}
	for _, pod := range w.pods(app) {
		counts[pod.Spec.NodeName]++
	}
	return fmt.Sprint(counts)
}

func TestPodThatFitsNowhereSaysWhyAndIsPlacedWhenRoomAppears(t *testing.T) { // P2, P9, P10, P11
	w := start(t, cluster.Options{Nodes: 2})
	w.run("a", "", wants("6"))
	w.run("b", "", wants("6"))
	const message = "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu. no new claims to deallocate, " +
		"preemption: 0/3 nodes are available: 1 Preemption is not helpful for scheduling, 2 No preemption victims found for incoming pod."
	equal(t, "condition", scheduled(w.run("c", "", wants("6"))), "False Unschedulable: "+message)
	w.said("c", "Warning FailedScheduling: "+message)
	remove(w, kube.Pods, ns, "a")
	equal(t, "after a pod has left", scheduled(w.pod("c")), "True")

	w.run("d", "", wants("6"))
	w.editGroup("node", func(g *miniplanev1.NodeGroupSpec) { g.Replicas++ })
	w.said("d", "Normal Scheduled: Successfully assigned default/d to node-3")

	w.run("e", "", "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: friend}}}]}}")
	friend := w.run("friend", "", "")
	equal(t, "after its friend has come", w.pod("e").Spec.NodeName, friend.Spec.NodeName)
}

func TestWithoutNodesTheMessageSaysSo(t *testing.T) { // P10
	w := start(t, cluster.Options{Nodes: cluster.NoNodes})
	remove(w, kube.Nodes, "", "control-1")
	equal(t, "condition", scheduled(w.run("p", "", "")), "False Unschedulable: no nodes available to schedule pods")
}

func TestRoomGoesToTheHigherPriorityAndThenTheOlderPod(t *testing.T) { // P1, P11
	w := oneNode(t)
	w.Apply(priorities)
	for _, name := range []string{"first", "older", "newer"} {
		w.run(name, "", wants("8"))
	}
	mentions(t, scheduled(w.run("polite", "", "priorityClassName: polite, "+wants("8"))), "preemption: not eligible due to preemptionPolicy=Never.")
	for _, turn := range [][2]string{{"first", "polite"}, {"polite", "older"}, {"older", "newer"}} {
		w.after(0, turn[1], "Pending")
		remove(w, kube.Pods, ns, turn[0])
		w.after(0, turn[1], healthy)
	}
}

func TestGatedPodsAndThoseOfOtherSchedulersAreLeftAlone(t *testing.T) { // P1, P3
	w := oneNode(t)
	equal(t, "another's", scheduled(w.run("other", "", "schedulerName: mine")), "")
	mentions(t, scheduled(w.run("gated", "", "schedulingGates: [{name: wait}]")), "False SchedulingGated")
	equal(t, "events", len(w.Events("gated"))+len(w.Events("other")), 0)
	w.edit("gated", func(p *corev1.Pod) { p.Spec.SchedulingGates = nil })
	w.after(0, "gated", healthy)
}

func TestPreemptionEvictsTheFewestAndHoldsTheirRoom(t *testing.T) { // P7
	w := oneNode(t)
	w.Apply(priorities)
	w.run("kept", "", wants("2"))
	w.run("victim", "stop-after: 20s", wants("4"))
	pod := w.run("vip", "", "priorityClassName: high, "+wants("5"))
	equal(t, "nominated", pod.Status.NominatedNodeName, "node-1")
	mentions(t, condition(w.pod("victim"), corev1.DisruptionTarget), "True PreemptionByScheduler")
	w.said("victim", "Normal Preempted")
	equal(t, "a pod that would take the room", summary(w.run("thief", "", wants("2"))), "Pending")
	w.after(20*s, "victim", "gone")
	w.after(0, "vip", healthy)
	w.after(0, "kept", healthy)
	w.after(0, "thief", "Pending")
}

func TestFailedBindingGivesTheRoomBackAndBacksOff(t *testing.T) { // P1, P2, P10
	w := oneNode(t)
	w.Apply(`{apiVersion: miniplane.dev/v1, kind: APIFault, metadata: {name: f},
		spec: {users: ["system:miniplane:scheduler"], verbs: [create], resources: [pods/binding], status: 500, times: 2}}`)
	mentions(t, scheduled(w.run("p", "", wants("8"))), "False SchedulerError")
	w.after(2*s, "p", "Pending")
	w.after(s, "p", healthy)
}

func TestReplicasAreSpreadOrPacked(t *testing.T) { // P6
	t.Run("spread", func(t *testing.T) {
		w := start(t, cluster.Options{})
		w.deploy("web", 6, "", "")
		equal(t, "pods by node", w.spread("web"), "map[node-1:2 node-2:2 node-3:2]")
	})
	t.Run("packed", func(t *testing.T) {
		w := start(t, cluster.Options{Scheduler: scheduler.Options{ScoringStrategy: "MostAllocated"}})
		w.deploy("web", 8, "", wants("1"))
		equal(t, "pods by node", w.spread("web"), "map["+w.pods("web")[0].Spec.NodeName+":8]")
	})
}

func claim(name, spec string) string {
	return "\n---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + "}, spec: {resources: {requests: {storage: 1Gi}}, " + spec + "}}"
}

func volume(name, spec string) string {
	return "\n---\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: " + name + "}, spec: {accessModes: [ReadWriteOnce], " + spec + "}}"
}

const once = "accessModes: [ReadWriteOnce]"

// mounts is the spec of a pod that has a claim at /data.
func mounts(claim string) string {
	return "containers: [{volumeMounts: [{name: data, mountPath: /data}]}], volumes: [{name: data, persistentVolumeClaim: {claimName: " + claim + "}}]"
}

func TestVolumesDecideWhereAPodMayGo(t *testing.T) { // P8, V7, V11
	w := start(t, cluster.Options{})
	mentions(t, scheduled(w.run("p", "", mounts("c"))), `0/4 nodes are available: persistentvolumeclaim "c" not found.`)
	w.Apply(claim("c", once+", storageClassName: ''"))
	mentions(t, scheduled(w.pod("p")), "pod has unbound immediate PersistentVolumeClaims")
	local := func(node string) string {
		return "local: {path: /" + node + "}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [" + node + "]}]}]}}"
	}
	w.Apply(volume("v", "capacity: {storage: 1Gi}, "+local("node-2")))
	equal(t, "it follows its volume", w.pod("p").Spec.NodeName, "node-2")

	w.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}` +
		volume("large", "storageClassName: local, capacity: {storage: 9Gi}, "+local("node-3")) +
		volume("small", "storageClassName: local, capacity: {storage: 2Gi}, "+local("node-3")))
	for _, step := range [][2]string{{"x", "small"}, {"w", "large"}, {"z", ""}} {
		w.Apply(claim(step[0], once+", storageClassName: local"))
		w.run(step[0], "", mounts(step[0]))
		equal(t, "the volume of "+step[0], testkit.Get(w, kube.PersistentVolumeClaims, ns, step[0]).Spec.VolumeName, step[1])
	}
	equal(t, "node", w.pod("w").Spec.NodeName, "node-3")
	mentions(t, scheduled(w.pod("z")), "3 node(s) didn't find available persistent volumes to bind")

	w.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: zonal}, provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer,
		allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [zone-a]}]}]}` + claim("solo", "accessModes: [ReadWriteOncePod], storageClassName: zonal"))
	equal(t, "where the class provisions", w.run("one", "", mounts("solo")).Spec.NodeName, "node-1")
	mentions(t, scheduled(w.run("two", "", mounts("solo"))), "ReadWriteOncePod access mode already in-use by another pod")
	remove(w, kube.Pods, ns, "one")
	w.after(0, "two", healthy)
}
