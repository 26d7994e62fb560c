package play

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/plane"
	"github.com/miniplane/miniplane/sim/internal/scenario"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// An actor performs steps. It lets the cluster settle after each write, so that no two race.
type actor struct {
	control   *plane.Control
	cluster   *view.Cluster
	discovery discovery.DiscoveryInterface
	outages   *outages
	literal   bool

	underWay []*task
	// done and blocked are for the next moment, and failed for the end.
	done    []string
	blocked []Block
	failed  []Verdict
	// untried has the groups whose template a comparison has changed, until they make a node.
	untried sync.Map
}

// A task is a step that takes time.
type task struct {
	operation
	title    string
	mayBlock bool
}

type operation interface {
	// advance does what can be done now.
	advance(context.Context) (finished bool, _ error)
	// left says what it has not managed, or has yet to do.
	left() string
}

// retryEvery is how often a task is advanced, as `kubectl drain` retries an eviction.
const retryEvery = 5 * time.Second

// shortStep is the longest skip of a literal run. It meets every tick at another place.
const shortStep = 7 * time.Second

func newActor(control *plane.Control, outages *outages) (*actor, error) {
	config, err := control.Server.InProcess(identity.Admin, identity.Masters)
	if err != nil {
		return nil, err
	}
	config.UserAgent = "scenario"
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	a := &actor{control: control, cluster: view.New(client, control.Caches, control.Clock), outages: outages}
	a.cluster.Nodes.OnChange(func(old, current *corev1.Node) {
		if old == nil {
			a.untried.Delete(current.Labels[miniplanev1.LabelNodeGroup])
		}
	})
	a.discovery, err = discovery.NewDiscoveryClientForConfig(config)
	return a, err
}

func (a *actor) settle(ctx context.Context) error { return a.control.Idle.Wait(ctx) }

// play performs the steps at their times, and calls look at each moment, and at the end.
func (a *actor) play(ctx context.Context, spec *scenario.Spec, look func(Moment)) error {
	steps, end := withStartTime(spec), spec.Duration.Duration
	for {
		now := a.cluster.Elapsed()
		for ; len(steps) > 0 && steps[0].At.Duration <= now; steps = steps[1:] {
			done, err := a.perform(ctx, &steps[0])
			if err != nil {
				return fmt.Errorf("%s: at %s: %w", steps[0].Where, scenario.Format(now), err)
			}
			a.done = append(a.done, done)
		}
		if err := a.advance(ctx); err != nil {
			return err
		}
		if now >= end {
			m, _ := a.moment()
			look(m)
			return nil
		}
		next := end
		if len(steps) > 0 {
			next = steps[0].At.Duration
		}
		if len(a.underWay) > 0 {
			next = min(next, now+retryEvery)
		}
		if a.literal {
			next = min(next, now+shortStep)
		}
		err := a.control.Server.SkipWatching(ctx, next-now, func() {
			if a.cluster.Elapsed() >= next {
				return
			}
			if m, matters := a.moment(); matters {
				look(m)
			}
		})
		if err != nil {
			return err
		}
	}
}

// startTime is how long a container takes to start, unless it is told otherwise.
const startTime = 2 * time.Second

// withStartTime returns the steps, with one from which on pods take time to start. What is first applied at the very
// beginning stands at once, as if it had been running before.
func withStartTime(spec *scenario.Spec) []scenario.Step {
	profile := &unstructured.Unstructured{}
	profile.SetGroupVersionKind(kube.PodProfiles.GVK())
	profile.SetName("0") // the first of all names, which any other profile wins over
	_ = unstructured.SetNestedField(profile.Object, startTime.String(), "spec", "behavior", behaviour.ProfileKey(miniplanev1.AnnotationStartAfter))
	setUp, applied := 0, sets.New[string]()
	for ; setUp < len(spec.Steps) && (spec.Dump == nil || spec.Dump.Manifests != nil); setUp++ {
		step, before := spec.Steps[setUp], len(applied)
		for _, o := range step.Objects {
			applied.Insert(o.GetKind() + " " + kube.KeyOf(o).String())
		}
		// A change to what is there is no longer set-up, even if its time was left out.
		if step.At.Duration > 0 || step.Change == nil && (step.Objects == nil || setUp > 0 && len(applied) < before+len(step.Objects)) {
			break
		}
	}
	return slices.Insert(slices.Clone(spec.Steps), setUp, scenario.Step{Objects: []*unstructured.Unstructured{profile}, Where: "the default start time"})
}

// perform returns what it has done, in a few words.
func (a *actor) perform(ctx context.Context, step *scenario.Step) (string, error) {
	switch {
	case step.Patch != nil:
		return "patch " + step.Patch.Object, a.patch(ctx, step.Patch)
	case step.Change != nil:
		return "change " + step.Change.Object, a.change(ctx, step.Change)
	case step.Delete != nil:
		return "delete " + step.Delete.Object, a.delete(ctx, step.Delete)
	case step.Fail != nil:
		names, err := a.setFault(ctx, &step.Fail.Nodes, miniplanev1.NodeFault(step.Fail.As))
		return step.Fail.As + ": " + names, err
	case step.Recover != nil:
		names, err := a.setFault(ctx, step.Recover, "")
		return "recover " + names, err
	case step.Drain != nil:
		return a.beginDrain(ctx, step.Drain)
	case step.Upgrade != nil:
		return a.beginUpgrade(step.Upgrade)
	}
	return a.apply(ctx, step.Objects)
}

func (a *actor) advance(ctx context.Context) error {
	for _, t := range slices.Clone(a.underWay) {
		finished, err := t.advance(ctx)
		if err != nil {
			return fmt.Errorf("%s: at %s: %w", t.title, scenario.Format(a.cluster.Elapsed()), err)
		}
		if finished {
			a.underWay, a.done = slices.DeleteFunc(a.underWay, func(other *task) bool { return other == t }), append(a.done, t.title+" has ended")
			a.judge(t)
		}
	}
	return nil
}

// judge fails a task that has left something undone: pods that a drain never reached prove nothing by staying up.
func (a *actor) judge(t *task) {
	if left := t.left(); left != "" && !t.mayBlock {
		a.failed = append(a.failed, Verdict{Expectation: t.title + " finishes", At: new(a.cluster.Elapsed().Seconds()), Why: left})
	}
}

// moment also reports whether anything has happened or is due: which other timers a skip stops at must not show.
func (a *actor) moment() (_ Moment, matters bool) {
	m := Moment{At: a.cluster.Elapsed(), Changed: a.cluster.Changed(), Done: a.done, Blocked: a.blocked, Busy: len(a.underWay) > 0}
	a.done, a.blocked = nil, nil
	return m, a.cluster.Due() || m.Changed || len(m.Done)+len(m.Blocked) > 0
}

func (a *actor) failures() []Verdict {
	for _, t := range a.underWay {
		a.judge(t)
	}
	for _, group := range a.cluster.Groups.List() {
		if _, untried := a.untried.Load(group.Name); untried {
			a.failed = append(a.failed, Verdict{
				Expectation: "the compared template is used", Why: "nodegroup/" + group.Name + " never made a node from it: add an upgrade step, or apply the group in a step",
			})
		}
	}
	return append(a.failed, a.outages.unmatched()...)
}

// pick returns the names of the nodes that a step means.
func (a *actor) pick(ctx context.Context, which *scenario.Nodes) (names []string, _ error) {
	switch {
	case which.NodeOf != "":
		pod, err := kube.For(a.cluster.Client, kube.Pods).Get(ctx, kube.Key{Namespace: cmp.Or(which.Namespace, corev1.NamespaceDefault), Name: which.NodeOf})
		if err != nil {
			return nil, err
		} else if pod.Spec.NodeName == "" {
			return nil, fmt.Errorf("pod %s has no node", pod.Name)
		}
		return []string{pod.Spec.NodeName}, nil
	case which.Node != "":
		_, err := kube.For(a.cluster.Client, kube.Nodes).Get(ctx, kube.Key{Name: which.Node})
		return []string{which.Node}, err
	}
	for _, node := range a.cluster.Nodes.List() {
		if which.Selector.Picks(node.Labels) {
			names = append(names, node.Name)
		}
	}
	return names, nil
}
