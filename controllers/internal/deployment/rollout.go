package deployment

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// rollout is a Deployment with drafts of its sets and its status. Its methods change the drafts,
// and do no I/O.
type rollout struct {
	*appsv1.Deployment
	now    time.Time
	status appsv1.DeploymentStatus

	current *set   // has the Deployment's template; nil if there is none
	old     []*set // oldest first

	replicas, surge, unavailable int32
	// rolled tells that the step worked on the rollout, so that its progress can be judged.
	rolled bool
}

func newRollout(d *appsv1.Deployment, sets []*appsv1.ReplicaSet, now time.Time) *rollout {
	r := &rollout{Deployment: d, now: now, status: *d.Status.DeepCopy(), replicas: *d.Spec.Replicas}
	r.surge, r.unavailable = limits(d)
	for _, rs := range sets {
		r.old = append(r.old, draft(rs))
	}
	slices.SortStableFunc(r.old, byAge)
	if i := slices.IndexFunc(r.old, func(s *set) bool { return sameTemplate(s.ReplicaSet, d) }); i >= 0 {
		r.current = r.old[i]
		r.old = slices.Delete(r.old, i, i+1)
	}
	return r
}

// byAge puts older sets first. Timestamps have whole seconds, so the revision settles ties.
func byAge(a, b *set) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.revision(), b.revision()))
}

func rolling(d *appsv1.Deployment) bool {
	return d.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType
}

// limits returns how far a rollout may go above and below the wanted number of pods.
func limits(d *appsv1.Deployment) (surge, unavailable int32) {
	update, replicas := d.Spec.Strategy.RollingUpdate, int(*d.Spec.Replicas)
	if !rolling(d) || update == nil {
		return 0, 0
	}
	// Validation has seen to the form of both.
	above, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxSurge, replicas, true)
	below, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxUnavailable, replicas, false)
	if above == 0 && below == 0 {
		below = 1
	}
	return int32(min(above, math.MaxInt32-replicas)), int32(min(below, replicas))
}

func (r *rollout) all() []*set {
	if r.current == nil {
		return r.old
	}
	return append(slices.Clip(r.old), r.current)
}

// step takes the sets one step towards what the Deployment asks for.
func (r *rollout) step(hasLivePods func(*appsv1.ReplicaSet) bool) {
	r.notePause()
	switch {
	case r.Spec.Paused || r.rescaled():
		r.scale()
	case rolling(r.Deployment):
		r.rolled = true
		r.roll()
	default:
		r.rolled = true
		r.recreate(hasLivePods)
	}
	if r.current != nil {
		var last int64
		for _, s := range r.old {
			last = max(last, s.revision())
		}
		r.current.promote(r.Deployment, last+1)
	}
}

func (r *rollout) resize(s *set, size int32) {
	s.Spec.Replicas = &size
	s.Annotations[desiredAnnotation] = strconv.Itoa(int(r.replicas))
	s.Annotations[maxAnnotation] = strconv.Itoa(int(r.replicas + r.surge))
}

func (r *rollout) roll() {
	if r.current == nil {
		r.current = newSet(r.Deployment)
		r.resize(r.current, 0)
	}
	total := sum(r.all(), (*set).size)
	room := max(r.replicas+r.surge-total, 0)
	if size := min(r.current.size()+room, r.replicas); size != r.current.size() {
		r.resize(r.current, size)
		return
	}
	if r.current.stored == nil {
		return // the old sets wait until the new one exists
	}

	floor := r.replicas - r.unavailable
	budget := total - floor - (r.current.size() - r.current.available())
	if budget <= 0 {
		return
	}
	r.shed(budget, func(s *set) int32 { return s.size() - s.available() })
	r.shed(sum(r.all(), (*set).available)-floor, (*set).size)
}

// shed takes up to n replicas from the old sets, oldest first, and from each no more than it can spare.
func (r *rollout) shed(n int32, spare func(*set) int32) {
	for _, s := range r.old {
		if cut := min(n, spare(s)); cut > 0 {
			r.resize(s, s.size()-cut)
			n -= cut
		}
	}
}

func (r *rollout) recreate(hasLivePods func(*appsv1.ReplicaSet) bool) {
	// A set that has yet to act on its new size may be creating pods at this moment.
	busy := slices.ContainsFunc(r.old, func(s *set) bool {
		return s.size() > 0 || s.Status.Replicas > 0 || s.Status.ObservedGeneration < s.Generation || hasLivePods(s.ReplicaSet)
	})
	if busy {
		r.shed(math.MaxInt32, (*set).size)
		return
	}
	if r.current == nil {
		r.current = newSet(r.Deployment)
	}
	r.resize(r.current, r.replicas)
}

// rescaled reports whether the Deployment's size has changed since its sets were last given theirs.
func (r *rollout) rescaled() bool {
	sets := nonEmpty(r.all())
	return (rolling(r.Deployment) || len(sets) == 1) && slices.ContainsFunc(sets, func(s *set) bool {
		desired, ok := s.number(desiredAnnotation)
		return ok && desired != int64(r.replicas)
	})
}

// scale follows a change of size without moving the rollout on.
func (r *rollout) scale() {
	all := r.all()
	switch sets := nonEmpty(all); {
	case len(all) == 0:
	case len(sets) == 0:
		r.resize(all[len(all)-1], r.replicas)
	case len(sets) == 1:
		r.resize(sets[0], r.replicas)
	case r.saturated():
		r.shed(math.MaxInt32, (*set).size)
	case rolling(r.Deployment):
		r.scaleInProportion(sets)
	}
}

func (r *rollout) saturated() bool {
	if r.current == nil {
		return false
	}
	desired, _ := r.current.number(desiredAnnotation)
	return desired == int64(r.replicas) && r.current.size() == r.replicas && r.current.available() == r.replicas
}

func (r *rollout) scaleInProportion(sets []*set) {
	var allowed int32
	if r.replicas > 0 {
		allowed = r.replicas + r.surge
	}
	total := sum(sets, (*set).size)
	left := allowed - total
	growing := left > 0
	slices.SortStableFunc(sets, func(a, b *set) int {
		if growing {
			return cmp.Or(cmp.Compare(b.size(), a.size()), byAge(b, a))
		}
		return cmp.Or(cmp.Compare(b.size(), a.size()), byAge(a, b))
	})
	for _, s := range sets {
		before, ok := s.number(maxAnnotation)
		if !ok || before <= 0 {
			before = int64(total)
		}
		change := int32(math.Round(float64(s.size())*float64(allowed)/float64(before))) - s.size()
		switch {
		case left == 0:
			change = 0
		case growing:
			change = min(change, left)
		default:
			change = max(change, left)
		}
		r.resize(s, s.size()+change)
		left -= change
	}
	r.resize(sets[0], max(sets[0].size()+left, 0))
}

// expired returns the old sets that are past the history limit. Call it after report.
func (r *rollout) expired() (sets []*appsv1.ReplicaSet) {
	if r.DeletionTimestamp != nil || !r.Spec.Paused && !r.complete() {
		return nil
	}
	kept := slices.DeleteFunc(slices.Clone(r.old), func(s *set) bool { return s.DeletionTimestamp != nil })
	slices.SortStableFunc(kept, func(a, b *set) int { return cmp.Compare(a.revision(), b.revision()) })
	limit := int(ptr.Deref(r.Spec.RevisionHistoryLimit, math.MaxInt32))
	for _, s := range kept[:max(len(kept)-limit, 0)] {
		if s.size() == 0 && s.Status.Replicas == 0 && s.Status.ObservedGeneration >= s.Generation {
			sets = append(sets, s.stored)
		}
	}
	return sets
}
