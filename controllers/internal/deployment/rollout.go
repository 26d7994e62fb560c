package deployment

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// rollout is a Deployment with copies of its sets and its status, which are all that its methods change.
type rollout struct {
	*appsv1.Deployment
	now    time.Time
	status appsv1.DeploymentStatus

	current *set   // has the Deployment's template; nil if there is none
	old     []*set // oldest first

	replicas, surge, unavailable int32
	// tracksProgress is false if the step only scaled, which is neither progress nor a lack of it.
	tracksProgress bool
}

func newRollout(d *appsv1.Deployment, sets []*appsv1.ReplicaSet, now time.Time) *rollout {
	r := &rollout{Deployment: d, now: now, status: *d.Status.DeepCopy(), replicas: *d.Spec.Replicas}
	r.surge, r.unavailable = limits(d)
	for _, rs := range sets {
		r.old = append(r.old, copyOf(rs))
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
	update := d.Spec.Strategy.RollingUpdate
	replicas := int(*d.Spec.Replicas)
	if !rolling(d) || update == nil {
		return 0, 0
	}
	// Validation has checked both, so neither fails.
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
func (r *rollout) step(withLivePods map[types.UID]bool) {
	r.followPause()
	switch {
	case r.Spec.Paused || r.rescaled():
		r.scale()
	case rolling(r.Deployment):
		r.tracksProgress = true
		r.roll()
	default:
		r.tracksProgress = true
		r.recreate(withLivePods)
	}
	if r.current != nil {
		var last int64
		for _, s := range r.old {
			last = max(last, s.revision())
		}
		r.current.makeCurrent(r.Deployment, last+1)
	}
}

func (r *rollout) resize(s *set, size int32) {
	s.Spec.Replicas = &size
	s.Annotations[desiredAnnotation] = strconv.Itoa(int(r.replicas))
	s.Annotations[maxAnnotation] = strconv.Itoa(int(r.replicas + r.surge))
}

// roll grows the current set within maxSurge or, if it can't, shrinks the old ones within maxUnavailable.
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

	minAvailable := r.replicas - r.unavailable
	budget := total - minAvailable - (r.current.size() - r.current.available())
	if budget <= 0 {
		return
	}
	// Pods that are not available go first, since losing them costs nothing.
	r.scaleDownOld(budget, func(s *set) int32 { return s.size() - s.available() })
	r.scaleDownOld(sum(r.all(), (*set).available)-minAvailable, (*set).size)
}

// scaleDownOld takes up to n replicas from the old sets, oldest first, and from each no more than it can spare.
func (r *rollout) scaleDownOld(n int32, spare func(*set) int32) {
	for _, s := range r.old {
		if cut := min(n, spare(s)); cut > 0 {
			r.resize(s, s.size()-cut)
			n -= cut
		}
	}
}

func (r *rollout) recreate(withLivePods map[types.UID]bool) {
	if slices.ContainsFunc(r.old, func(s *set) bool { return !scaledToZero(s.ReplicaSet) || withLivePods[s.UID] }) {
		r.scaleDownOld(math.MaxInt32, (*set).size)
		return
	}
	if r.current == nil {
		r.current = newSet(r.Deployment)
	}
	r.resize(r.current, r.replicas)
}

// pastHistoryLimit returns the old sets that are past the history limit. Call it after withStatus.
func (r *rollout) pastHistoryLimit() (sets []*appsv1.ReplicaSet) {
	if r.DeletionTimestamp != nil || !r.Spec.Paused && !r.complete() {
		return nil
	}
	kept := slices.DeleteFunc(slices.Clone(r.old), func(s *set) bool { return s.DeletionTimestamp != nil })
	slices.SortStableFunc(kept, func(a, b *set) int { return cmp.Compare(a.revision(), b.revision()) })
	limit := int(ptr.Deref(r.Spec.RevisionHistoryLimit, math.MaxInt32))
	for _, s := range kept[:max(len(kept)-limit, 0)] {
		if scaledToZero(s.ReplicaSet) {
			sets = append(sets, s.stored)
		}
	}
	return sets
}
