package nodes

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// operate creates a pod whose controller is none of the workload kinds.
func (w world) operate(name, spec string) {
	w.T.Helper()
	w.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: database}}")
	pod := newPod(w.T, name, "", spec)
	pod.OwnerReferences = []metav1.OwnerReference{kube.ConfigMaps.ControllerRef(testkit.Get(w, kube.ConfigMaps, ns, "database"))}
	testkit.Create(w, kube.Pods, pod)
	w.Settle()
}

// shaped describes a group of 0 to 10 nodes by its template.
func shaped(name string, replicas int, template string) string {
	return fmt.Sprintf("{apiVersion: miniplane.dev/v1, kind: NodeGroup, metadata: {name: %s}, spec: {replicas: %d, autoscaling: {min: 0, max: 10}, template: {%s}}}", name, replicas, template)
}

func TestAnOperatorsPodKeepsItsNode(t *testing.T) { // CA12
	w := littleUsed(t, tuning{ScaleDownUnneededTime: scan}, "", nil)
	w.operate("db", "nodeName: small-1")
	w.sizesAfter(time.Minute, "node=1 small=1")
	mentions(t, w.said("small-1", "Normal NoScaleDown").Message, "pod default/db is controlled by a ConfigMap")
}

func TestADeadNodeGoesThoughItsPodsNeverStop(t *testing.T) { // CA10
	w := littleUsed(t, tuning{ScanInterval: time.Minute, ScaleDownUnreadyTime: time.Minute}, wants("1500m"), nil)
	w.fault("small-1", miniplanev1.FaultDown)
	w.sizesAfter(20*time.Minute, "node=1")
	equal(t, "the pod", w.spread("web"), "map[node-1:1]")
}

func TestAGPUNodeIsJudgedByItsGPUs(t *testing.T) { // CA10
	const twoGPUs = "capacity: {cpu: 4, nvidia.com/gpu: 2}"
	w := elastic(t, tuning{ScaleDownUnneededTime: scan}, shaped("idle", 1, twoGPUs))
	w.deploy("web", 1, "", wants("3"))
	w.Apply(shaped("busy", 1, twoGPUs))
	w.deploy("train", 1, "", "containers: [{resources: {limits: {nvidia.com/gpu: 2}}}]")
	equal(t, "pods", w.spread("web")+w.spread("train"), "map[idle-1:1]map[busy-1:1]")
	w.sizesAfter(time.Minute, "busy=1")
}

func TestOneNodeIsOrderedUnderASlowStartupTaint(t *testing.T) { // CA2, CA7
	w := elastic(t, tuning{ScanInterval: time.Minute}, shaped("slow", 0, "taints: [{key: startup-taint.cluster-autoscaler.kubernetes.io/cni, effect: NoSchedule}]"))
	w.run("p", "", "")
	w.sizesAfter(8*time.Minute, "slow=1")
	w.editNode("slow-1", func(n *corev1.Node) { n.Spec.Taints = nil })
	w.after(time.Minute, "p", healthy)
	equal(t, "sizes", w.sizes(), "slow=1")
}

func TestAnOversizePodDoesNotHoldUpItsOwnersOthers(t *testing.T) { // CA2
	w := elastic(t, tuning{}, nodeGroup("small", 2, ""))
	w.operate("huge", wants("9"))
	w.operate("modest", wants("1"))
	w.sizesAfter(2*scan, "small=1")
	w.after(0, "modest", healthy)
	w.said("huge", "Normal NotTriggerScaleUp: pod didn't trigger scale-up: 1 Insufficient cpu")
}

func TestSimilarGroupsGrowTogether(t *testing.T) { // CA6
	inZone := func(zone string) string { return shaped(zone, 0, "labels: {topology.kubernetes.io/zone: "+zone+"}") }
	w := elastic(t, tuning{BalanceSimilarNodeGroups: true, Expander: "priority"}, inZone("east"), inZone("west"), expanderPriorities("{1: [east]}"))
	w.deploy("web", 4, "", wants("5"))
	w.sizesAfter(2*scan, "east=2 west=2")
	w.said(w.pods("web")[0].Name, "Normal TriggeredScaleUp: pod triggered scale-up: [{east 0->2 (max: 10)} {west 0->2 (max: 10)}]")
}

func TestPodsGoToAnotherGroupWhenANodeNeverStarts(t *testing.T) { // CA7, CA9
	w := elastic(t, tuning{ScanInterval: time.Minute, Expander: "priority"}, expanderPriorities("{1: [stuck]}"),
		shaped("stuck", 0, "taints: [{key: ignore-taint.cluster-autoscaler.kubernetes.io/cni, effect: NoSchedule}]"), shaped("sound", 0, ""))
	w.deploy("web", 1, "", wants("5"))
	w.sizesAfter(16*time.Minute, "stuck=1")
	w.sizesAfter(time.Minute, "sound=1 stuck=1")
	w.said(autoscaler, "Warning ScaleUpTimedOut")
	w.sizesAfter(22*time.Minute, "sound=1")
}

func TestANodeIsJudgedAgainWhenItsSystemPodIsOld(t *testing.T) { // CA12
	w := littleUsed(t, tuning{ScaleDownUnneededTime: scan, BlockingSystemPodDisruptionTimeout: time.Minute, UnremovableNodeRecheckTimeout: scan}, "", nil)
	w.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: kube-system}, spec: {template: {metadata: {annotations: {miniplane.dev/run-for: 9h}},
		spec: {restartPolicy: Never, containers: [{name: j, image: j}], affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution:
		[{weight: 100, preference: {matchExpressions: [{key: miniplane.dev/node-group, operator: In, values: [small]}]}}]}}}}}}`)
	w.sizesAfter(time.Minute, "node=1 small=1")
	w.sizesAfter(time.Minute, "node=1")
}

func TestADrainGoesByPriorityAndADeletionCanBeDelayed(t *testing.T) { // CA13
	w := elastic(t, tuning{ScaleDownUnneededTime: scan, DrainPriorityConfig: "0:25,100:60", NodeDeletionDelayTimeout: time.Minute},
		nodeGroup("small", 2, "replicas: 1"), "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}")
	w.deploy("low", 1, "stop-after: 1h", "terminationGracePeriodSeconds: 900")
	w.deploy("high", 1, "", "priorityClassName: high")
	w.editNode("small-1", func(n *corev1.Node) {
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, "delay-deletion.cluster-autoscaler.kubernetes.io/logs", "")
	})
	w.editGroup("node", func(g *miniplanev1.NodeGroupSpec) { g.Replicas = 1 })
	w.Skip(4 * scan)
	equal(t, "in the first wave", w.spread("low")+w.spread("high"), "map[node-1:1 small-1:1]map[small-1:1]")
	w.Skip(2 * scan)
	equal(t, "in the second", w.spread("low")+w.spread("high"), "map[node-1:1]map[node-1:1]")
	w.sizesAfter(time.Minute, "node=1 small=1")
	w.sizesAfter(scan, "node=1")
}

func TestAPodThatComesJustBeforeTheDrainKeepsTheNode(t *testing.T) { // CA12, CA13
	w := littleUsed(t, tuning{ScaleDownUnneededTime: scan, NodeDeleteDelayAfterTaint: time.Minute}, "", nil)
	w.Skip(time.Minute)
	equal(t, "cordoned", w.node("small-1").Spec.Unschedulable, true)
	w.operate("db", "nodeName: small-1")
	w.sizesAfter(2*scan, "node=1 small=1")
	mentions(t, w.said("small-1", "Warning ScaleDownFailed").Message, "pod default/db")
	equal(t, "taints", taints(w.node("small-1")), "")
}
