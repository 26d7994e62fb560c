package play

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/scenario"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// Block is a pod that keeps a node from being drained.
type Block struct {
	Pod *corev1.Pod
	// Why is the refusal of its eviction, or says that it does not stop.
	Why string
}

func (b Block) String() string {
	return fmt.Sprintf("pod %s stays on node %s: %s", view.ShortName(b.Pod.Namespace, b.Pod.Name), b.Pod.Spec.NodeName, b.Why)
}

func (a *actor) cordon(ctx context.Context, node string, cordoned bool) error {
	return kube.IgnoreNotFound(a.patchNode(ctx, node, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, cordoned)))
}

// evictFrom asks a node's pods to go, as `kubectl drain --force --ignore-daemonsets --delete-emptydir-data` does,
// and returns those that are still there.
func (a *actor) evictFrom(ctx context.Context, node string) (left []Block, _ error) {
	pods := kube.CachedClientOf(a.cluster.Client, a.cluster.Caches, kube.Pods)
	for _, pod := range pods.By(kube.PodsByNode, node) {
		if podstate.OfItsNode(pod) || podstate.Terminating(pod) && behaviour.Held(pod) {
			continue
		}
		why := "it has not stopped"
		if !podstate.Terminating(pod) {
			err := kube.Evict(ctx, pods, pod, metav1.DeleteOptions{})
			if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
				cause, _ := apierrors.StatusCause(refusal, policyv1.DisruptionBudgetCause)
				left = append(left, Block{pod, cmp.Or(cause.Message, refusal.Error())})
				continue
			}
			if err = cmp.Or(err, a.settle(ctx)); err != nil {
				return nil, err
			}
		}
		if current, ok := pods.Get(kube.KeyOf(pod)); ok && current.UID == pod.UID {
			left = append(left, Block{current, why})
		}
	}
	return left, nil
}

// A drain empties nodes one after the other.
type drain struct {
	*actor
	*scenario.Drain
	// nodes are those that are left, from the current one on.
	nodes []string
	// current is nil until its turn has begun.
	current *turn
	skipped []Block
}

// A turn is the drain of one node.
type turn struct {
	wasCordoned bool
	left        []Block
	// moved is when a pod was last leaving, or the turn began.
	moved time.Duration
	// over says that the node is empty, or has been given up.
	over bool
}

func (a *actor) beginDrain(ctx context.Context, step *scenario.Drain) (string, error) {
	nodes, err := a.pick(ctx, &step.Nodes)
	if err != nil || len(nodes) == 0 {
		return "", cmp.Or(err, fmt.Errorf("no node matches %s", step.Selector))
	}
	for _, node := range nodes {
		if step.UncordonAfter == nil {
			err = cmp.Or(err, a.cordon(ctx, node, true))
		}
	}
	title := "the drain of " + phrase.Some(nodes)
	a.underWay = append(a.underWay, &task{&drain{actor: a, Drain: step, nodes: nodes}, title, step.MayBlock})
	return title + " begins", err
}

func (d *drain) advance(ctx context.Context) (finished bool, err error) {
	name, now := d.nodes[0], d.cluster.Elapsed()
	if d.current == nil {
		node, exists := d.cluster.Nodes.Named(name)
		d.current = &turn{wasCordoned: exists && node.Spec.Unschedulable, moved: now}
		if err := d.cordon(ctx, name, true); err != nil {
			return false, err
		}
	}
	t := d.current
	if !t.over {
		before := len(t.left)
		if t.left, err = d.evictFrom(ctx, name); err != nil {
			return false, err
		}
		stopping := slices.ContainsFunc(t.left, func(b Block) bool {
			return podstate.Terminating(b.Pod) && !d.cluster.Now().After(b.Pod.DeletionTimestamp.Time)
		})
		moving := stopping || len(t.left) < before
		givenUp := !moving && d.GiveUpAfter.Duration > 0 && now-t.moved >= d.GiveUpAfter.Duration
		if t.over = len(t.left) == 0 || givenUp; t.over || moving {
			t.moved = now
		}
		if givenUp {
			d.skipped, d.blocked, t.left = append(d.skipped, t.left...), append(d.blocked, t.left...), nil
		}
	}
	if !t.over || d.UncordonAfter != nil && now-t.moved < d.UncordonAfter.Duration {
		return false, nil
	}
	d.nodes, d.current = d.nodes[1:], nil
	if d.UncordonAfter != nil && !t.wasCordoned {
		err = d.cordon(ctx, name, false)
	}
	return len(d.nodes) == 0, err
}

func (d *drain) left() string {
	blocks := d.skipped
	if d.current != nil {
		blocks = slices.Concat(blocks, d.current.left)
	}
	switch {
	case len(blocks) > 0:
		return firstOf(blocks, "pod")
	case len(d.nodes) > 0:
		return "the scenario ends before it is done with " + phrase.Some(d.nodes)
	}
	return ""
}
