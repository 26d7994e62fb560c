// Package podcontrol creates and deletes pods for a workload, and records Events about it.
package podcontrol

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/controllers/internal/ownership"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// Burst is the most pods that one pass over a workload creates or deletes.
const Burst = 500

// Verb is what was done to a pod, as the reason of an Event has it.
type Verb string

// The verbs.
const (
	Create Verb = "Create"
	Delete Verb = "Delete"
)

// Control writes the pods of one kind of workload.
type Control[T kube.Object] struct {
	// Describe returns the message of the Event about a write, which failed if err is set.
	Describe func(owner T, verb Verb, pod string, err error) string

	runner  *runner.Runner
	kind    kube.Kind[T]
	pods    kube.CachedClient[*corev1.Pod]
	creator *ownership.Creator[T, *corev1.Pod]
	backoff *backoff

	mu sync.Mutex
	// creating holds, by namespace, the workloads whose last creates have not succeeded.
	creating map[string]map[kube.Key]struct{}
}

// New returns a Control. A workload whose pods were refused is queued again as soon as something
// changes that admission depends on, without waiting out its back-off.
func New[T kube.Object](r *runner.Runner, relation ownership.Relation[T, *corev1.Pod], queue *runner.Queue) *Control[T] {
	kind := relation.Kind
	c := &Control[T]{
		Describe: describe[T],
		creator:  ownership.NewCreator(relation, alteredIdentity),
		runner:   r, kind: kind, pods: runner.CachedClient(r, kube.Pods), creating: map[string]map[kube.Key]struct{}{},
		backoff: newBackoff(r, kind, queue),
	}
	retry := func(old, current metav1.Object) {
		if current == nil {
			current = old
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for key := range c.creating[current.GetNamespace()] {
			queue.Add(key)
		}
	}
	runner.CachedClient(r, kube.ServiceAccounts).Observe(retry)
	runner.CachedClient(r, kube.ResourceQuotas).Observe(retry)
	runner.CachedClient(r, kube.LimitRanges).Observe(retry)
	runner.CachedClient(r, kind).Observe(func(old, current metav1.Object) {
		if current == nil {
			c.setCreating(kube.KeyOf(old), false)
		}
	})
	return c
}

// FromTemplate returns a pod of the owner's. It shares its maps and slices with the template.
func FromTemplate[T kube.Object](kind kube.Kind[T], owner T, template *corev1.PodTemplateSpec) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.GetNamespace(), GenerateName: owner.GetName() + "-",
			Labels: template.Labels, Annotations: template.Annotations, Finalizers: template.Finalizers,
			OwnerReferences: []metav1.OwnerReference{kind.ControllerRef(owner)},
		},
		Spec: template.Spec,
	}
}

// BacksOff reports whether a workload must make no pods for now, since its last ones were lost as
// soon as they were made. If so it gets a Warning, and is queued again when the pause is over.
func (c *Control[T]) BacksOff(owner T) bool {
	left, cause := c.backoff.pause(kube.KeyOf(owner))
	if left <= 0 {
		return false
	}
	c.backoff.queue.AddAfter(kube.KeyOf(owner), left)
	c.runner.Warning(runner.Reference(c.kind, owner), "BackOff", "Back-off creating pods, which are lost as soon as they are made: "+cause)
	return true
}

// Create creates pods in batches of 1, 2, 4 and so on, and stops after a batch with an error: what
// is wrong with one pod is as a rule wrong with all. It also stops, without an error, if BacksOff.
func (c *Control[T]) Create(ctx context.Context, owner T, pods ...*corev1.Pod) error {
	if len(pods) == 0 {
		return nil
	}
	c.setCreating(kube.KeyOf(owner), true)
	for size := 1; len(pods) > 0; size = min(2*size, len(pods)) {
		if paused := c.BacksOff(owner); paused {
			break
		}
		err := runner.Parallel(pods[:size], func(pod *corev1.Pod) error {
			created, err := c.creator.Create(ctx, owner, pod)
			if err == nil {
				pod = created
			}
			return c.report(owner, Create, pod, err)
		})
		if err != nil {
			return err
		}
		pods = pods[size:]
	}
	c.setCreating(kube.KeyOf(owner), false)
	return nil
}

// Delete deletes pods gracefully, all at once.
func (c *Control[T]) Delete(ctx context.Context, owner T, pods ...*corev1.Pod) error {
	return runner.Parallel(pods, func(pod *corev1.Pod) error {
		c.backoff.lost(kube.KeyOf(owner), pod, cmp.Or(lossReason(pod), "deleted again by their controller"))
		return c.report(owner, Delete, pod, c.pods.Delete(ctx, pod, metav1.DeleteOptions{}))
	})
}

func (c *Control[T]) report(owner T, verb Verb, pod *corev1.Pod, err error) error {
	about := runner.Reference(c.kind, owner)
	if err == nil {
		c.runner.Normal(about, "Successful"+string(verb), c.Describe(owner, verb, pod.Name, nil))
	} else if !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		c.runner.Warning(about, "Failed"+string(verb), c.Describe(owner, verb, pod.Name, err))
	}
	return err
}

func describe[T kube.Object](_ T, verb Verb, pod string, err error) string {
	switch {
	case err == nil:
		return fmt.Sprintf("%sd pod: %s", verb, pod)
	case verb == Create:
		return fmt.Sprintf("Error creating: %v", err)
	}
	return fmt.Sprintf("Error deleting: %v", err)
}

func (c *Control[T]) setCreating(key kube.Key, creating bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	keys := c.creating[key.Namespace]
	switch {
	case creating && keys == nil:
		c.creating[key.Namespace] = map[kube.Key]struct{}{key: {}}
	case creating:
		keys[key] = struct{}{}
	default:
		delete(keys, key)
		if len(keys) == 0 {
			delete(c.creating, key.Namespace)
		}
	}
}
