package podcontrol

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

// DeletionOrder sorts pods so that the best one to delete comes first. podsOnNode counts
// related pods by node, and may be nil.
func DeletionOrder(pods []*corev1.Pod, podsOnNode map[string]int, now time.Time) []*corev1.Pod {
	reasons := make(map[*corev1.Pod][]int, len(pods))
	for _, pod := range pods {
		reasons[pod] = reasonsToKeep(pod, podsOnNode, now)
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(slices.Compare(reasons[a], reasons[b]), strings.Compare(a.Name, b.Name))
	})
	return pods
}

// reasonsToKeep lists the reasons to keep a pod, the strongest first.
func reasonsToKeep(pod *corev1.Pod, podsOnNode map[string]int, now time.Time) []int {
	cost, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost]) // none costs nothing
	ready, readyFor := 0, 0
	if since, ok := podstate.ReadySince(pod); ok {
		ready = 1
		readyFor = ageBucket(now.Sub(since))
	}
	return []int{
		min(len(pod.Spec.NodeName), 1),
		slices.Index([]corev1.PodPhase{corev1.PodUnknown, corev1.PodRunning}, pod.Status.Phase),
		ready,
		cost,
		-podsOnNode[pod.Spec.NodeName],
		readyFor,
		-int(podstate.Restarts(pod)),
		ageBucket(now.Sub(pod.CreationTimestamp.Time)),
	}
}

// ageBucket compares ages coarsely, so that pods of about one age go in no fixed order.
func ageBucket(age time.Duration) int { return bits.Len64(uint64(max(age, 0))) }
