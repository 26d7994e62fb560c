package job

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func (p *planner) indexed() bool {
	return ptr.Deref(p.Spec.CompletionMode, "") == batchv1.IndexedCompletion && p.Spec.Completions != nil
}

// indexOf returns a pod's index, if it has one that the Job still wants.
func (p *planner) indexOf(pod *corev1.Pod) (int, bool) {
	index, err := strconv.Atoi(pod.Annotations[indexKey])
	return index, err == nil && index >= 0 && index < int(*p.Spec.Completions)
}

func (p *planner) indexFinished(index int) bool {
	return p.completedIndexes.Has(index) || p.failedIndexes.Has(index)
}

func (p *planner) countIndexes() {
	p.completedIndexes = parseIndexes(p.status.CompletedIndexes, *p.Spec.Completions)
	p.failedIndexes = parseIndexes(ptr.Deref(p.status.FailedIndexes, ""), *p.Spec.Completions)
	p.lastFailure = map[int]*corev1.Pod{}
	limit := p.Spec.BackoffLimitPerIndex
	for _, pod := range p.pods {
		index, ok := p.indexOf(pod)
		switch {
		case !ok || !tracked(pod) || p.indexFinished(index):
		case pod.Status.Phase == corev1.PodSucceeded:
			p.completedIndexes.Insert(index)
		case limit != nil && p.failed(pod):
			counted, ignored := p.failuresThrough(pod)
			if action, _ := p.matchFailurePolicy(pod); action == batchv1.PodFailurePolicyActionFailIndex || counted > int(*limit) {
				p.failedIndexes.Insert(index)
			}
			if wasCounted, wasIgnored := p.failuresThrough(p.lastFailure[index]); counted+ignored > wasCounted+wasIgnored {
				p.lastFailure[index] = pod
			}
		}
	}
	p.status.Succeeded = int32(len(p.completedIndexes))
	p.status.CompletedIndexes = formatIndexes(p.completedIndexes)
	if limit != nil {
		p.status.FailedIndexes = new(formatIndexes(p.failedIndexes))
	}
}

// failuresThrough counts the failures of an index up to and including a failed pod, which may be nil.
func (p *planner) failuresThrough(pod *corev1.Pod) (counted, ignored int) {
	if pod == nil {
		return 0, 0
	}
	// An absent annotation counts as 0.
	counted, _ = strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation])
	ignored, _ = strconv.Atoi(pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation])
	if action, _ := p.matchFailurePolicy(pod); action == batchv1.PodFailurePolicyActionIgnore {
		return counted, ignored + 1
	}
	return counted + 1, ignored
}

// awaitsReplacement reports whether a failed pod is the only record of how often its index has failed.
func (p *planner) awaitsReplacement(pod *corev1.Pod) bool {
	if !p.indexed() || p.interimCondition() != nil {
		return false
	}
	index, ok := p.indexOf(pod)
	return ok && p.lastFailure[index] == pod && !p.indexFinished(index) &&
		!slices.ContainsFunc(p.active, func(other *corev1.Pod) bool { return other.Annotations[indexKey] == pod.Annotations[indexKey] })
}

// onePerIndex keeps the last pod of each index that is still to be done.
func (p *planner) onePerIndex(pods []*corev1.Pod) (keep, discard []*corev1.Pod) {
	taken := indexes{}
	for _, pod := range slices.Backward(pods) {
		if index, ok := p.indexOf(pod); ok && !taken.Has(index) && !p.indexFinished(index) {
			taken.Insert(index)
			keep = append(keep, pod)
		} else {
			discard = append(discard, pod)
		}
	}
	slices.Reverse(keep)
	return keep, discard
}

// startIndexes makes pods for the lowest n indexes that are neither finished nor running.
func (p *planner) startIndexes(n int, running []*corev1.Pod) {
	taken := indexes{}
	for _, pod := range running {
		if index, ok := p.indexOf(pod); ok {
			taken.Insert(index)
		}
	}
	for index := 0; n > 0 && index < int(*p.Spec.Completions); index++ {
		if taken.Has(index) || p.indexFinished(index) {
			continue
		}
		n--
		last := p.lastFailure[index]
		counted, ignored := p.failuresThrough(last)
		if last != nil {
			if retryAt := finishTime(last).Add(backoffDelay(counted + ignored)); retryAt.After(p.now) {
				p.requeueAt(retryAt)
				continue
			}
		}
		p.create = append(p.create, p.indexedPod(index, counted, ignored))
	}
}
