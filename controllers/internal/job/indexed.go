package job

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	indexKey      = batchv1.JobCompletionIndexAnnotation // a label too
	indexVariable = "JOB_COMPLETION_INDEX"
	// maxPrefix leaves room in a generated name for its random end.
	maxPrefix = 58
)

type indexes = sets.Set[int]

// parseIndexes reads a list such as "0-2,5", and keeps what is below the limit.
func parseIndexes(text string, limit int32) indexes {
	parsed := indexes{}
	for interval := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(interval, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		for i := first; firstErr == nil && lastErr == nil && i <= min(last, int(limit)-1); i++ {
			parsed.Insert(i)
		}
	}
	return parsed
}

func formatIndexes(set indexes) string {
	var intervals []string
	for sorted := sets.List(set); len(sorted) > 0; {
		length := 1
		for length < len(sorted) && sorted[length] == sorted[0]+length {
			length++
		}
		switch length {
		case 1:
			intervals = append(intervals, strconv.Itoa(sorted[0]))
		case 2:
			intervals = append(intervals, fmt.Sprintf("%d,%d", sorted[0], sorted[1]))
		default:
			intervals = append(intervals, fmt.Sprintf("%d-%d", sorted[0], sorted[length-1]))
		}
		sorted = sorted[length:]
	}
	return strings.Join(intervals, ",")
}

func (r *run) indexed() bool {
	return ptr.Deref(r.Spec.CompletionMode, "") == batchv1.IndexedCompletion && r.Spec.Completions != nil
}

// indexOf returns a pod's index, if it has one that the Job still wants.
func (r *run) indexOf(pod *corev1.Pod) (int, bool) {
	index, err := strconv.Atoi(pod.Annotations[indexKey])
	return index, err == nil && index >= 0 && index < int(*r.Spec.Completions)
}

func (r *run) settled(index int) bool { return r.completed.Has(index) || r.abandoned.Has(index) }

func (r *run) tallyIndexes() {
	r.completed = parseIndexes(r.status.CompletedIndexes, *r.Spec.Completions)
	r.abandoned = parseIndexes(ptr.Deref(r.status.FailedIndexes, ""), *r.Spec.Completions)
	r.lastFailure = map[int]*corev1.Pod{}
	limit := r.Spec.BackoffLimitPerIndex
	for _, pod := range r.pods {
		index, ok := r.indexOf(pod)
		switch {
		case !ok || !tracked(pod) || r.settled(index):
		case pod.Status.Phase == corev1.PodSucceeded:
			r.completed.Insert(index)
		case limit != nil && r.failed(pod):
			counted, ignored := r.failuresThrough(pod)
			if action, _ := r.ruling(pod); action == batchv1.PodFailurePolicyActionFailIndex || counted > int(*limit) {
				r.abandoned.Insert(index)
			}
			if wasCounted, wasIgnored := r.failuresThrough(r.lastFailure[index]); counted+ignored > wasCounted+wasIgnored {
				r.lastFailure[index] = pod
			}
		}
	}
	r.status.Succeeded, r.status.CompletedIndexes = int32(len(r.completed)), formatIndexes(r.completed)
	if limit != nil {
		r.status.FailedIndexes = new(formatIndexes(r.abandoned))
	}
}

// failuresThrough counts the failures of an index up to and including a failed pod, which may be nil.
func (r *run) failuresThrough(pod *corev1.Pod) (counted, ignored int) {
	if pod == nil {
		return 0, 0
	}
	// What is absent is 0.
	counted, _ = strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation])
	ignored, _ = strconv.Atoi(pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation])
	if action, _ := r.ruling(pod); action == batchv1.PodFailurePolicyActionIgnore {
		return counted, ignored + 1
	}
	return counted + 1, ignored
}

// awaitsSuccessor reports whether a failed pod is the only record of how often its index has failed.
func (r *run) awaitsSuccessor(pod *corev1.Pod) bool {
	if !r.indexed() || r.verdict() != nil {
		return false
	}
	index, ok := r.indexOf(pod)
	return ok && r.lastFailure[index] == pod && !r.settled(index) &&
		!slices.ContainsFunc(r.active, func(other *corev1.Pod) bool { return other.Annotations[indexKey] == pod.Annotations[indexKey] })
}

// onePerIndex keeps the last pod of each index that is still to be done.
func (r *run) onePerIndex(pods []*corev1.Pod) (keep, discard []*corev1.Pod) {
	taken := indexes{}
	for _, pod := range slices.Backward(pods) {
		if index, ok := r.indexOf(pod); ok && !taken.Has(index) && !r.settled(index) {
			taken.Insert(index)
			keep = append(keep, pod)
		} else {
			discard = append(discard, pod)
		}
	}
	slices.Reverse(keep)
	return keep, discard
}

// startIndexes makes pods for the lowest n indexes that are neither settled nor running.
func (r *run) startIndexes(n int, running []*corev1.Pod) {
	taken := indexes{}
	for _, pod := range running {
		if index, ok := r.indexOf(pod); ok {
			taken.Insert(index)
		}
	}
	for index := 0; n > 0 && index < int(*r.Spec.Completions); index++ {
		if taken.Has(index) || r.settled(index) {
			continue
		}
		n--
		last := r.lastFailure[index]
		if counted, ignored := r.failuresThrough(last); last == nil || !r.waitUntil(endOf(last).Add(pauseAfter(counted+ignored))) {
			r.create = append(r.create, r.indexedPod(index, counted, ignored))
		}
	}
}

func (r *run) newPod() *corev1.Pod {
	pod := podcontrol.FromTemplate(kube.Jobs, r.Job, &r.Spec.Template)
	if !tracked(pod) {
		pod.Finalizers = append(slices.Clip(pod.Finalizers), batchv1.JobTrackingFinalizer)
	}
	return pod
}

func (r *run) indexedPod(index, failures, ignored int) *corev1.Pod {
	pod, number := r.newPod().DeepCopy(), strconv.Itoa(index)
	pod.GenerateName = r.Name[:min(len(r.Name), maxPrefix-len(number)-2)] + "-" + number + "-"
	pod.Spec.Hostname = r.Name + "-" + number
	pod.Labels, pod.Annotations = labels.Merge(pod.Labels, labels.Set{indexKey: number}), labels.Merge(pod.Annotations, labels.Set{indexKey: number})
	if r.Spec.BackoffLimitPerIndex != nil {
		pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = strconv.Itoa(failures)
	}
	if ignored > 0 {
		pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation] = strconv.Itoa(ignored)
	}
	for _, containers := range [...][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, container := range containers {
			if !slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == indexVariable }) {
				containers[i].Env = append(container.Env, corev1.EnvVar{Name: indexVariable, ValueFrom: &corev1.EnvVarSource{
					FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.labels['" + indexKey + "']"},
				}})
			}
		}
	}
	return pod
}
