package whatif

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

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

// A board shows how each workload of a running cluster stands. An update looks only at those that have changed.
type board struct {
	*view.Cluster
	budgets  *kube.Cache[*policyv1.PodDisruptionBudget]
	services *kube.Cache[*corev1.Service]
	objects  placement.Objects

	// now has each workload that is meant to stay up.
	now    map[view.Workload]*standing
	wishes map[view.Workload]view.Wish
	// membersOf has the pods that have not ended, by name.
	membersOf map[view.Workload][]member
	places    map[kube.Key]view.Workload
	// roles has the selectors of the Services that findRoleServices has found.
	roles map[view.Workload]labels.Selector

	mu   sync.Mutex
	news news
}

type member struct {
	*corev1.Pod
	name   string
	serves bool
}

// A shift is a version of a pod that has begun (+1) or ceased (-1) to be one that serves.
type shift struct {
	*corev1.Pod
	by int
}

func (b *board) placeOf(w view.Workload, name string) int {
	at, _ := slices.BinarySearchFunc(b.membersOf[w], name, func(m member, name string) int { return strings.Compare(m.name, name) })
	return at
}

// news is what the caches' handlers have seen since the last update.
type news struct {
	pods    sets.Set[kube.Key]
	nodes   sets.Set[string]
	budgets sets.Set[kube.Key]
	wishes  bool
}

func noNews() news {
	return news{pods: sets.New[kube.Key](), nodes: sets.New[string](), budgets: sets.New[kube.Key]()}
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

// unmade returns how many of the pods that it wants do not exist.
func (s *standing) unmade() int {
	return max(s.wanted-len(s.serving)-len(slices.DeleteFunc(slices.Clone(s.idle), podstate.Terminating)), 0)
}

func newBoard(c *view.Cluster) *board {
	b := &board{
		Cluster: c, budgets: view.Follow(c, kube.PodDisruptionBudgets), services: kube.CacheOf(c.Caches, kube.Services), objects: placement.Cached(c.Caches),
		now: map[view.Workload]*standing{}, membersOf: map[view.Workload][]member{}, places: map[kube.Key]view.Workload{},
		roles: map[view.Workload]labels.Selector{}, news: noNews(),
	}
	c.Pods.OnEach(func(pod *corev1.Pod) { b.hear(func(n *news) { n.pods.Insert(kube.KeyOf(pod)) }) })
	c.Nodes.OnChange(func(old, node *corev1.Node) {
		if old == nil || node == nil || view.Answers(old) != view.Answers(node) {
			b.hear(func(n *news) { n.nodes.Insert(cmp.Or(node, old).Name) })
		}
	})
	b.budgets.OnEach(func(budget *policyv1.PodDisruptionBudget) {
		b.hear(func(n *news) { n.budgets.Insert(kube.KeyOf(budget)) })
	})
	c.OnWish(func(owner metav1.Object) {
		pods := c.Pods.OwnedBy(owner.GetUID())
		b.hear(func(n *news) {
			n.wishes = true
			for _, pod := range pods {
				n.pods.Insert(kube.KeyOf(pod))
			}
		})
	})
	return b
}

func (b *board) hear(note func(*news)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	note(&b.news)
}

// update returns the workloads and the budgets that may have changed, and how the pods that serve have.
func (b *board) update() (workloads sets.Set[view.Workload], budgets sets.Set[kube.Key], shifts []shift) {
	var heard news
	b.hear(func(n *news) { heard, *n = *n, noNews() })
	workloads = sets.New[view.Workload]()
	if heard.wishes {
		old := b.wishes
		b.wishes = b.Wishes()
		for _, w := range slices.Concat(slices.Collect(maps.Keys(old)), slices.Collect(maps.Keys(b.wishes))) {
			if was, is := old[w], b.wishes[w]; was.Replicas != is.Replicas || (was.Spec == nil) != (is.Spec == nil) || !maps.Equal(was.Labels, is.Labels) {
				workloads.Insert(w)
			}
		}
	}
	for node := range heard.nodes {
		for _, pod := range b.Pods.By(kube.PodsByNode, node) {
			heard.pods.Insert(kube.KeyOf(pod))
		}
	}
	for key := range heard.pods {
		if w, known := b.places[key]; known {
			at := b.placeOf(w, key.Name)
			if was := b.membersOf[w][at]; was.serves {
				shifts = append(shifts, shift{was.Pod, -1})
			}
			b.membersOf[w] = slices.Delete(b.membersOf[w], at, at+1)
			delete(b.places, key)
			workloads.Insert(w)
		}
		if pod, exists := b.Pods.Get(key); exists && !podstate.Terminal(pod) {
			w := b.WorkloadOf(pod)
			is := member{pod, pod.Name, b.Serving(pod)}
			b.membersOf[w], b.places[key] = slices.Insert(b.membersOf[w], b.placeOf(w, key.Name), is), w
			if is.serves {
				shifts = append(shifts, shift{pod, +1})
			}
			workloads.Insert(w)
		}
	}
	for w := range workloads {
		b.set(w, b.standingOf(w))
	}
	for role := range b.roles {
		if slices.ContainsFunc(shifts, func(s shift) bool { return selects(role.Namespace, b.roles[role], s.Pod) }) {
			b.set(role, b.standingOfRole(role.Namespace, b.roles[role]))
			workloads.Insert(role)
		}
	}
	return workloads, heard.budgets, shifts
}

func selects(namespace string, selector labels.Selector, pod *corev1.Pod) bool {
	return pod.Namespace == namespace && selector.Matches(labels.Set(pod.Labels))
}

func (b *board) set(w view.Workload, s *standing) {
	if s == nil {
		delete(b.now, w)
	} else {
		b.now[w] = s
	}
	if len(b.membersOf[w]) == 0 {
		delete(b.membersOf, w)
	}
}

// standingOf returns nil unless a workload is meant to stay up. Jobs are not, and a DaemonSet's pod is needed only
// by its own node. Nor is a lone pod that is not restarted. A Service makes either of these two count.
func (b *board) standingOf(w view.Workload) (s *standing) {
	wish, wishing := b.wishes[w]
	if wish.Replicas > 0 && (w.Kind != view.DaemonSet || len(b.servicesOf(w.Namespace, wish.Labels)) > 0) {
		s = &standing{wanted: wish.Replicas, replaced: true}
	} else if wishing {
		return nil
	}
	for _, m := range b.membersOf[w] {
		pod, next := m.Pod, s
		if s == nil && podstate.Terminating(pod) {
			continue
		} else if s == nil {
			next = &standing{mayEnd: pod.Spec.RestartPolicy != corev1.RestartPolicyAlways}
		}
		next.mayEnd = next.mayEnd && (w.Kind != view.Pod || len(b.servicesOf(pod.Namespace, pod.Labels)) == 0)
		if next.mayEnd && (w.Kind == view.Pod || w.Kind == view.Job) {
			continue
		}
		s = next
		if m.serves {
			s.serving = append(s.serving, pod)
			continue
		}
		s.idle = append(s.idle, pod)
		if pod.Spec.NodeName == "" && !podstate.Terminating(pod) {
			s.waiting = append(s.waiting, pod)
		}
	}
	return s
}

// service is the kind of a Service that stands for itself, as a workload does.
const service = "service"

// findRoleServices adds the Services that lead to only some of a workload's pods, such as a database's primary. One
// that is for a single member of a StatefulSet is meant to go down with it.
func (b *board) findRoleServices() {
	for _, s := range b.services.List() {
		set := labels.Set(s.Spec.Selector)
		if len(set) == 0 || set.Has(appsv1.StatefulSetPodNameLabel) || set.Has(appsv1.PodIndexLabel) {
			continue
		}
		role := b.standingOfRole(s.Namespace, set.AsSelector())
		if role == nil {
			continue
		}
		if whole := b.now[b.WorkloadOf(role.serving[0])]; whole != nil && len(role.serving) < len(whole.serving) {
			key := view.Workload{Namespace: s.Namespace, Kind: service, Name: s.Name}
			b.roles[key], b.now[key] = set.AsSelector(), role
		}
	}
}

func (b *board) standingOfRole(namespace string, selector labels.Selector) *standing {
	pods := slices.DeleteFunc(b.Pods.Select(namespace, selector), func(pod *corev1.Pod) bool { return !b.Serving(pod) })
	if len(pods) == 0 {
		return nil
	}
	return &standing{serving: pods, selector: selector.String()}
}

// servicesOf returns the Services that lead to pods with some labels.
func (b *board) servicesOf(namespace string, set labels.Set) []*corev1.Service {
	return slices.DeleteFunc(b.services.InNamespace(namespace), func(s *corev1.Service) bool {
		return len(s.Spec.Selector) == 0 || !labels.ValidatedSetSelector(s.Spec.Selector).Matches(set)
	})
}

// guarded returns the pods of a budget that have not ended, and those of them that serve.
func (b *board) guarded(budget *policyv1.PodDisruptionBudget) (pods, serving []*corev1.Pod) {
	pods = slices.DeleteFunc(b.Selected(budget.Namespace, budget.Spec.Selector), podstate.Terminal)
	return pods, slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !b.Serving(pod) })
}

func (b *board) budgetsOf(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	return slices.DeleteFunc(b.budgets.InNamespace(pod.Namespace), func(budget *policyv1.PodDisruptionBudget) bool {
		return !podstate.Selects(budget.Spec.Selector, pod)
	})
}

// placement returns the scheduler's picture of the cluster, with a scenario's seed.
func (b *board) placement() *placement.Cluster {
	cluster := placement.NewCluster(b.objects, placement.Options{Seed: 1})
	cluster.Fill(b.Nodes.List(), b.Pods.List())
	return cluster
}
