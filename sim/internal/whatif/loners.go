package whatif

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/model/quota"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// markLoners marks the questions about nodes whose harm a company could hide: it may free a quota that is
// exceeded, and its pods land on other nodes than they would alone.
func (s *survey) markLoners(cluster *placement.Cluster, questions []*Question) {
	exceeded := sets.New[string]()
	for _, q := range s.quotas.List() {
		if len(quota.Exceeded(q, corev1.ResourceList{}, q.Status.Used)) > 0 {
			exceeded.Insert(q.Namespace)
		}
	}
	r := s.newRehearsal(cluster)
	for _, q := range questions {
		pods := s.Pods.By(kube.PodsByNode, q.Name)
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
			return !podstate.Active(pod) || podstate.OfItsNode(pod) || !podstate.OfBuiltInWorkload(pod)
		})
		q.alone = slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return exceeded.Has(pod.Namespace) }) || r.harms(q.Name, pods)
	}
}

// A rehearsal finds where a lost node's pods would land.
type rehearsal struct {
	*survey
	cluster *placement.Cluster
	// uses has each pod's memory, and free what is left of each node's.
	uses map[kube.Key]int64
	free map[string]int64
	// leastFree is the least of those, and odd says that a node may refuse or fail a pod that it is given.
	leastFree int64
	odd       bool
}

func (s *survey) newRehearsal(cluster *placement.Cluster) *rehearsal {
	r := &rehearsal{survey: s, cluster: cluster, uses: map[kube.Key]int64{}, free: map[string]int64{}, leastFree: math.MaxInt64}
	for _, pod := range s.Meter(kube.Key{}, labels.Everything()).Pods {
		for _, container := range pod.Containers {
			r.uses[kube.Key{Namespace: pod.Namespace, Name: pod.Name}] += container.Memory
		}
	}
	for _, node := range slices.DeleteFunc(s.Nodes.List(), func(node *corev1.Node) bool { return !machine.Ready(node) }) {
		const margin = 0.95 // for the nodes that the scheduler might as well have chosen
		free := int64(margin * node.Status.Allocatable.Memory().AsApproximateFloat64())
		for _, pod := range s.Pods.By(kube.PodsByNode, node.Name) {
			free -= r.uses[kube.KeyOf(pod)]
		}
		r.free[node.Name], r.leastFree = free, min(r.leastFree, free)
		r.odd = r.odd || systemOf(node) != string(corev1.Linux) || !view.Answers(node)
	}
	return r
}

func systemOf(node *corev1.Node) string {
	return cmp.Or(node.Labels[corev1.LabelOSStable], string(corev1.Linux))
}

// harms reports whether one of a node's pods would fit nowhere, be refused, or overfill the node that takes it.
func (r *rehearsal) harms(name string, pods []*corev1.Pod) bool {
	var uses int64
	for _, pod := range pods {
		uses += r.uses[kube.KeyOf(pod)]
	}
	if !r.odd && uses <= r.leastFree && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return needsOtherSystem(pod, string(corev1.Linux)) }) {
		return false
	}
	node := r.cluster.Node(name).Object
	lost := *node
	lost.Spec.Taints = append(slices.Clip(node.Spec.Taints), corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule})
	r.cluster.SetNode(&lost)
	defer r.cluster.SetNode(node)
	for _, pod := range pods {
		if placed := r.cluster.Placed(pod.UID); placed != nil {
			r.cluster.Remove(pod.UID)
			defer r.cluster.Add(placed, name)
		}
	}
	taken := map[string]int64{}
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		if r.WorkloadOf(pod).Kind == view.StatefulSet { // which waits for its pod to be gone
			return false
		}
		replacement := placement.NewPod(r.replacement(pod))
		to := r.cluster.Node(r.cluster.Schedule(replacement).Node)
		if to == nil {
			return true
		}
		r.cluster.Add(replacement, to.Object.Name)
		taken[to.Object.Name] += r.uses[kube.KeyOf(pod)]
		return taken[to.Object.Name] > r.free[to.Object.Name] || !view.Answers(to.Object) || needsOtherSystem(pod, systemOf(to.Object))
	})
}

// needsOtherSystem reports whether a kubelet refuses a pod because that needs another system than its own.
func needsOtherSystem(pod *corev1.Pod, own string) bool {
	reason, _ := podstate.OtherSystem(pod, own)
	return reason != ""
}
