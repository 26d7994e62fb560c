package deployment

import (
	"cmp"
	"math"
	"slices"
)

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
		r.scaleDownOld(math.MaxInt32, (*set).size)
	case rolling(r.Deployment):
		r.scaleInProportion(sets)
	}
}

// saturated reports whether the current set alone has all the replicas, and all are available.
func (r *rollout) saturated() bool {
	if r.current == nil {
		return false
	}
	desired, _ := r.current.number(desiredAnnotation)
	return desired == int64(r.replicas) && r.current.size() == r.replicas && r.current.available() == r.replicas
}

// scaleInProportion shares a change of size among the sets, largest first. What rounding leaves
// over goes to the first.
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
