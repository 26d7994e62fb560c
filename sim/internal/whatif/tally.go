package whatif

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// A tally is the findings of one question, while its cluster runs.
type tally struct {
	*view.Cluster
	options  *Options
	question *Question
	budgets  *kube.Cache[*policyv1.PodDisruptionBudget]
	services *kube.Cache[*corev1.Service]
	objects  placement.Objects
	// roles has the Services that addRoleServices has ever added.
	roles sets.Set[view.Workload]
	found map[findingKey]*Finding
}

type findingKey struct {
	workload view.Workload
	effect   Effect
	budget   string
}

func newTally(c *view.Cluster, o *Options, q *Question) *tally {
	c.StopAt(o.begin() - time.Second)
	return &tally{
		Cluster: c, options: o, question: q, found: map[findingKey]*Finding{}, roles: sets.New[view.Workload](),
		budgets: view.Follow(c, kube.PodDisruptionBudgets), services: kube.CacheOf(c.Caches, kube.Services), objects: placement.Cached(c.Caches),
	}
}

// find returns a finding, which it makes with some causes unless it is there already.
func (t *tally) find(key findingKey, causes ...Cause) *Finding {
	if t.found[key] == nil {
		t.found[key] = &Finding{Workload: key.workload, Effect: key.effect, Budget: key.budget, When: t.question.When, question: t.question, Causes: causes}
	}
	return t.found[key]
}

// A standing is how a workload is at one moment.
type standing struct {
	// serving and idle are its pods that have not ended, and waiting those of the idle that have no node.
	serving, idle, waiting []*corev1.Pod
	wanted                 int
	// replaced says that a controller that runs here makes new pods for it.
	replaced bool
	// mayEnd says that its pods are not restarted, so that only its operator knows if they must stay up.
	mayEnd bool
	// selector is that of a Service.
	selector string
}

// foreign reports whether it has an owner that we don't run.
func (s *standing) foreign(w view.Workload) bool {
	return !s.replaced && w.Kind != view.Pod && w.Kind != view.Static
}

// standings returns that of each workload that is meant to stay up. Jobs are not, and a DaemonSet's pod is
// needed only by its own node. Nor is a lone pod that is not restarted. A Service makes either of these two count.
func (t *tally) standings() map[view.Workload]*standing {
	all, wishes := map[view.Workload]*standing{}, t.Wishes()
	for w, wish := range wishes {
		if wish.Replicas > 0 && (w.Kind != view.DaemonSet || len(t.servicesOf(w.Namespace, wish.Labels)) > 0) {
			all[w] = &standing{wanted: wish.Replicas, replaced: true}
		}
	}
	for _, pod := range t.Pods.List() {
		w := t.WorkloadOf(pod)
		if _, wishing := wishes[w]; podstate.Terminal(pod) || all[w] == nil && (wishing || podstate.Terminating(pod)) {
			continue
		}
		s := cmp.Or(all[w], &standing{mayEnd: pod.Spec.RestartPolicy != corev1.RestartPolicyAlways})
		s.mayEnd = s.mayEnd && (w.Kind != view.Pod || len(t.servicesOf(pod.Namespace, pod.Labels)) == 0)
		if s.mayEnd && (w.Kind == view.Pod || w.Kind == view.Job) {
			continue
		}
		all[w] = s
		if t.Serving(pod) {
			s.serving = append(s.serving, pod)
			continue
		}
		s.idle = append(s.idle, pod)
		if pod.Spec.NodeName == "" && !podstate.Terminating(pod) {
			s.waiting = append(s.waiting, pod)
		}
	}
	t.addRoleServices(all)
	return all
}

// service is the kind of a Service that stands for itself, as a workload does.
const service = "service"

// addRoleServices adds the Services that lead to only some of a workload's pods, such as a database's primary. One
// that is for a single member of a StatefulSet is meant to go down with it.
func (t *tally) addRoleServices(all map[view.Workload]*standing) {
	for _, s := range t.services.List() {
		if set := labels.Set(s.Spec.Selector); len(set) > 0 && !set.Has(appsv1.StatefulSetPodNameLabel) && !set.Has(appsv1.PodIndexLabel) {
			pods := slices.DeleteFunc(t.Pods.Select(s.Namespace, set.AsSelector()), func(pod *corev1.Pod) bool { return !t.Serving(pod) })
			key := view.Workload{Namespace: s.Namespace, Kind: service, Name: s.Name}
			if len(pods) > 0 && (t.roles.Has(key) || all[t.WorkloadOf(pods[0])] != nil && len(pods) < len(all[t.WorkloadOf(pods[0])].serving)) {
				t.roles.Insert(key)
				all[key] = &standing{serving: pods, selector: set.String()}
			}
		}
	}
}

// servicesOf returns the Services that lead to pods with some labels.
func (t *tally) servicesOf(namespace string, set labels.Set) []*corev1.Service {
	return slices.DeleteFunc(t.services.InNamespace(namespace), func(s *corev1.Service) bool {
		return len(s.Spec.Selector) == 0 || !labels.SelectorFromValidatedSet(s.Spec.Selector).Matches(set)
	})
}

// guarded returns the pods of a budget that have not ended, and how many of them serve.
func (t *tally) guarded(budget *policyv1.PodDisruptionBudget) (pods []*corev1.Pod, serving int) {
	pods = slices.DeleteFunc(t.Selected(budget.Namespace, budget.Spec.Selector), podstate.Terminal)
	for _, pod := range pods {
		if t.Serving(pod) {
			serving++
		}
	}
	return pods, serving
}

func (t *tally) budgetsOf(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	return slices.DeleteFunc(t.budgets.InNamespace(pod.Namespace), func(budget *policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		return err != nil || !selector.Matches(labels.Set(pod.Labels))
	})
}

// belowBudget notes that too few of a budget's pods serve.
func (t *tally) belowBudget(w view.Workload, budget *policyv1.PodDisruptionBudget, needed, serving int, causes ...Cause) *Finding {
	f := t.find(findingKey{w, BelowBudget, budget.Name}, causes...)
	if f.Left == nil || serving < *f.Left {
		selector, _ := metav1.LabelSelectorAsSelector(budget.Spec.Selector) // it has selected pods
		f.Needed, f.Left, f.selector = needed, &serving, selector.String()
	}
	return f
}

// placement returns the scheduler's picture of the cluster.
func (t *tally) placement() *placement.Cluster {
	cluster := placement.NewCluster(t.objects, placement.Options{})
	cluster.Fill(t.Nodes.List(), t.Pods.List())
	return cluster
}

// lacksRoom reports whether some node would take a pod if it had more free. One that waits by its own rules,
// such as for a third zone, does as it was told.
func lacksRoom(cluster *placement.Cluster, pod *corev1.Pod) bool {
	return slices.ContainsFunc(cluster.Explain(placement.NewPod(pod)).Nodes, func(node placement.NodeReport) bool {
		return !node.Fits && !slices.ContainsFunc(node.Filters, func(v placement.Verdict) bool { return len(v.Reasons) > 0 && v.Filter != placement.ResourceFilter })
	})
}

func namesOf[T metav1.Object](objects []T) (names []string) {
	for _, o := range objects {
		names = append(names, o.GetName())
	}
	return names
}
