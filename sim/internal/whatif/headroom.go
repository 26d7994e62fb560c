package whatif

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/quota"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// enoughRoom is the number of further replicas, or as many again as there are, at which counting stops.
const enoughRoom = 100

func (s *survey) measureHeadroom(standings map[view.Workload]*standing) {
	cluster, nodes := s.placement(), s.Nodes.List()
	for w, standing := range standings {
		pods := slices.Concat(standing.serving, standing.waiting)
		// A copy of a pod would share the devices that its claims hold.
		if !standing.replaced || w.Kind == view.DaemonSet || len(pods) == 0 || len(pods[0].Spec.ResourceClaims) > 0 {
			continue
		}
		h := Headroom{Workload: w, Replicas: len(standing.serving), CPUUtilization: s.utilization(standing.serving)}
		for _, hpa := range s.Autoscalers.InNamespace(w.Namespace) {
			if view.TargetOf(hpa) == w {
				h.MaxReplicas = int(hpa.Spec.MaxReplicas)
			}
		}
		model := s.replacement(pods[0])
		if w.Kind == view.StatefulSet { // whose next pod gets claims of its own
			model.Spec.Volumes = slices.DeleteFunc(model.Spec.Volumes, func(v corev1.Volume) bool { return placement.ClaimOf(model, &v) == v.Name+"-"+model.Name })
		}
		h.More, h.Limit = s.roomInQuotas(model, max(enoughRoom, h.Replicas, h.MaxReplicas))
		if fit, limit := roomOnNodes(cluster, nodes, model, h.More); fit < h.More {
			h.More, h.Limit = fit, limit
		}
		s.report.Headroom = append(s.report.Headroom, h)
	}
	slices.SortFunc(s.report.Headroom, func(a, b Headroom) int { return cmp.Or(cmp.Compare(a.More, b.More), a.Compare(b.Workload)) })
}

// replacement returns a pod like another, without a node, that can only go where its workload's template says today.
func (s *survey) replacement(pod *corev1.Pod) *corev1.Pod {
	template := s.wishes[s.WorkloadOf(pod)].Spec
	pod = pod.DeepCopy()
	pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{}
	if template == nil {
		return pod
	}
	pod.Spec.NodeSelector, pod.Spec.Affinity = labels.Merge(pod.Spec.NodeSelector, template.NodeSelector), cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	if template.Affinity != nil && template.Affinity.NodeAffinity != nil {
		pod.Spec.Affinity.NodeAffinity = template.Affinity.NodeAffinity
	}
	if template.NodeName != "" {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: placement.OnlyNode(template.NodeName)}
	}
	return pod
}

func (s *survey) utilization(pods []*corev1.Pod) *int {
	var used, requested int64
	for _, pod := range pods {
		requested += placement.NewPod(pod).Requests.MilliCPU
		for _, usage := range s.Meter(kube.KeyOf(pod), labels.Everything()).Pods {
			for _, container := range usage.Containers {
				used += container.MilliCPU
			}
		}
	}
	if requested == 0 || !s.options.Dump.Measured {
		return nil
	}
	return new(int(100 * used / requested))
}

// roomInQuotas returns how many more of a pod its namespace may have, up to a number, and what stops the next.
func (s *survey) roomInQuotas(pod *corev1.Pod, most int) (_ int, limit string) {
	for _, q := range s.quotas.InNamespace(pod.Namespace) {
		each, used := quota.Usage(q, kube.Pods.GroupResource(), pod), corev1.ResourceList{}
		quota.Add(used, q.Status.Used)
		for count := range most {
			if len(quota.Exceeded(q, used, each)) > 0 {
				most, limit = count, "resourcequota/"+q.Name
				break
			}
			quota.Add(used, each)
		}
	}
	return most, limit
}

// roomOnNodes returns how many more of a pod fit, up to a number, and what stops the next.
func roomOnNodes(cluster *placement.Cluster, nodes []*corev1.Node, model *corev1.Pod, most int) (count int, limit string) {
	uid := func(i int) types.UID { return types.UID("copy-" + strconv.Itoa(i)) }
	defer func() {
		for i := range count {
			cluster.Remove(uid(i))
		}
	}()
	for ; count < most; count++ {
		pod := *model
		pod.UID = uid(count)
		if copied := placement.NewPod(&pod); !placeAnywhere(cluster, nodes, copied) {
			return count, commonestReason(cluster, copied)
		}
	}
	return count, ""
}

func placeAnywhere(cluster *placement.Cluster, nodes []*corev1.Node, pod *placement.Pod) bool {
	trial := cluster.Try(pod)
	for _, node := range nodes {
		if n := cluster.Node(node.Name); n != nil && trial.Fits(n) {
			trial.Place(n)
			return true
		}
	}
	return false
}

// commonestReason says why a pod fits nowhere.
func commonestReason(cluster *placement.Cluster, pod *placement.Pod) string {
	explanation, counts := cluster.Explain(pod), map[string]int{}
	for _, node := range explanation.Nodes {
		for _, verdict := range node.Filters {
			if len(verdict.Reasons) == 0 {
				continue
			}
			// The first filters rule out the nodes that it was never meant for.
			if verdict.Filter != placement.TaintFilter && verdict.Filter != placement.NodeAffinityFilter {
				counts[strings.TrimPrefix(verdict.Reasons[0], "node(s) ")]++
			}
			break
		}
	}
	commonest := cmp.Or(explanation.Refusal, "no node suits it")
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		if counts[reason] > counts[commonest] {
			commonest = reason
		}
	}
	return commonest
}
