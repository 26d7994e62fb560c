package job

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/plantest"
)

// scenario is a Job named calc. Its spec starts from parallelism 1 and backoffLimit 6. A pod's UID is its name.
type scenario struct {
	Spec          batchv1.JobSpec
	RestartPolicy corev1.RestartPolicy
	Status        batchv1.JobStatus
	Pods          []struct {
		plantest.Pod
		// Released says that the pod has lost its tracking finalizer.
		Released bool
		Index    *int
		// EarlierFailures is how often its index had failed when it was created.
		EarlierFailures int
	}
	// Remembered holds, by pod, the failures that earlier plans have seen since the last success.
	Remembered map[types.UID]metav1.Time
}

func TestPlan(t *testing.T) {
	plantest.Planner[scenario, state, work]{Defaults: defaults, State: scenario.state, Plan: plan, Print: printWork}.Run(t)
}

func defaults() scenario {
	return scenario{RestartPolicy: corev1.RestartPolicyNever, Spec: batchv1.JobSpec{Parallelism: new(int32(1)), BackoffLimit: new(int32(6))}}
}

func (sc scenario) state() state {
	job := &batchv1.Job{ObjectMeta: plantest.Meta("calc"), Spec: sc.Spec, Status: sc.Status}
	job.Spec.Template = plantest.Template("v1")
	job.Spec.Template.Spec.RestartPolicy = sc.RestartPolicy
	if job.Status.StartTime == nil && len(sc.Pods) > 0 {
		job.Status.StartTime = plantest.LongAgo.DeepCopy()
	}
	s := state{job: job, backoff: backoff{failures: map[types.UID]time.Time{}}}
	for _, described := range sc.Pods {
		pod := described.Build()
		if !described.Released {
			pod.Finalizers = []string{batchv1.JobTrackingFinalizer}
		}
		if described.Index != nil {
			pod.Annotations = map[string]string{
				indexKey: strconv.Itoa(*described.Index), batchv1.JobIndexFailureCountAnnotation: strconv.Itoa(described.EarlierFailures),
			}
		}
		s.pods = append(s.pods, pod)
	}
	for uid, at := range sc.Remembered {
		s.backoff.failures[uid] = at.Time
	}
	return s
}

func printWork(out *plantest.Output, s state, w work) {
	out.Pods("delete without counting", w.discard)
	out.Pods("delete and count as failed", w.abort)
	for _, pod := range w.create {
		out.Line("create %s", describe(pod))
	}
	printStatus(out, s.job.Status, w.status)
	for _, event := range w.events {
		out.Line("event: %s %s", event.Type, event.Reason)
	}
	out.Pods("remove finalizer", w.release)
	if failures := len(w.backoff.failures); failures > 0 {
		out.Line("failures since the last success: %d", failures)
	}
	out.Again(w.again)
}

func describe(pod *corev1.Pod) string {
	text := pod.GenerateName + "*"
	if !tracked(pod) {
		text += " without a finalizer"
	}
	if index, indexed := pod.Annotations[indexKey]; indexed {
		text += fmt.Sprintf(" index=%s hostname=%s", index, pod.Spec.Hostname)
	}
	for _, key := range []string{batchv1.JobIndexFailureCountAnnotation, batchv1.JobIndexIgnoredFailureCountAnnotation} {
		if count, ok := pod.Annotations[key]; ok {
			text += fmt.Sprintf(" %s=%s", strings.TrimPrefix(key, "batch.kubernetes.io/job-index-"), count)
		}
	}
	return text
}

func printStatus(out *plantest.Output, old, status batchv1.JobStatus) {
	out.Line("status: active=%d ready=%d terminating=%d succeeded=%d failed=%d", status.Active, *status.Ready, *status.Terminating, status.Succeeded, status.Failed)
	if uncounted := status.UncountedTerminatedPods; len(uncounted.Succeeded)+len(uncounted.Failed) > 0 {
		out.Line("  uncounted: succeeded=%s failed=%s", uncounted.Succeeded, uncounted.Failed)
	}
	if status.CompletedIndexes != "" {
		out.Line("  completedIndexes: %s", status.CompletedIndexes)
	}
	if failed := ptr.Deref(status.FailedIndexes, ""); failed != "" {
		out.Line("  failedIndexes: %s", failed)
	}
	if !status.StartTime.Equal(old.StartTime) {
		out.Line("  startTime: %s", plantest.Ago(status.StartTime.Time))
	}
	if status.CompletionTime != nil {
		out.Line("  completionTime: %s", plantest.Ago(status.CompletionTime.Time))
	}
	for _, c := range status.Conditions {
		out.Line("  %s", strings.TrimSuffix(fmt.Sprintf("%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message), ": "))
	}
}
