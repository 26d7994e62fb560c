// Package replicaset keeps the pods of a ReplicaSet or a ReplicationController at their number.
//
// It keeps no expectations, as upstream's controller does, since a write returns only once the
// cache shows it.
package replicaset

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/controllers/internal/ownership"
	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const workers = 16

// controller runs any kind that can be seen as a ReplicaSet.
type controller[T kube.Object] struct {
	*runner.Runner
	relation   ownership.Relation[T, *corev1.Pod]
	control    *podcontrol.Control[T]
	namespaces kube.CachedClient[*corev1.Namespace]
	view       func(T) *appsv1.ReplicaSet
	withStatus func(T, appsv1.ReplicaSetStatus) T
}

// Register adds the controller of ReplicaSets.
func Register(r *runner.Runner) {
	register(r, kube.ReplicaSets,
		func(set *appsv1.ReplicaSet) *appsv1.ReplicaSet { return set },
		func(set *appsv1.ReplicaSet, status appsv1.ReplicaSetStatus) *appsv1.ReplicaSet {
			changed := *set
			changed.Status = status
			return &changed
		})
}

func register[T kube.Object](r *runner.Runner, kind kube.Kind[T], view func(T) *appsv1.ReplicaSet, withStatus func(T, appsv1.ReplicaSetStatus) T) {
	c := &controller[T]{Runner: r, view: view, withStatus: withStatus, relation: ownership.Relation[T, *corev1.Pod]{
		Kind: kind, Owners: runner.CachedClient(r, kind), Dependents: runner.CachedClient(r, kube.Pods),
		Selector:  func(owner T) *metav1.LabelSelector { return view(owner).Spec.Selector },
		Adoptable: func(_ T, pod *corev1.Pod) bool { return podstate.Active(pod) },
		Relevant:  podstate.Changed,
	}}
	queue := r.Queue(workers, c.reconcile)
	c.control = podcontrol.New(r, c.relation, queue)
	c.namespaces = runner.CachedClient(r, kube.Namespaces)
	runner.Follow(queue, c.relation.Owners)
	c.relation.Follow(queue)
}

func (c *controller[T]) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	owner, ok := c.relation.Owners.Get(key)
	if !ok {
		return 0, nil
	}
	pods, err := c.relation.Claim(ctx, owner)
	if err != nil {
		return 0, err
	}
	set := c.view(owner)
	var failed failure
	pods = active(pods)
	if set.DeletionTimestamp == nil && len(pods) != int(*set.Spec.Replicas) {
		failed = c.scale(ctx, owner, pods)
		pods = active(ownership.Controlled(c.relation.Dependents.Cache, owner))
	}
	status, recheck := statusOf(set, pods, failed, c.Clock.Now())
	if !equality.Semantic.DeepEqual(status, set.Status) {
		_, err = c.relation.Owners.UpdateStatus(ctx, c.withStatus(owner, status))
	}
	return recheck, errors.Join(failed.err, err)
}

func (c *controller[T]) scale(ctx context.Context, owner T, pods []*corev1.Pod) failure {
	set := c.view(owner)
	missing := int(*set.Spec.Replicas) - len(pods)
	if missing < 0 {
		surplus := podcontrol.DeletionOrder(pods, c.podsOnNode(owner), c.Clock.Now())[:min(-missing, podcontrol.Burst)]
		return failure{podcontrol.Delete, c.control.Delete(ctx, owner, surplus...)}
	}
	if namespace, ok := c.namespaces.Named(set.Namespace); ok && namespace.DeletionTimestamp != nil {
		return failure{} // admission would refuse a pod for each one that goes
	}
	newPods := slices.Repeat([]*corev1.Pod{podcontrol.FromTemplate(c.relation.Kind, owner, &set.Spec.Template)}, min(missing, podcontrol.Burst))
	return failure{podcontrol.Create, c.control.Create(ctx, owner, newPods...)}
}

// podsOnNode counts, for each node, the active pods of the sets that share this one's controller.
func (c *controller[T]) podsOnNode(owner T) map[string]int {
	parent := metav1.GetControllerOfNoCopy(owner)
	if parent == nil {
		return nil
	}
	onNode := map[string]int{}
	for _, sibling := range c.relation.Owners.OwnedBy(parent.UID) {
		for _, pod := range active(ownership.Controlled(c.relation.Dependents.Cache, sibling)) {
			onNode[pod.Spec.NodeName]++
		}
	}
	return onNode
}

func active(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !podstate.Active(pod) })
}
