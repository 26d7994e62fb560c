package why

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// judge asks the scheduler's engine about a pod, as if it had yet to be placed.
func (q *inquiry) judge(pod *corev1.Pod) placement.Explanation {
	nodes, pods := list(q, kube.Nodes, "", metav1.ListOptions{}), list(q, kube.Pods, "", metav1.ListOptions{})
	if q.err != nil {
		return placement.Explanation{}
	}
	ctx, cancel := context.WithTimeout(q.ctx, 30*time.Second)
	caches := kube.NewCaches(q.client, slog.New(slog.DiscardHandler))
	defer caches.Wait()
	defer cancel()
	cluster := placement.NewCluster(placement.Cached(caches), placement.Options{})
	caches.Start(ctx)
	if err := caches.Fill(ctx); err != nil {
		q.note(fmt.Errorf("reading what the scheduler reads: %w", err))
	}
	cluster.Fill(nodes, slices.DeleteFunc(pods, func(other *corev1.Pod) bool { return other.UID == pod.UID }))
	unplaced := pod.DeepCopy()
	unplaced.Spec.NodeName = ""
	return cluster.Explain(placement.NewPod(unplaced))
}

func (q *inquiry) unscheduled(pod *corev1.Pod) []Finding {
	if gates := pod.Spec.SchedulingGates; len(gates) > 0 {
		return []Finding{found("the scheduling gate %s holds it", gates[0].Name).fix("remove the gate from spec.schedulingGates")}
	}
	if claims := slices.Concat(q.unboundClaims(pod), q.missingDeviceClaims(pod), q.strandedVolumes(pod)); len(claims) > 0 {
		return claims
	}
	if causes := ifAllowed(q, func() []Finding { return q.misfit(pod) }); causes != nil {
		return causes
	}
	if c := podstate.Condition(pod, corev1.PodScheduled); c != nil && c.Message != "" {
		return []Finding{found("the scheduler says: %s", c.Message).fix("relax what the pod asks for, or have a node added that suits it")}
	}
	return []Finding{found("no scheduler has reported on it").fix("see that a scheduler named %s is running", pod.Spec.SchedulerName)}
}

// misfit explains a pod without a node by the scheduler's own engine.
func (q *inquiry) misfit(pod *corev1.Pod) []Finding {
	switch verdict := q.judge(pod); {
	case verdict.Refusal != "":
		return []Finding{found("%s", verdict.Refusal)}
	case len(verdict.Nodes) > 0 && verdict.Nodes[0].Fits:
		return []Finding{found("it fits on %s, but no scheduler has placed it", verdict.Nodes[0].Node).
			fix("see that a scheduler named %s is running", pod.Spec.SchedulerName)}
	default:
		finding := noRoom(pod, verdict.Nodes)
		if lacksDevices(verdict.Nodes) {
			short := found("no node that it may run on has the devices that it claims").fix("free some devices, ask for others, or publish more in a ResourceSlice")
			short.Details = finding.Details
			return []Finding{short.because(q.deviceShortage(pod)...)}
		}
		return []Finding{finding.because(ifAllowed(q, func() []Finding { return q.growth(pod) })...)}
	}
}

// noRoom gives each filter's verdict, over all nodes.
func noRoom(pod *corev1.Pod, nodes []placement.NodeReport) Finding {
	var filters []string
	refused := map[string]map[string][]string{}
	for _, node := range nodes {
		for _, verdict := range node.Filters {
			if refused[verdict.Filter] == nil {
				filters, refused[verdict.Filter] = append(filters, verdict.Filter), map[string][]string{}
			}
			for _, reason := range verdict.Reasons {
				refused[verdict.Filter][reason] = append(refused[verdict.Filter][reason], node.Node)
			}
		}
	}
	refusing := slices.DeleteFunc(slices.Clone(filters), func(filter string) bool { return len(refused[filter]) == 0 })
	finding := found("no node passes every filter: see %s", strings.Join(refusing, ", ")).fix("relax what the pod asks for, or add a node that suits it")
	if name := lacking(nodes); name != "" {
		wanted := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[name]
		finding = found("no node that it may run on has %s %s free", &wanted, name).fix("lower its request, make room, or add nodes")
	}
	for _, filter := range filters {
		if len(refused[filter]) == 0 {
			finding.Details = append(finding.Details, filter+": passes all")
		}
		for _, reason := range slices.Sorted(maps.Keys(refused[filter])) {
			finding.Details = append(finding.Details, fmt.Sprintf("%s: %s: %s", filter, reason, phrase.Some(refused[filter][reason])))
		}
	}
	return finding
}

// lacking returns the resource that is short on every node which nothing else rules out, if there is one.
func lacking(nodes []placement.NodeReport) corev1.ResourceName {
	var common []corev1.ResourceName
	for _, node := range nodes {
		reasons := 0
		for _, verdict := range node.Filters {
			reasons += len(verdict.Reasons)
		}
		if reasons > len(node.Lacks) { // each resource that it lacks is one reason
			continue
		}
		if common == nil {
			common = slices.Clone(node.Lacks)
		}
		common = slices.DeleteFunc(common, func(name corev1.ResourceName) bool { return !slices.Contains(node.Lacks, name) })
	}
	if len(common) == 0 {
		return ""
	}
	return common[0]
}

// growth says what each node group is doing for a pod that fits nowhere.
func (q *inquiry) growth(pod *corev1.Pod) (causes []Finding) {
	placed := placement.NewPod(pod)
	for _, group := range list(q, kube.NodeGroups, "", metav1.ListOptions{}) {
		template, node := machine.OfGroup(group, 1), &placement.Node{}
		node.SetNode(template)
		suits := node.HasRoom(placed) && placement.Selects(pod, template) && placement.Tolerates(pod, template, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
		switch bounds := group.Spec.Autoscaling; {
		case !suits && bounds != nil:
			causes = append(causes, found("a new node of nodegroup/%s would not suit it either", group.Name))
		case !suits:
		case group.Status.Replicas < group.Spec.Replicas:
			causes = append(causes, nodeGroup(group))
		case bounds == nil:
			causes = append(causes, found("nodegroup/%s would suit it, but does not autoscale", group.Name).fix("`minictl node add --group %s`", group.Name))
		case group.Spec.Replicas >= bounds.Max:
			causes = append(causes, found("nodegroup/%s is at its maximum of %d", group.Name, bounds.Max).fix("raise its spec.autoscaling.max"))
		default:
			causes = append(causes, found("the cluster autoscaler has yet to grow nodegroup/%s", group.Name).fix("wait, or `minictl time skip 1m`"))
		}
	}
	return causes
}

// ranking gives the scores of the best nodes, and of the one that the pod is on.
func (q *inquiry) ranking(pod *corev1.Pod) Finding {
	finding := found("if it were placed now, the nodes would score (value × weight):")
	for i, node := range q.judge(pod).Nodes {
		if !node.Fits || i >= 5 && node.Node != pod.Spec.NodeName {
			continue
		}
		var parts []string
		for _, score := range node.Scores {
			parts = append(parts, fmt.Sprintf("%s %d×%d", score.Scorer, score.Value, score.Weight))
		}
		finding.Details = append(finding.Details, fmt.Sprintf("%s: %d = %s", node.Node, node.Total, strings.Join(parts, " + ")))
	}
	return finding
}
