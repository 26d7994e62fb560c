package hpa

import (
	"math"
	"slices"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// longestWindow is as far back as a behavior can look.
const longestWindow = time.Hour

// memory is what an autoscaler has proposed and done of late. A restart forgets it.
type memory struct {
	uid types.UID
	// proposals has only the last of equal ones in a row, which stays in each window the longest.
	proposals []timestamped
	changes   []timestamped // replicas added, or if negative removed
	// size is the target's scale as it was last read.
	size *autoscalingv1.Scale
	// calmOn is nil unless the last evaluation could be rested on, and rested says that it was.
	calmOn *selection
	rested bool
}

type timestamped struct {
	at       time.Time
	replicas int32
}

// newMemory starts from the present size, so that the first scale-down waits a whole window.
func newMemory(uid types.UID, current int32, now time.Time) *memory {
	return &memory{uid: uid, proposals: []timestamped{{now, current}}}
}

// normalize turns the metrics' proposal into a size, by stabilization, rate limits and the bounds.
func (d *decision) normalize(m *memory, proposal int32, downscaleWindow time.Duration) {
	for _, list := range []*[]timestamped{&m.proposals, &m.changes} {
		*list = slices.DeleteFunc(*list, func(e timestamped) bool { return d.now.Sub(e.at) > max(longestWindow, downscaleWindow) })
	}
	var stable, floor, ceiling int32
	if behavior := d.spec.Behavior; behavior == nil {
		// Here alone the window includes its first moment.
		stable = slices.Max(append(m.within(downscaleWindow+1, d.now), proposal))
		ceiling = ceil(max(2*float64(d.current), 4))
	} else {
		up := withDefaults(behavior.ScaleUp, 0, policy(autoscalingv2.PodsScalingPolicy, 4), policy(autoscalingv2.PercentScalingPolicy, 100))
		down := withDefaults(behavior.ScaleDown, downscaleWindow, policy(autoscalingv2.PercentScalingPolicy, 100))
		least := slices.Min(append(m.within(seconds(*up.StabilizationWindowSeconds), d.now), proposal))
		most := slices.Max(append(m.within(seconds(*down.StabilizationWindowSeconds), d.now), proposal))
		stable = min(max(d.current, least), most)
		floor = m.rateLimit(down, -1, d.current, d.now)
		ceiling = m.rateLimit(up, +1, d.current, d.now)
	}
	if last := len(m.proposals) - 1; last >= 0 && m.proposals[last].replicas == proposal {
		m.proposals = m.proposals[:last]
	}
	m.proposals = append(m.proposals, timestamped{d.now, proposal})

	switch {
	case stable > proposal:
		d.set(autoscalingv2.AbleToScale, corev1.ConditionTrue, "ScaleDownStabilized", "recent recommendations were higher than current one, applying the highest recent recommendation")
	case stable < proposal:
		d.set(autoscalingv2.AbleToScale, corev1.ConditionTrue, "ScaleUpStabilized", "recent recommendations were lower than current one, applying the lowest recent recommendation")
	default:
		d.set(autoscalingv2.AbleToScale, corev1.ConditionTrue, "ReadyForNewScale", "recommended size matches current size")
	}

	least, most := d.bounds()
	d.desired = min(max(stable, floor, least), ceiling, most)
	d.settled = stable == proposal && d.desired == d.current && d.current == min(max(proposal, least), most)
	switch {
	case d.desired == stable:
		d.set(autoscalingv2.ScalingLimited, corev1.ConditionFalse, "DesiredWithinRange", "the desired count is within the acceptable range")
	case d.desired < stable && d.desired == most:
		d.set(autoscalingv2.ScalingLimited, corev1.ConditionTrue, "TooManyReplicas", "the desired replica count is more than the maximum replica count")
	case d.desired < stable:
		d.set(autoscalingv2.ScalingLimited, corev1.ConditionTrue, "ScaleUpLimit", "the desired replica count is increasing faster than the maximum scale rate")
	case d.desired == least:
		d.set(autoscalingv2.ScalingLimited, corev1.ConditionTrue, "TooFewReplicas", "the desired replica count is less than the minimum replica count")
	default:
		d.set(autoscalingv2.ScalingLimited, corev1.ConditionTrue, "ScaleDownLimit", "the desired replica count is decreasing faster than the maximum scale rate")
	}
}

func (m *memory) within(window time.Duration, now time.Time) (proposals []int32) {
	for _, p := range m.proposals {
		if now.Sub(p.at) < window {
			proposals = append(proposals, p.replicas)
		}
	}
	return proposals
}

// rateLimit returns how far the rules let the size go now, upwards (+1) or downwards (-1).
func (m *memory) rateLimit(rules autoscalingv2.HPAScalingRules, direction float64, current int32, now time.Time) int32 {
	var distances []float64
	for _, p := range rules.Policies {
		base := float64(current)
		for _, change := range m.changes {
			if now.Sub(change.at) < seconds(p.PeriodSeconds) {
				base -= float64(change.replicas)
			}
		}
		limit := base + direction*float64(p.Value)
		if p.Type == autoscalingv2.PercentScalingPolicy {
			limit = direction * math.Ceil(direction*base*(1+direction*float64(p.Value)/100)) // rounded in the direction of travel
		}
		distances = append(distances, max(direction*(limit-float64(current)), 0))
	}
	switch ptr.Deref(rules.SelectPolicy, autoscalingv2.MaxChangePolicySelect) {
	case autoscalingv2.DisabledPolicySelect:
		return current
	case autoscalingv2.MinChangePolicySelect:
		return ceil(float64(current) + direction*slices.Min(distances))
	}
	return ceil(float64(current) + direction*slices.Max(distances))
}

func withDefaults(given *autoscalingv2.HPAScalingRules, window time.Duration, policies ...autoscalingv2.HPAScalingPolicy) autoscalingv2.HPAScalingRules {
	rules := ptr.Deref(given, autoscalingv2.HPAScalingRules{})
	if rules.StabilizationWindowSeconds == nil {
		rules.StabilizationWindowSeconds = new(int32(window / time.Second))
	}
	if len(rules.Policies) == 0 {
		rules.Policies = policies
	}
	return rules
}

func policy(kind autoscalingv2.HPAScalingPolicyType, value int32) autoscalingv2.HPAScalingPolicy {
	return autoscalingv2.HPAScalingPolicy{Type: kind, Value: value, PeriodSeconds: 15}
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }
