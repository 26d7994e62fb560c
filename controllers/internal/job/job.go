// Package job runs a Job's pods until enough have succeeded or too many have failed, and deletes
// a finished Job when its time to live is over.
//
// Each pod is counted exactly once, even if it is deleted: it holds a finalizer until the Job's
// status names it, and joins the count only when that finalizer is gone.
//
// plan decides and reconcile writes; testdata shows the decisions.
package job

import (
	"context"
	"errors"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/ownership"
	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/controllers/internal/syncmap"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const workers = 8

type controller struct {
	*runner.Runner
	relation ownership.Relation[*batchv1.Job, *corev1.Pod]
	jobs     kube.CachedClient[*batchv1.Job]
	pods     kube.CachedClient[*corev1.Pod]
	control  *podcontrol.Control[*batchv1.Job]
	memories syncmap.Map[types.UID, *memory]
}

// memory is what is kept of a running Job between reconciles. A restart forgets it.
type memory struct {
	backoff backoff
	limiter createLimiter
}

// Register adds the controller.
func Register(r *runner.Runner) {
	c := &controller{Runner: r, jobs: runner.CachedClient(r, kube.Jobs), pods: runner.CachedClient(r, kube.Pods)}
	c.relation = ownership.Relation[*batchv1.Job, *corev1.Pod]{
		Kind: kube.Jobs, Owners: c.jobs, Dependents: c.pods,
		Selector: func(job *batchv1.Job) *metav1.LabelSelector { return job.Spec.Selector },
		Relevant: func(old, pod *corev1.Pod) bool {
			return podstate.Changed(old, pod) || tracked(old) != tracked(pod) || podstate.Restarts(old) != podstate.Restarts(pod)
		},
	}
	queue := r.Queue(workers, c.reconcile)
	c.control = podcontrol.New(r, c.relation, queue)
	runner.Follow(queue, c.jobs)
	c.relation.Follow(queue)

	orphans := r.Queue(workers, c.releaseOrphan)
	c.pods.OnChange(func(_, pod *corev1.Pod) {
		if pod != nil && tracked(pod) {
			orphans.AddObject(pod)
		}
	})
	c.jobs.OnChange(func(old, job *batchv1.Job) {
		if old != nil && (job == nil || !counting(job)) {
			c.memories.Delete(old.UID)
			for _, pod := range c.pods.OwnedBy(old.UID) {
				orphans.AddObject(pod)
			}
		}
	})
}

// Outcome returns the condition that ended a Job, Complete or Failed, or nil while it has not ended.
func Outcome(job *batchv1.Job) *batchv1.JobCondition {
	return trueCondition(job.Status.Conditions, batchv1.JobComplete, batchv1.JobFailed)
}

// counting reports whether a Job still counts the results of its pods.
func counting(job *batchv1.Job) bool { return Outcome(job) == nil && job.DeletionTimestamp == nil }

func (c *controller) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	job, ok := c.jobs.Get(key)
	if !ok || !counting(job) || ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName {
		return 0, nil
	}
	pods, err := c.relation.Claim(ctx, job)
	if err != nil {
		return 0, err
	}
	m := c.memories.LoadOrStore(job.UID, &memory{})
	w := plan(state{job: job, pods: pods, backoff: m.backoff}, c.Clock.Now())
	m.backoff = w.backoff

	if err := c.release(ctx, w.discard...); err != nil {
		return 0, err
	}
	deleteErr := c.control.Delete(ctx, job, append(w.discard, w.abort...)...)
	pause, createErr := c.create(ctx, job, w.create, &m.limiter)
	// Counted again, so that the status shows the pods just created and deleted.
	countUnfinished(&w.status, ownership.Controlled(c.pods.Cache, job))
	if !equality.Semantic.DeepEqual(w.status, job.Status) {
		changed := *job
		changed.Status = w.status
		if _, err := c.jobs.UpdateStatus(ctx, &changed); err != nil {
			return 0, err
		}
		for _, event := range w.events {
			event.About = runner.Reference(kube.Jobs, job)
			c.Record(event)
		}
	}
	releaseErr := c.release(ctx, w.release...)
	return clock.Sooner(w.again, pause), errors.Join(deleteErr, createErr, releaseErr)
}

// create creates as many of the pods as the limiter allows, and returns how long the rest must wait.
func (c *controller) create(ctx context.Context, job *batchv1.Job, pods []*corev1.Pod, limiter *createLimiter) (time.Duration, error) {
	allowed, pause := limiter.allow(len(pods), int(ptr.Deref(job.Spec.Parallelism, 1)), c.Clock.Now())
	err := c.control.Create(ctx, job, pods[:allowed]...)
	if err == nil {
		limiter.created += allowed
	}
	return pause, err
}
