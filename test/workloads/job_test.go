package workloads

import (
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
)

// progress tells a Job's active, succeeded and failed pods, and its true conditions.
func progress(s stage.Stage) []any {
	status := stage.Get(s, kube.Jobs, "work").Status
	told := []any{status.Active, status.Succeeded, status.Failed}
	for _, c := range status.Conditions {
		if c.Status == corev1.ConditionTrue {
			told = append(told, string(c.Type)+":"+c.Reason)
		}
	}
	return told
}

const completed = "SuccessCriteriaMet:CompletionsReached Complete:CompletionsReached"

func failedFor(reason string) string { return "FailureTarget:" + reason + " Failed:" + reason }

func tracked(pod *corev1.Pod) bool { return len(pod.Finalizers) > 0 }

func podOfIndex(s stage.Stage, index string) string {
	for _, pod := range s.Pods("work") {
		if pod.Labels[batchv1.JobCompletionIndexAnnotation] == index && pod.Status.Phase == corev1.PodRunning {
			return pod.Name
		}
	}
	s.T.Fatalf("index %s has no running pod", index)
	return ""
}

func finish(s stage.Stage, pod, exitCode string) {
	s.Simulate(pod, "exit-code", exitCode)
	s.Simulate(pod, "run-for", "1ms")
	s.Skip(time.Second)
}

func TestJobDefaultsToOnePod(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "work"}.Job())
	job := stage.Get(s, kube.Jobs, "work")
	s.Want("defaults", []any{*job.Spec.Parallelism, *job.Spec.Completions, *job.Spec.BackoffLimit, *job.Spec.CompletionMode}, "[1 1 6 NonIndexed]")
	s.Want("the pod's label", s.Pods("work")[0].Labels[batchv1.ControllerUidLabel], string(job.UID))
	s.Want("ready", *job.Status.Ready, "1")
	s.Skip(time.Second)
	s.Want("progress", progress(s), "[0 1 0 "+completed+"]")
	s.Want("duration", stage.Get(s, kube.Jobs, "work").Status.CompletionTime.Sub(job.Status.StartTime.Time), "1s")
	s.WantEvent("work", "Completed: Job completed")
	s.WantRefusal(stage.App{Name: "bad", PodSpec: "restartPolicy: Always"}.Job(), "restartPolicy")
}

func TestJobRunsInParallelUpToItsCompletions(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "work", Spec: "parallelism: 2, completions: 5", Simulate: "run-for=10s"}.Job())
	for _, want := range []string{"[2 2 0]", "[1 4 0]", "[0 5 0 " + completed + "]"} {
		s.Skip(10 * time.Second)
		s.Want("progress", progress(s), want)
	}
	s.Want("pods, and those still held", []int{len(s.Pods("work")), stage.Count(s.Pods("work"), tracked)}, "[5 0]")
}

func TestWorkQueueJobStartsNothingAfterASuccess(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "work", Spec: "parallelism: 3", Simulate: "run-for=1m"}.Job())
	finish(s, s.Pods("work")[0].Name, "0")
	s.Want("progress", progress(s), "[2 1 0]")
	s.Skip(time.Minute)
	s.Want("progress", progress(s), "[0 3 0 "+completed+"]")
}

func TestJobBacksOffAndGivesUp(t *testing.T) {
	s := stage.New(t)
	start := s.Now()
	s.Apply(stage.App{Name: "work", Spec: "backoffLimit: 3", Simulate: "exit-code=1 run-for=1s"}.Job())
	s.Skip(2 * time.Minute)
	s.Want("starts", slices.Sorted(slices.Values(stage.Each(s.Pods("work"), func(pod *corev1.Pod) time.Duration { return pod.CreationTimestamp.Sub(start) }))), "[0s 11s 32s 1m13s]")
	s.Want("progress", progress(s), "[0 0 4 "+failedFor("BackoffLimitExceeded")+"]")
}

func TestJobCountsRestartsUnderOnFailure(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "work", Spec: "backoffLimit: 2", PodSpec: "restartPolicy: OnFailure", Simulate: "exit-code=1 run-for=1s"}.Job())
	s.Skip(time.Minute)
	s.Want("progress", progress(s), "[0 0 1 "+failedFor("BackoffLimitExceeded")+"]")
	s.Want("pods", len(s.Pods("work")), "0")
}

func TestDeletedPodCountsAsFailed(t *testing.T) {
	for policy, want := range map[string]string{"TerminatingOrFailed": "[1 0 1]", "Failed": "[0 0 0]"} {
		t.Run(policy, func(t *testing.T) {
			s := stage.New(t)
			s.Apply(stage.App{Name: "work", Spec: "podReplacementPolicy: " + policy, Simulate: "run-for=1h stop-after=1h"}.Job())
			stage.Remove(s, kube.Pods, s.Pods("work")[0].Name)
			s.Skip(20 * time.Second)
			s.Want("while it terminates", progress(s), want)
			s.Want("terminating", *stage.Get(s, kube.Jobs, "work").Status.Terminating, "1")
			s.Skip(time.Minute)
			s.Want("once it is gone", progress(s), "[1 0 1]")
		})
	}
}

func TestJobFailsAtItsDeadlineOnceItsPodsHaveEnded(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "work", Spec: "activeDeadlineSeconds: 60", Simulate: "run-for=1h stop-after=10s"}.Job())
	s.Skip(59 * time.Second)
	s.Want("progress", progress(s), "[1 0 0]")
	s.Skip(time.Second)
	s.Want("progress", progress(s), "[0 0 1 FailureTarget:DeadlineExceeded]")
	s.Skip(10 * time.Second)
	s.Want("progress", progress(s), "[0 0 1 "+failedFor("DeadlineExceeded")+"]")
}

func TestIndexedJobRunsLowestIndexesFirst(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "work", Spec: "completionMode: Indexed, completions: 7, parallelism: 3", Simulate: "run-for=1h"}.Job())
	pod := s.Pod(podOfIndex(s, "2"))
	s.Want("identity", []string{pod.GenerateName, pod.Spec.Hostname, pod.Annotations[batchv1.JobCompletionIndexAnnotation], pod.Spec.Containers[0].Env[0].Name}, "[work-2- work-2 2 JOB_COMPLETION_INDEX]")
	for _, index := range []string{"0", "1", "2", "5"} {
		finish(s, podOfIndex(s, index), "0")
	}
	s.Want("completed", stage.Get(s, kube.Jobs, "work").Status.CompletedIndexes, "0-2,5")
	s.Skip(time.Hour)
	s.Want("progress", progress(s), "[0 7 0 "+completed+"]")
}

func TestJobPolicies(t *testing.T) {
	const indexed = "completionMode: Indexed, completions: 3, parallelism: 3, "
	rule := func(action string) string {
		return "podFailurePolicy: {rules: [{action: Count, onExitCodes: {operator: NotIn, values: [42]}}, {action: " + action + ", onExitCodes: {operator: In, values: [42]}}]}"
	}
	for name, tc := range map[string]struct {
		spec  string
		exits []string // of index 0
		want  string
	}{
		"FailJob":                {indexed + rule("FailJob"), []string{"1", "42"}, "[0 0 4 " + failedFor("PodFailurePolicy") + "]"},
		"Ignore":                 {indexed + "backoffLimit: 0, " + rule("Ignore"), []string{"42", "42"}, "[0 3 0 " + completed + "]"},
		"FailIndex":              {indexed + "backoffLimitPerIndex: 5, " + rule("FailIndex"), []string{"42"}, "[0 2 1 " + failedFor("FailedIndexes") + "]"},
		"retries for each index": {indexed + "backoffLimitPerIndex: 1", []string{"1", "1"}, "[0 2 2 " + failedFor("FailedIndexes") + "]"},
		"a retry that succeeds":  {indexed + "backoffLimitPerIndex: 1", []string{"1"}, "[0 3 1 " + completed + "]"},
		"too many failed":        {indexed + "backoffLimitPerIndex: 0, maxFailedIndexes: 0", []string{"1"}, "[0 0 3 " + failedFor("MaxFailedIndexesExceeded") + "]"},
		"a leader's success":     {indexed + `successPolicy: {rules: [{succeededIndexes: "0"}]}`, []string{"0"}, "[0 1 0 SuccessCriteriaMet:SuccessPolicy Complete:SuccessPolicy]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			s.Apply(stage.App{Name: "work", Spec: tc.spec, Simulate: "run-for=2m"}.Job())
			for _, code := range tc.exits {
				finish(s, podOfIndex(s, "0"), code)
				s.Skip(25 * time.Second)
			}
			s.Skip(3 * time.Minute)
			s.Want("progress", progress(s), tc.want)
		})
	}
}

func TestSuspendedJobStopsItsPodsAndItsClock(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "work", Spec: "activeDeadlineSeconds: 60", Simulate: "run-for=50s"}
	s.Apply(app.Job())
	suspend := func(value bool) {
		stage.Change(s, kube.Jobs, "work", func(job *batchv1.Job) { job.Spec.Suspend = &value })
	}
	s.Skip(40 * time.Second)
	suspend(true)
	s.Skip(2 * time.Minute)
	s.Want("progress", progress(s), "[0 0 0 Suspended:JobSuspended]")
	suspend(false)
	s.Skip(50 * time.Second)
	s.Want("progress", progress(s), "[0 1 0 "+completed+"]")
}

func TestFinishedJobGoesAfterItsTimeToLive(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "work", Spec: "ttlSecondsAfterFinished: 60"}.Job())
	s.Skip(time.Minute)
	s.Want("pods", len(s.Pods("work")), "1")
	s.Skip(time.Second)
	s.Want("Jobs and pods", len(stage.All(s, kube.Jobs))+len(s.Pods("work")), "0")
}

func TestDeletedJobLetsGoOfItsPods(t *testing.T) {
	s := stage.New(t)
	for policy, left := range map[metav1.DeletionPropagation]string{metav1.DeletePropagationBackground: "0", metav1.DeletePropagationForeground: "0", metav1.DeletePropagationOrphan: "2"} {
		name := strings.ToLower(string(policy))
		s.Apply(stage.App{Name: name, Spec: "parallelism: 2", Simulate: "run-for=1h"}.Job())
		stage.Remove(s, kube.Jobs, name, policy)
		s.Want(name+": pods", len(s.Pods(name)), left)
		s.Want(name+": held", stage.Count(s.Pods(name), tracked), "0")
	}
	s.Want("Jobs", len(stage.All(s, kube.Jobs)), "0")
}

func TestRealIndexedJobCompletes(t *testing.T) {
	s := stage.New(t)
	s.ApplyRealWorld("indexed-job.yaml")
	s.Skip(time.Minute)
	status := stage.All(s, kube.Jobs)[0].Status
	s.Want("indexes and completion", []any{status.CompletedIndexes, status.CompletionTime != nil}, "[0-4 true]")
}
