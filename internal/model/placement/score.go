package placement

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const maxScore = 100

// A scorer gives each node 0 to maxScore, or reports false if it does not apply.
type scorer struct {
	name   string
	weight int64
	score  func(q *query, nodes []*Node, scores []int64) bool
}

var scorers = []scorer{
	{"TaintToleration", 3, (*query).scoreTaints},
	{"NodeAffinity", 2, (*query).scoreNodeAffinity},
	{"PodTopologySpread", 2, (*query).scoreSpread},
	{"InterPodAffinity", 2, (*query).scoreAffinity},
	{"NodeResourcesFit", 1, (*query).scoreAllocation},
	{"NodeResourcesBalancedAllocation", 1, (*query).scoreBalance},
	{"ImageLocality", 1, (*query).scoreImages},
}

// score returns each node's weighted sum, in a buffer that the next call overwrites. observe, unless
// it is nil, sees each scorer's part.
func (q *query) score(nodes []*Node, observe func(s *scorer, scores []int64)) []int64 {
	q.raw = slices.Grow(q.raw[:0], len(nodes))[:len(nodes)]
	q.totals = slices.Grow(q.totals[:0], len(nodes))[:len(nodes)]
	scores, totals := q.raw, q.totals
	clear(totals)
	for k := range scorers {
		s := &scorers[k]
		applies := s.score(q, nodes, scores)
		if !applies {
			continue
		}
		for i, score := range scores {
			totals[i] += s.weight * score
		}
		if observe != nil {
			observe(s, scores)
		}
	}
	return totals
}

// scale stretches scores so that the highest is maxScore.
func scale(scores []int64) {
	if highest := slices.Max(scores); highest > 0 {
		for i := range scores {
			scores[i] = maxScore * scores[i] / highest
		}
	}
}

func (q *query) scoreTaints(nodes []*Node, scores []int64) bool {
	for i, n := range nodes {
		scores[i] = int64(q.fit(n).untoleratedPreferences)
	}
	scale(scores)
	for i := range scores {
		scores[i] = maxScore - scores[i]
	}
	return true
}

func (q *query) scoreNodeAffinity(nodes []*Node, scores []int64) bool {
	if q.nodeAffinity() == nil {
		return false
	}
	for i, n := range nodes {
		scores[i] = int64(q.fit(n).preference)
	}
	scale(scores)
	return true
}

func (q *query) scoreAllocation(nodes []*Node, scores []int64) bool {
	part := func(requested, allocatable int64) int64 {
		requested = min(requested, allocatable)
		if !q.options.Pack {
			requested = allocatable - requested
		}
		return maxScore * requested / max(allocatable, 1)
	}
	for i, n := range nodes {
		scores[i] = part(n.scoredCPU+q.pod.scoredCPU, n.Allocatable.MilliCPU) + part(n.scoredMemory+q.pod.scoredMemory, n.Allocatable.Memory)
		if n.Allocatable.MilliCPU > 0 && n.Allocatable.Memory > 0 {
			scores[i] /= 2
		}
	}
	return true
}

func (q *query) scoreBalance(nodes []*Node, scores []int64) bool {
	wants := &q.pod.Requests
	if q.options.Pack || wants.MilliCPU == 0 && wants.Memory == 0 {
		return false
	}
	for i, n := range nodes {
		scores[i] = maxScore
		if has := &n.Allocatable; has.MilliCPU > 0 && has.Memory > 0 {
			cpu := min(float64(n.Requested.MilliCPU+wants.MilliCPU)/float64(has.MilliCPU), 1)
			memory := min(float64(n.Requested.Memory+wants.Memory)/float64(has.Memory), 1)
			scores[i] = int64((1 - math.Abs((cpu-memory)/2)) * maxScore)
		}
	}
	return true
}

// scoreImages applies only where a client has listed images on nodes: our kubelet lists none.
func (q *query) scoreImages(nodes []*Node, scores []int64) bool {
	if len(q.layout.images) == 0 {
		return false
	}
	containers := slices.Concat(q.pod.Spec.InitContainers, q.pod.Spec.Containers)
	clear(scores)
	for _, c := range containers {
		name := c.Image
		if strings.LastIndexByte(name, ':') <= strings.LastIndexByte(name, '/') {
			name += ":latest"
		}
		for i, n := range nodes {
			if slices.ContainsFunc(n.Object.Status.Images, func(image corev1.ContainerImage) bool { return slices.Contains(image.Names, name) }) {
				scores[i] += q.layout.images[name]
			}
		}
	}
	low, high := int64(23<<20), int64(1000<<20)*int64(len(containers))
	for i, size := range scores {
		scores[i] = maxScore * (min(max(size, low), high) - low) / (high - low)
	}
	return true
}
