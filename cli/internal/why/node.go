package why

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// An ailment leaves a node Ready, and keeps new pods from it.
type ailment struct {
	condition corev1.NodeConditionType
	fault     miniplanev1.NodeFault
	taint     string
	// state follows the node's name, and remedy is for a node that has no fault to end.
	state, remedy string
}

var ailments = []ailment{
	{corev1.NodeMemoryPressure, miniplanev1.FaultMemoryPressure, corev1.TaintNodeMemoryPressure,
		"is short of memory", "lower what its pods use, or raise their requests so that fewer share it; the condition ends 5m after the shortage"},
	{corev1.NodeDiskPressure, miniplanev1.FaultDiskPressure, corev1.TaintNodeDiskPressure,
		"is short of disk space", "free some of its disk, or give it a larger one"},
	{corev1.NodePIDPressure, miniplanev1.FaultPIDPressure, corev1.TaintNodePIDPressure,
		"is short of process IDs", "end the pod that starts too many processes"},
	{corev1.NodeNetworkUnavailable, miniplanev1.FaultNetworkUnavailable, corev1.TaintNodeNetworkUnavailable,
		"has no pod network", "mend its network plugin, or its routes"},
}

func (q *inquiry) node(node *corev1.Node) Finding {
	problems := nodeProblems(node)
	if node.Spec.Unschedulable {
		problems = append(problems, q.cordoned(node))
	}
	switch len(problems) {
	case 0:
		return healthy("node/%s is Ready", node.Name)
	case 1:
		return problems[0]
	}
	return found("node/%s has %d problems", node.Name, len(problems)).because(problems...)
}

func nodeProblems(node *corev1.Node) (problems []Finding) {
	if failed(node) {
		problems = append(problems, failedNode(node))
	}
	for _, a := range ailments {
		if c := nodeCondition(node, a.condition); c.Status == corev1.ConditionTrue || behaviour.Fault(node) == a.fault {
			problems = append(problems, a.explain(node, c))
		}
	}
	return problems
}

// nodeCondition returns a zero condition if the node has never reported it.
func nodeCondition(node *corev1.Node, conditionType corev1.NodeConditionType) corev1.NodeCondition {
	if at := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == conditionType }); at >= 0 {
		return node.Status.Conditions[at]
	}
	return corev1.NodeCondition{}
}

func (a ailment) explain(node *corev1.Node, c corev1.NodeCondition) Finding {
	effect := fmt.Sprintf("the taint %s:NoSchedule keeps new pods away", a.taint)
	if behaviour.Fault(node) != a.fault {
		finding := found("node/%s %s", node.Name, a.state).fix("%s", a.remedy)
		finding.Details = []string{conditionText(string(c.Type), string(c.Status), c.Reason, c.Message), effect}
		return finding
	}
	finding := found("node/%s %s: it has the fault %q", node.Name, a.state, a.fault).fix("`minictl node recover %s`", node.Name)
	if c.Status != corev1.ConditionTrue {
		effect = fmt.Sprintf("as soon as its kubelet reports %s, %s", a.condition, effect)
	}
	finding.Details = []string{effect + "; those that it has stay"}
	return finding
}

// failed reports whether a node's pods can't be relied on, whether or not the control plane knows that yet.
func failed(node *corev1.Node) bool {
	return !machine.Ready(node) || behaviour.Silent(node) || behaviour.Fault(node) == miniplanev1.FaultNotReady
}

func failedNode(node *corev1.Node) Finding {
	if machine.Ready(node) {
		return unnoticedFailure(node)
	}
	if fault := behaviour.Fault(node); fault != "" && !slices.ContainsFunc(ailments, func(a ailment) bool { return a.fault == fault }) {
		finding := found("node/%s is not ready: it has the fault %q", node.Name, fault).
			fix("`minictl node recover %s` or, if it is gone for good, `minictl delete node %[1]s`", node.Name)
		finding.Details = []string{evictionOutlook(node)}
		return finding
	}
	finding := found("node/%s is not ready", node.Name).fix("get its kubelet running or, if it is gone for good, `minictl delete node %s`", node.Name)
	finding.Details = []string{"no kubelet has reported on it"}
	if c := nodeCondition(node, corev1.NodeReady); c.Status != "" {
		finding.Details = []string{conditionText(string(c.Type), string(c.Status), c.Reason, c.Message), evictionOutlook(node)}
	}
	return finding
}

// unnoticedFailure gives the default times, since the API does not tell the controllers' flags.
func unnoticedFailure(node *corev1.Node) Finding {
	const notice = "50s after its last heartbeat (--node-monitor-grace-period) it turns NotReady, and its pods leave their Services"
	fault := behaviour.Fault(node)
	finding := found("node/%s has the fault %q, which the control plane has not noticed yet", node.Name, fault).
		fix("`minictl node recover %s`, or `minictl time skip 1m` to see it noticed", node.Name)
	switch fault {
	case miniplanev1.FaultDown:
		finding.Details = []string{"it is silent, and its containers have died", notice}
	case miniplanev1.FaultPartition:
		finding.Details = []string{"it is silent, and its pods run on out of reach", notice}
	default:
		finding.Details = []string{"as soon as its kubelet reports that, it turns NotReady, and its pods leave their Services"}
	}
	finding.Details = append(finding.Details, "5m after that its pods are evicted, unless their tolerations say otherwise")
	return finding
}

func evictionOutlook(node *corev1.Node) string {
	for _, taint := range node.Spec.Taints {
		if taint.Effect == corev1.TaintEffectNoExecute && taint.TimeAdded != nil && (taint.Key == corev1.TaintNodeUnreachable || taint.Key == corev1.TaintNodeNotReady) {
			return fmt.Sprintf("the taint %s:NoExecute, added at %s, evicts its pods after 5m, unless their tolerations say otherwise", taint.Key, taint.TimeAdded.UTC().Format("15:04:05"))
		}
	}
	return "its pods stay until it gets a NoExecute taint: failed nodes get that in turn, and not at all while too many have failed"
}

func (q *inquiry) cordoned(node *corev1.Node) Finding {
	if drain := ifAllowed(q, func() *Finding { return new(q.drain(node)) }); drain != nil {
		return *drain
	}
	return found("node/%s is cordoned, so it takes no new pods", node.Name).fix("`minictl uncordon %s`", node.Name)
}

func (q *inquiry) drain(node *corev1.Node) Finding {
	pods := slices.DeleteFunc(list(q, kube.Pods, "", metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name}), func(pod *corev1.Pod) bool {
		return podstate.OfItsNode(pod) || podstate.Terminal(pod)
	})
	if len(pods) == 0 {
		return found("node/%s is cordoned and drained, so it takes no new pods", node.Name).fix("`minictl uncordon %s` puts it back in service", node.Name)
	}
	finding := found("node/%s is cordoned, with %s left to drain", node.Name, phrase.Count(len(pods), "pod"))
	for _, b := range list(q, kube.PodDisruptionBudgets, "", metav1.ListOptions{}) {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		var held []string
		for _, pod := range pods {
			if err == nil && b.Status.DisruptionsAllowed == 0 && pod.Namespace == b.Namespace && selector.Matches(labels.Set(pod.Labels)) {
				held = append(held, pod.Name)
			}
		}
		if held != nil {
			others := q.pods(selected(q, kube.Pods, b.Namespace, b.Spec.Selector))
			finding = finding.because(found("%s can't be evicted", phrase.Some(held)).because(budget(b).because(others...)))
		}
	}
	if len(finding.Causes) == 0 {
		return finding.fix("no budget stands in the way of `minictl drain %s`; `minictl uncordon %[1]s` puts it back in service", node.Name)
	}
	return finding.fix("mend the cause above, or `minictl uncordon %s` to give the drain up", node.Name)
}

// nodeGroup adds to a group's own numbers those of its nodes that are not well.
func (q *inquiry) nodeGroup(group *miniplanev1.NodeGroup) Finding {
	finding := nodeGroup(group)
	members := metav1.ListOptions{LabelSelector: miniplanev1.LabelNodeGroup + "=" + group.Name}
	var causes []Finding
	for _, node := range ifAllowed(q, func() []*corev1.Node { return list(q, kube.Nodes, "", members) }) {
		if problems := nodeProblems(node); len(problems) > 0 {
			causes = append(causes, problems[0])
		}
	}
	if unwell := len(causes); unwell > 0 && finding.Healthy {
		finding.Text += fmt.Sprintf(", but %d %s not well", unwell, isOrAre(unwell))
		finding.Healthy = false
	}
	return finding.because(firstNodes(causes)...)
}

// firstNodes cuts short a list with a finding for each node.
func firstNodes(findings []Finding) []Finding {
	const most = 3
	if len(findings) <= most {
		return findings
	}
	// The count goes first, so that a chain still ends in a cause with its fix.
	return slices.Insert(findings[:most], 0, found("these are %d of %d such nodes", most, len(findings)))
}

func isOrAre(n int) string {
	if n == 1 {
		return "is"
	}
	return "are"
}
