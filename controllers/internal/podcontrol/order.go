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

// DeletionOrder sorts pods so that the one which is missed least comes first. crowding counts
// related pods by node, and may be nil.
func DeletionOrder(pods []*corev1.Pod, crowding map[string]int, now time.Time) []*corev1.Pod {
	worth := make(map[*corev1.Pod][]int, len(pods))
	for _, pod := range pods {
		worth[pod] = worthOf(pod, crowding, now)
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(slices.Compare(worth[a], worth[b]), strings.Compare(a.Name, b.Name))
	})
	return pods
}

// worthOf lists the reasons to keep a pod, the weightiest first.
func worthOf(pod *corev1.Pod, crowding map[string]int, now time.Time) []int {
	cost, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost]) // none costs nothing
	ready, readyFor := 0, 0
	if since, ok := podstate.ReadySince(pod); ok {
		ready, readyFor = 1, magnitude(now.Sub(since))
	}
	return []int{
		min(len(pod.Spec.NodeName), 1),
		slices.Index([]corev1.PodPhase{corev1.PodUnknown, corev1.PodRunning}, pod.Status.Phase),
		ready,
		cost,
		-crowding[pod.Spec.NodeName],
		readyFor,
		-int(podstate.Restarts(pod)),
		magnitude(now.Sub(pod.CreationTimestamp.Time)),
	}
}

// magnitude compares ages coarsely, so that pods of about one age go in no fixed order.
func magnitude(age time.Duration) int { return bits.Len64(uint64(max(age, 0))) }
