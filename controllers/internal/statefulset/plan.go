package statefulset

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

// roster is a StatefulSet with its pods, by ordinal.
type roster struct {
	*appsv1.StatefulSet
	podstate.Availability
	pods map[int]*corev1.Pod
	// The names of the revision that the set is leaving, and of the one that it is going to.
	current, update string
}

// step is what a StatefulSet needs done next.
type step struct {
	create []int
	remove []*corev1.Pod
	// tend holds the pods whose claims are to be looked after, before any is removed.
	tend []*corev1.Pod
}

func ordinalOf(set *appsv1.StatefulSet, pod *corev1.Pod) (int, bool) {
	ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	return ordinal, err == nil && ordinal >= 0 && pod.Name == podName(set, ordinal)
}

func podName(set *appsv1.StatefulSet, ordinal int) string {
	return set.Name + "-" + strconv.Itoa(ordinal)
}

// ordinals returns the first ordinal that the set wants, and the one after the last.
func ordinals(set *appsv1.StatefulSet) (start, end int) {
	if set.Spec.Ordinals != nil {
		start = int(set.Spec.Ordinals.Start)
	}
	return start, start + int(*set.Spec.Replicas)
}

func wanted(set *appsv1.StatefulSet, ordinal int) bool {
	start, end := ordinals(set)
	return ordinal >= start && ordinal < end
}

func (r *roster) enrol(pods []*corev1.Pod) {
	r.pods = make(map[int]*corev1.Pod, len(pods))
	for _, pod := range pods {
		if ordinal, ok := ordinalOf(r.StatefulSet, pod); ok {
			r.pods[ordinal] = pod
		}
	}
}

func (r *roster) ordered() bool { return r.Spec.PodManagementPolicy != appsv1.ParallelPodManagement }

func (r *roster) rolling() bool {
	return r.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
}

func (r *roster) healthy(pod *corev1.Pod) bool {
	return pod != nil && podstate.Active(pod) && r.Available(pod)
}

// plan fills the range, then empties what is outside it, then updates. Each stage may hold up the rest.
func (r *roster) plan() (s step) {
	if r.DeletionTimestamp == nil && r.fill(&s) && r.drain(&s) && r.rolling() {
		r.roll(&s)
	}
	return s
}

func (r *roster) fill(s *step) (proceed bool) {
	proceed = true
	for ordinal, end := ordinals(r.StatefulSet); ordinal < end; ordinal++ {
		pod := r.pods[ordinal]
		switch {
		case pod == nil:
			s.create = append(s.create, ordinal)
		case podstate.Terminating(pod):
		case podstate.Terminal(pod):
			s.remove, proceed = append(s.remove, pod), false
		default:
			s.tend = append(s.tend, pod)
		}
		if r.ordered() && !r.healthy(pod) || len(s.create) == podcontrol.Burst {
			return false
		}
	}
	return proceed
}

func (r *roster) drain(s *step) (proceed bool) {
	var surplus []*corev1.Pod
	for _, ordinal := range slices.Sorted(maps.Keys(r.pods)) {
		if !wanted(r.StatefulSet, ordinal) {
			surplus = append(surplus, r.pods[ordinal])
		}
	}
	s.tend = append(s.tend, surplus...)
	firstUnhealthy := slices.IndexFunc(surplus, func(pod *corev1.Pod) bool { return !r.healthy(pod) })
	for i, pod := range slices.Backward(surplus) {
		if !podstate.Terminating(pod) && (!r.ordered() || r.healthy(pod) || i == firstUnhealthy) {
			s.remove = append(s.remove, pod)
		}
		if r.ordered() {
			return false
		}
	}
	return true
}

func (r *roster) roll(s *step) {
	start, end := ordinals(r.StatefulSet)
	partition, _ := r.partition()
	for ordinal := end - 1; ordinal >= start+partition; ordinal-- {
		pod := r.pods[ordinal]
		if pod != nil && revisionOf(pod) != r.update && !podstate.Terminating(pod) {
			s.remove = append(s.remove, pod)
			return
		}
		if !r.healthy(pod) {
			return
		}
	}
}

func (r *roster) partition() (_ int, given bool) {
	if update := r.Spec.UpdateStrategy.RollingUpdate; update != nil {
		return int(*cmp.Or(update.Partition, new(int32))), true
	}
	return 0, false
}

// outdated reports whether a missing pod is to be made from the revision that the set is leaving.
func (r *roster) outdated(ordinal int) bool {
	start, _ := ordinals(r.StatefulSet)
	boundary, given := r.partition()
	if !given && r.rolling() {
		boundary = int(r.status().CurrentReplicas)
	}
	return ordinal < start+boundary
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.StatefulSetRevisionLabel] }

func (r *roster) status() appsv1.StatefulSetStatus {
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: r.Generation, Replicas: int32(len(r.pods)),
		CurrentRevision: r.current, UpdateRevision: r.update, Conditions: r.Status.Conditions,
	}
	for _, pod := range r.pods {
		if podstate.Ready(pod) && !podstate.Terminal(pod) {
			status.ReadyReplicas++
			if r.Available(pod) {
				status.AvailableReplicas++
			}
		}
		if !podstate.Terminating(pod) && revisionOf(pod) == r.current {
			status.CurrentReplicas++
		}
		if !podstate.Terminating(pod) && revisionOf(pod) == r.update {
			status.UpdatedReplicas++
		}
	}
	// Against the wanted number, so that deleting the pods below a partition completes nothing.
	if r.rolling() && status.UpdatedReplicas >= *r.Spec.Replicas && status.ReadyReplicas >= *r.Spec.Replicas {
		status.CurrentRevision, status.CurrentReplicas = r.update, status.UpdatedReplicas
	}
	return status
}
