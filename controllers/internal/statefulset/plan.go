package statefulset

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/model/podtemplate"
)

// state is what plan and statusOf go by.
type state struct {
	set  *appsv1.StatefulSet
	pods []*corev1.Pod
	// current is the revision that the set is leaving, and update names that of its template.
	current *appsv1.ControllerRevision
	update  string
}

// work is what a StatefulSet needs done, in the order of the fields.
type work struct {
	// checkClaims holds the pods for planClaims. They come first, since a claim that is to go with
	// its pod must belong to it before the pod is deleted.
	checkClaims []*corev1.Pod
	// relabel holds the pods that have lost the label with their name, as they should be.
	relabel []*corev1.Pod
	// err says why a pod can't be built. Then none is created or deleted.
	err            error
	create, remove []*corev1.Pod
	// again is the time until a pod that holds up the rest becomes available; zero if none is about to.
	again time.Duration
}

// planner holds what the steps of one plan share.
type planner struct {
	*appsv1.StatefulSet
	podstate.Availability
	work
	pods            map[int]*corev1.Pod // by ordinal
	current, update string              // names of revisions
	missing         []int               // ordinals to create
}

func newPlanner(s state, now time.Time) *planner {
	p := &planner{
		StatefulSet: s.set, current: s.current.Name, update: s.update, pods: make(map[int]*corev1.Pod, len(s.pods)),
		Availability: podstate.Availability{Now: now, MinReadySeconds: s.set.Spec.MinReadySeconds},
	}
	for _, pod := range s.pods {
		if ordinal, ok := ordinalOf(s.set, pod); ok {
			p.pods[ordinal] = pod
		}
	}
	return p
}

// plan creates the missing pods, then deletes the surplus ones, then updates. Each stage may hold up
// the rest. It does no I/O, and leaves its input as it is.
func plan(s state, now time.Time) work {
	if s.set.DeletionTimestamp != nil {
		return work{}
	}
	p := newPlanner(s, now)
	proceed := p.scaleUp()
	if proceed {
		proceed = p.scaleDown()
	}
	if proceed && p.rolling() {
		p.rollingUpdate()
	}
	p.create, p.err = p.newPods(s.current)
	p.again = p.Recheck
	return p.work
}

// newPods builds the missing pods, each from the revision that its ordinal calls for.
func (p *planner) newPods(current *appsv1.ControllerRevision) (pods []*corev1.Pod, _ error) {
	for _, ordinal := range p.missing {
		if p.current == p.update || !p.keepsCurrentRevision(ordinal) {
			pods = append(pods, newPod(p.StatefulSet, ordinal, &p.Spec.Template, p.update))
			continue
		}
		template, err := podtemplate.Of(current)
		if err != nil {
			return nil, err
		}
		pods = append(pods, newPod(p.StatefulSet, ordinal, template, p.current))
	}
	return pods, nil
}

func (p *planner) ordered() bool { return p.Spec.PodManagementPolicy != appsv1.ParallelPodManagement }

func (p *planner) rolling() bool {
	return p.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
}

func (p *planner) healthy(pod *corev1.Pod) bool {
	return pod != nil && podstate.Active(pod) && p.Available(pod)
}

// scaleUp sees that each wanted ordinal has a pod. One that has ended is deleted, to be created again.
func (p *planner) scaleUp() (proceed bool) {
	proceed = true
	start, end := ordinals(p.StatefulSet)
	for ordinal := start; ordinal < end; ordinal++ {
		pod := p.pods[ordinal]
		switch {
		case pod == nil:
			p.missing = append(p.missing, ordinal)
		case podstate.Terminating(pod):
		case podstate.Terminal(pod):
			p.remove = append(p.remove, pod)
			proceed = false
		default:
			p.checkClaims = append(p.checkClaims, pod)
			if pod.Labels[appsv1.StatefulSetPodNameLabel] != pod.Name && (!p.ordered() || p.healthy(pod)) {
				mended := *pod
				mended.Labels = labels.Merge(pod.Labels, identityOf(pod, ordinal))
				p.relabel = append(p.relabel, &mended)
			}
		}
		if p.ordered() && !p.healthy(pod) || len(p.missing) == podcontrol.Burst {
			return false
		}
	}
	return proceed
}

// scaleDown deletes the surplus pods, highest first. In order, an unhealthy one goes only if none
// below it is unhealthy too.
func (p *planner) scaleDown() (proceed bool) {
	var surplus []*corev1.Pod
	for _, ordinal := range slices.Sorted(maps.Keys(p.pods)) {
		if !wanted(p.StatefulSet, ordinal) {
			surplus = append(surplus, p.pods[ordinal])
		}
	}
	p.checkClaims = append(p.checkClaims, surplus...)
	firstUnhealthy := slices.IndexFunc(surplus, func(pod *corev1.Pod) bool { return !p.healthy(pod) })
	for i, pod := range slices.Backward(surplus) {
		if !podstate.Terminating(pod) && (!p.ordered() || p.healthy(pod) || i == firstUnhealthy) {
			p.remove = append(p.remove, pod)
		}
		if p.ordered() {
			return false
		}
	}
	return true
}

// rollingUpdate deletes the highest outdated pod, once all above it are healthy.
func (p *planner) rollingUpdate() {
	start, end := ordinals(p.StatefulSet)
	partition, _ := p.partition()
	for ordinal := end - 1; ordinal >= start+partition; ordinal-- {
		pod := p.pods[ordinal]
		if pod != nil && revisionOf(pod) != p.update && !podstate.Terminating(pod) {
			p.remove = append(p.remove, pod)
			return
		}
		if !p.healthy(pod) {
			return
		}
	}
}

func (p *planner) partition() (_ int, given bool) {
	if update := p.Spec.UpdateStrategy.RollingUpdate; update != nil {
		return int(*cmp.Or(update.Partition, new(int32))), true
	}
	return 0, false
}

// keepsCurrentRevision reports whether a missing pod is to be made from the revision that the set is leaving.
func (p *planner) keepsCurrentRevision(ordinal int) bool {
	start, _ := ordinals(p.StatefulSet)
	boundary, given := p.partition()
	if !given && p.rolling() {
		boundary = int(p.status().CurrentReplicas)
	}
	return ordinal < start+boundary
}
