package whatif

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/play"
	"github.com/miniplane/miniplane/sim/internal/view"
)

var foreignOwner = Cause{"its owner does not run here, so nothing here would replace its pods", "see in its operator's manual what that does about a lost pod"}

func spreadOver(topic string) string {
	label := corev1.LabelHostname
	if topic == zoneLost {
		label = corev1.LabelTopologyZone
	}
	return "spread its pods with a topologySpreadConstraint on " + label
}

// exposure says what about a workload, as it stood, let a question take it down.
func (f *follower) exposure(w view.Workload, before *standing) Cause {
	nodes, zones := sets.New[string](), sets.New[string]()
	for _, pod := range before.serving {
		nodes.Insert(pod.Spec.NodeName)
		zones.Insert(f.zoneOf[pod.Spec.NodeName])
	}
	switch topic := f.question.Topic; {
	case topic == zoneLost && !slices.ContainsFunc(slices.Collect(maps.Values(f.zoneOf)), func(zone string) bool { return zone != f.question.Name }):
		return Cause{"all nodes are in one zone", "add nodes in other zones, and " + spreadOver(topic)}
	case w.Kind == view.Pod:
		return Cause{"it is a pod without a controller, so nothing replaces it", "have a Deployment or a StatefulSet run it"}
	case w.Kind == service:
		return Cause{"it leads to only some pods of a workload, by a label that nothing here would move to another", "see how long the real failover takes"}
	case w.Kind == view.DaemonSet:
		return Cause{"it runs on those nodes alone", "have it select nodes in several zones"}
	case w.Kind == view.Static:
		return Cause{"it runs from a file on those nodes alone", "run it on nodes in three zones"}
	case len(before.serving) == 1 && before.wanted > 1:
		return Cause{"only one of its replicas serves", "mend the others"}
	case len(before.serving) == 1:
		return Cause{"it has one replica", "run two or more in different zones, with a PodDisruptionBudget"}
	case topic == zoneLost && zones.Equal(sets.New(f.question.Name)):
		return Cause{"all of its pods are in one zone", spreadOver(topic)}
	case len(nodes) == 1:
		return Cause{"all of its pods are on one node", spreadOver(topic) + ", and give it a PodDisruptionBudget"}
	case topic == drained:
		return Cause{"its last pod is evicted before another serves", "give it a PodDisruptionBudget"}
	}
	return Cause{"its other pods are preempted or evicted when the rest of the cluster moves", "add room, or raise its priority or its requests"}
}

// explain says why a workload lacks pods.
func (t *tally) explain(ctx context.Context, w view.Workload, s *standing) ([]Cause, error) {
	active := slices.DeleteFunc(slices.Clone(s.idle), podstate.Terminating)
	switch pods := slices.Concat(s.waiting, active, s.idle); {
	case len(pods) > 0 && behaviour.Held(pods[0]) && t.question.Topic == asItStands:
		return []Cause{{"its pods were not Ready when the dump was taken", "see what `kubectl describe pod` says of them in the real cluster"}}, nil
	case s.foreign(w) && len(s.waiting) == 0:
		return []Cause{foreignOwner}, nil
	case !s.replaced && len(s.waiting) == 0 && t.question.Topic != asItStands:
		return nil, nil // exposure has said all
	case w.Kind == view.Deployment && len(active) == 0:
		return explain(ctx, t, kube.Deployments, w.Namespace, w.Name)
	case w.Kind == view.StatefulSet && len(pods) == 0:
		return explain(ctx, t, kube.StatefulSets, w.Namespace, w.Name)
	case len(pods) > 0:
		return explain(ctx, t, kube.Pods, w.Namespace, pods[0].Name)
	}
	return nil, nil
}

func explain[T kube.Object](ctx context.Context, t *tally, kind kube.Kind[T], namespace, name string) ([]Cause, error) {
	return t.options.Explain(ctx, t.Client, kind.GroupVersionResource, kind.Name, kube.Key{Namespace: namespace, Name: name})
}

// explainBlock says why a pod was not evicted. If the drain itself has spent its budget, the fault is with the replacement.
func (f *follower) explainBlock(ctx context.Context, block play.Block, budgets []*policyv1.PodDisruptionBudget, spent bool) ([]Cause, error) {
	switch t, w := f.tally, f.WorkloadOf(block.Pod); {
	case spent:
		causes, err := t.explain(ctx, w, f.standing(w))
		return append(causes, Cause{Text: "its budget waits for a pod that was evicted to be replaced"}), err
	case podstate.Terminating(block.Pod):
		return explain(ctx, t, kube.Pods, block.Pod.Namespace, block.Pod.Name)
	case len(budgets) > 1:
		return []Cause{{"several budgets select its pods, so each eviction is refused: " + phrase.Some(namesOf(budgets)), "have one budget select them"}}, nil
	case len(budgets) == 1:
		return explain(ctx, t, kube.PodDisruptionBudgets, block.Pod.Namespace, budgets[0].Name)
	}
	return []Cause{{Text: block.Why}}, nil
}

// because adds causes that the finding lacks.
func (f *Finding) because(causes ...Cause) {
	for _, cause := range causes {
		if !slices.Contains(f.Causes, cause) {
			f.Causes = append(f.Causes, cause)
		}
	}
}
