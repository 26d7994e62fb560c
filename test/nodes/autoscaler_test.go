package nodes

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/controllers"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const (
	scan       = 10 * s
	autoscaler = "cluster-autoscaler-status"
	oneCore    = "containers: [{resources: {requests: {cpu: 1, memory: 2Gi}}}]"
)

type tuning = controllers.ClusterAutoscalerOptions

func elastic(t *testing.T, o tuning, manifests ...string) world {
	w := start(t, cluster.Options{Nodes: cluster.NoNodes, ControllerOptions: controllers.Options{ClusterAutoscaler: o}})
	w.Apply(strings.Join(manifests, "\n---\n"))
	return w
}

// nodeGroup describes a group whose nodes have 4Gi for each core. Without more it has 0 to 10 of them.
func nodeGroup(name string, cores int, more string) string {
	if !strings.Contains(more, "autoscaling") {
		more = "autoscaling: {min: 0, max: 10}, " + more
	}
	return fmt.Sprintf(`{apiVersion: miniplane.dev/v1, kind: NodeGroup, metadata: {name: %s}, spec: {template: {capacity: {cpu: %d, memory: %dGi}}, %s}}`, name, cores, 4*cores, more)
}

func expanderPriorities(text string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-autoscaler-priority-expander, namespace: kube-system}, data: {priorities: %q}}", text)
}

// sizes lists the groups that have a target, as NAME=TARGET.
func (w world) sizes() string {
	var all []string
	for _, g := range testkit.List(w, kube.NodeGroups, "", "") {
		if g.Spec.Replicas > 0 {
			all = append(all, fmt.Sprintf("%s=%d", g.Name, g.Spec.Replicas))
		}
	}
	return strings.Join(all, " ")
}

func (w world) sizesAfter(d time.Duration, want string) {
	w.T.Helper()
	w.Skip(d)
	equal(w.T, "sizes at "+w.Now().Format(time.TimeOnly), w.sizes(), want)
}

func (w world) autoscalerStatus() string {
	return strings.Join(strings.Fields(testkit.Get(w, kube.ConfigMaps, "kube-system", autoscaler).Data["status"]), " ")
}

func (w world) scale(deployment string, replicas int32) {
	testkit.Edit(w, kube.Deployments, ns, deployment, func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas })
	w.Settle()
}

func TestExpandersChooseTheGroupToGrow(t *testing.T) { // CA4, CA5, CA6
	const preferSmall = "{50: [^sm], 10: [large]}"
	for name, tc := range map[string]struct {
		expander, priorities string
		small, large         int
		first, second        string
	}{
		"CC1 least-waste":                   {"", "", 10, 0, "small=5", "small=5"},
		"CC1 least-nodes":                   {"least-nodes", "", 10, 0, "large=2", "large=2"},
		"CC1 a chain":                       {"most-pods,least-nodes", "", 10, 0, "large=2", "large=2"},
		"CC2 most-pods":                     {"most-pods", "", 4, 1, "large=1", "large=1"},
		"CC2 least-waste takes two scans":   {"least-waste", "", 4, 1, "small=2", "large=1 small=2"},
		"priority":                          {"priority,least-nodes", preferSmall, 10, 0, "small=5", "small=5"},
		"priority that matches no group":    {"priority,least-nodes", "{1: [other]}", 10, 0, "large=2", "large=2"},
		"priority that does not parse":      {"priority,least-nodes", "{1: ['(']}", 10, 0, "large=2", "large=2"},
		"CC4 price, in a cluster of eleven": {"price", "", 10, 0, "full=10 large=2", "full=10 large=2"},
	} {
		t.Run(name, func(t *testing.T) {
			w := elastic(t, tuning{Expander: tc.expander}, expanderPriorities(tc.priorities),
				nodeGroup("small", 2, `pricePerHour: "0.20", provisioningTime: 30s`), nodeGroup("large", 8, `pricePerHour: "0.36", provisioningTime: 30s`))
			if tc.expander == "price" {
				w.Apply("{apiVersion: miniplane.dev/v1, kind: NodeGroup, metadata: {name: full}, spec: {replicas: 10, template: {capacity: {cpu: 500m}}}}")
			}
			w.deploy("web", tc.small, "", oneCore)
			w.deploy("big", tc.large, "", "containers: [{resources: {requests: {cpu: 3, memory: 4Gi}}}]")
			w.sizesAfter(scan, tc.first)
			w.sizesAfter(scan, tc.second)
			w.sizesAfter(time.Minute, tc.second) // CA2: nothing is ordered twice
			for _, pod := range testkit.List(w, kube.Pods, ns, "") {
				equal(t, pod.Name, summary(pod), healthy)
			}
		})
	}
}

func TestScaleUpCountsDaemonSetsAndStopsAtLimits(t *testing.T) { // CA3, CA8, CA14, CA15, CC3
	const agent = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}},
		template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: agent, image: agent, resources: {requests: {cpu: 200m}}}]}}}}`
	for name, tc := range map[string]struct {
		tuning        tuning
		manifests     []string
		want, refusal string
	}{
		"a DaemonSet takes room": {tuning{}, []string{nodeGroup("small", 2, ""), agent}, "small=10", ""},
		"the group's maximum":    {tuning{}, []string{nodeGroup("small", 2, "autoscaling: {min: 0, max: 3}")}, "small=3", "1 max node group size reached"},
		"nodes in all":           {tuning{MaxNodesTotal: 4}, []string{nodeGroup("small", 2, "")}, "small=3", "1 max total nodes in cluster reached"},
		"cores in all":           {tuning{CoresTotal: "0:15"}, []string{nodeGroup("small", 2, "")}, "small=3", "1 max cluster cpu limit reached"},
		"memory in all":          {tuning{MemoryTotal: "0:56"}, []string{nodeGroup("small", 2, "")}, "small=3", "1 max cluster memory limit reached"},
	} {
		t.Run(name, func(t *testing.T) {
			w := elastic(t, tc.tuning, tc.manifests...)
			w.deploy("web", 10, "", oneCore)
			w.sizesAfter(scan, tc.want)
			w.sizesAfter(scan, tc.want)
			pending := 0
			for _, pod := range w.pods("web") {
				if pod.Spec.NodeName == "" {
					pending++
					w.said(pod.Name, "Normal NotTriggerScaleUp: pod didn't trigger scale-up: "+tc.refusal)
				}
			}
			equal(t, "pending pods", pending, map[bool]int{true: 0, false: 4}[tc.refusal == ""])
			w.said(autoscaler, "Normal ScaledUpGroup")
			mentions(t, w.autoscalerStatus(), "cloudProviderTarget: "+strings.TrimPrefix(tc.want, "small="))
		})
	}
}

func TestGroupGrowsOnlyIfThatHelps(t *testing.T) { // CA2, CA5, CA15, CC6
	w := elastic(t, tuning{}, nodeGroup("small", 2, ""), nodeGroup("large", 8, ""),
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: expendable}, value: -11}")
	w.run("huge", "", wants("9"))
	w.run("gated", "", "schedulingGates: [{name: wait}]")
	w.run("cheap", "", "priorityClassName: expendable, nodeSelector: {miniplane.dev/node-group: large}")
	w.sizesAfter(time.Minute, "")
	w.said("huge", "Normal NotTriggerScaleUp: pod didn't trigger scale-up: 2 Insufficient cpu")

	w.deploy("apart", 3, "", "nodeSelector: {miniplane.dev/node-group: small}, affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
		"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: apart}}}]}}")
	w.sizesAfter(scan, "small=3")
	w.said(w.pods("apart")[0].Name, "Normal TriggeredScaleUp: pod triggered scale-up: [{small 0->3 (max: 10)}]")

	w.run("zonal", "", "nodeSelector: {topology.kubernetes.io/zone: zone-b}, "+wants("3"))
	w.sizesAfter(scan, "large=2 small=3")
	equal(t, "the group's second node is in that zone", w.pod("zonal").Spec.NodeName, "large-2")
}

func TestGroupGrowsToItsMinimumOnlyIfAsked(t *testing.T) { // CA8
	for enforce, want := range map[bool]string{false: "", true: "small=2"} {
		t.Run(fmt.Sprint(enforce), func(t *testing.T) {
			elastic(t, tuning{EnforceNodeGroupMinSize: enforce}, nodeGroup("small", 2, "autoscaling: {min: 2, max: 3}")).sizesAfter(scan, want)
		})
	}
}

func TestGroupThatFailsIsLeftForTheNext(t *testing.T) { // CA7, CA9, CC5
	for name, tc := range map[string]struct {
		trouble, event string
		takes          time.Duration
	}{
		"out of stock": {"outOfStock: true", "Warning FailedToScaleUpGroup: Failed adding 5 nodes to group small: the group is out of stock", 0},
		"too slow":     {"provisioningTime: 1h", "Warning ScaleUpTimedOut", time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			w := elastic(t, tuning{Expander: "priority", MaxNodeProvisionTime: time.Minute},
				expanderPriorities("{50: [small], 10: [large]}"), nodeGroup("small", 2, tc.trouble), nodeGroup("large", 8, ""))
			w.deploy("web", 10, "", oneCore)
			w.sizesAfter(scan+tc.takes, "small=5")
			w.sizesAfter(scan, "large=2")
			w.said(autoscaler, tc.event)
			w.said(autoscaler, "Normal DeleteUnregistered")
			mentions(t, w.autoscalerStatus(), "status: Backoff")
		})
	}
}

func TestAutoscalerHaltsWhileTooManyNodesAreUnready(t *testing.T) { // CA1
	w := elastic(t, tuning{}, nodeGroup("small", 2, ""), "{apiVersion: miniplane.dev/v1, kind: NodeGroup, metadata: {name: sick}, spec: {replicas: 4}}")
	w.Skip(15 * time.Minute) // until then they would count as starting
	for _, node := range strings.Fields(w.group("sick")) {
		w.fault(node, miniplanev1.FaultNotReady)
	}
	w.run("p", "", "nodeSelector: {miniplane.dev/node-group: small}")
	w.sizesAfter(2*scan, "sick=4")
	w.said(autoscaler, "Warning ClusterUnhealthy")
	w.fault("sick-1", "")
	w.sizesAfter(scan, "sick=4 small=1")
}

// littleUsed gives a cluster whose one small node runs a Deployment's pod, and whose fixed node has room for it.
func littleUsed(t *testing.T, o tuning, spec string, annotations map[string]string) world {
	w := elastic(t, o, nodeGroup("small", 2, "replicas: 1"))
	w.deploy("web", 1, "", spec)
	w.edit(w.pods("web")[0].Name, func(p *corev1.Pod) { p.Annotations = annotations })
	w.editGroup("node", func(g *miniplanev1.NodeGroupSpec) { g.Replicas = 1 })
	return w
}

func TestUnneededNodeIsDrainedAndRemovedAfterTenMinutes(t *testing.T) { // CA10, CA11, CA13, CC7
	w := littleUsed(t, tuning{}, "containers: [{resources: {requests: {cpu: 900m, memory: 2Gi}}}]", nil)
	evicted := w.pods("web")[0].Name
	w.sizesAfter(10*time.Minute, "node=1 small=1")
	equal(t, "while it is unneeded", taints(w.node("small-1")), "DeletionCandidateOfClusterAutoscaler:PreferNoSchedule")
	mentions(t, w.autoscalerStatus(), "candidates: 1 status: CandidatesPresent")
	w.Skip(scan)
	mentions(t, taints(w.node("small-1")), "ToBeDeletedByClusterAutoscaler:NoSchedule unschedulable:NoSchedule")
	w.sizesAfter(2*scan, "node=1")
	equal(t, "the pod", w.spread("web"), "map[node-1:1]")
	w.said(evicted, "Normal ScaleDown: deleting pod for node scale down")
	w.said("small-1", "Normal ScaleDown")
}

func TestWhatKeepsALittleUsedNode(t *testing.T) { // CA10, CA12, CC7
	const (
		prefix = "cluster-autoscaler.kubernetes.io/"
		budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: 1, selector: {}}}"
		stays  = "node=1 small=1"
	)
	type notes = map[string]string
	for name, tc := range map[string]struct {
		spec        string
		annotations notes
		then        func(w world)
		want, why   string
	}{
		"it is used":          {spec: "containers: [{resources: {requests: {cpu: 900m, memory: 5Gi}}}]", want: stays},
		"no other place":      {spec: "nodeSelector: {miniplane.dev/node-group: small}", want: stays, why: "fits on no other node"},
		"an annotated pod":    {annotations: notes{prefix + "safe-to-evict": "false"}, want: stays, why: "safe-to-evict"},
		"local storage":       {spec: "volumes: [{name: v}]", want: stays, why: "has local storage in volume v"},
		"storage that may go": {spec: "volumes: [{name: v}, {name: m, emptyDir: {medium: Memory}}]", annotations: notes{prefix + "safe-to-evict-local-volumes": "x,v"}, want: "node=1"},
		"a pod that may go":   {spec: "volumes: [{name: v}]", annotations: notes{prefix + "safe-to-evict": "true"}, want: "node=1"},
		"a bare pod":          {then: func(w world) { w.run("bare", "", "nodeName: small-1") }, want: stays, why: "pod default/bare has no controller"},
		"a budget":            {then: func(w world) { w.Apply(budget) }, want: stays, why: "has no disruption left in budget b"},
		"the minimum":         {then: func(w world) { w.editGroup("small", func(g *miniplanev1.NodeGroupSpec) { g.Autoscaling.Min = 1 }) }, want: stays, why: "below its minimum of 1"},
		"an annotated node": {then: func(w world) {
			w.editNode("small-1", func(n *corev1.Node) {
				metav1.SetMetaDataAnnotation(&n.ObjectMeta, prefix+"scale-down-disabled", "true")
			})
		}, want: stays, why: "scale-down-disabled"},
		"a young system pod": {then: func(w world) {
			w.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: kube-system}, spec: {template: {metadata: {annotations: {miniplane.dev/run-for: 9h}},
				spec: {nodeName: small-1, restartPolicy: Never, containers: [{name: j, image: j}]}}}}`)
		}, want: stays, why: "is in kube-system"},
	} {
		t.Run(name, func(t *testing.T) {
			w := littleUsed(t, tuning{ScaleDownUnneededTime: scan}, tc.spec, tc.annotations)
			if tc.then != nil {
				tc.then(w)
			}
			w.sizesAfter(time.Minute, tc.want)
			if tc.why != "" {
				mentions(t, w.said("small-1", "Normal NoScaleDown").Message, tc.why)
			}
		})
	}
}

func TestDrainThatABudgetRefusesIsUndone(t *testing.T) { // CA12, CA13
	w := littleUsed(t, tuning{ScaleDownUnneededTime: scan}, "", map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"})
	w.Apply("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: 1, selector: {}}}")
	w.Skip(time.Minute)
	equal(t, "cordoned", w.node("small-1").Spec.Unschedulable, true)
	w.sizesAfter(2*time.Minute, "node=1 small=1")
	mentions(t, w.said("small-1", "Warning ScaleDownFailed").Message, "disruption budget")
	equal(t, "afterwards", taints(w.node("small-1")), "DeletionCandidateOfClusterAutoscaler:PreferNoSchedule")
}

func TestNodesLeaveTogetherOnlyIfTheRestHoldTheirPods(t *testing.T) { // CA4, CA10, CA11
	w := elastic(t, tuning{ScaleDownUnneededTime: scan, ScaleDownDelayAfterAdd: 2 * time.Minute, UnremovableNodeRecheckTimeout: scan}, nodeGroup("small", 2, ""))
	w.deploy("web", 8, "", oneCore)
	w.sizesAfter(scan, "small=4")
	w.scale("web", 0)
	w.scale("web", 4)
	equal(t, "pods", w.spread("web"), "map[small-1:1 small-2:1 small-3:1 small-4:1]")
	w.sizesAfter(time.Minute+5*scan, "small=4") // the delay after the scale-up
	w.sizesAfter(2*time.Minute, "small=2")
	for _, pod := range w.pods("web") {
		equal(t, pod.Name, summary(pod), healthy)
	}
	w.scale("web", 0)
	w.sizesAfter(4*scan, "")
	w.said(autoscaler, "Normal ScaleDownEmpty")
}

func TestUnreadyNodeWaitsLongerAndScaleDownCanBeOff(t *testing.T) { // CA11
	t.Run("unready", func(t *testing.T) {
		w := elastic(t, tuning{ScaleDownUnneededTime: scan, ScaleDownUnreadyTime: 2 * time.Minute, MaxNodeStartupTime: s}, nodeGroup("small", 2, "replicas: 2"))
		w.fault("small-2", miniplanev1.FaultNotReady)
		w.sizesAfter(time.Minute, "small=1")
		w.sizesAfter(90*s, "")
	})
	t.Run("off", func(t *testing.T) {
		elastic(t, tuning{ScaleDownUnneededTime: scan, ScaleDownDisabled: true}, nodeGroup("small", 2, "replicas: 1")).sizesAfter(time.Minute, "small=1")
	})
}

func TestRemovalThatIsCutShortIsUndone(t *testing.T) { // CA13
	for name, cut := range map[string]func(world, cluster.Options) world{
		"by a restart": func(w world, options cluster.Options) world {
			options.ControllerOptions.ClusterAutoscaler.ScaleDownDisabled, options.StartTime = true, w.Now()
			w.Cluster.Cluster.Stop()
			return world{testkit.Start(w.T, options)}
		},
		"by the end of autoscaling": func(w world, _ cluster.Options) world {
			w.editGroup("small", func(g *miniplanev1.NodeGroupSpec) { g.Autoscaling = nil })
			return w
		},
	} {
		t.Run(name, func(t *testing.T) {
			options := cluster.Options{Nodes: cluster.NoNodes, DataDir: t.TempDir()}
			options.ControllerOptions.ClusterAutoscaler = tuning{ScanInterval: s, ScaleDownUnneededTime: s}
			w := start(t, options)
			w.Apply(nodeGroup("small", 2, "replicas: 1"))
			w.Skip(3 * s)
			equal(t, "cordoned", w.node("small-1").Spec.Unschedulable, true)
			w = cut(w, options)
			w.sizesAfter(time.Minute, "small=1")
			equal(t, "taints", taints(w.node("small-1")), "")
		})
	}
}
