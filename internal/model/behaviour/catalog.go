package behaviour

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

// Catalog finds the few profiles that may match a pod. A dump brings one for each workload.
type Catalog struct {
	// byLabel has those whose selector requires some labels, each under one of them, and general the others.
	byLabel map[label][]*miniplanev1.PodProfile
	general []*miniplanev1.PodProfile
}

type label struct{ key, value string }

// NewCatalog returns one of some profiles.
func NewCatalog(profiles []*miniplanev1.PodProfile) *Catalog {
	c := &Catalog{byLabel: map[label][]*miniplanev1.PodProfile{}}
	for _, profile := range profiles {
		selector := profile.Spec.Match.Selector
		if selector == nil || len(selector.MatchLabels) == 0 {
			c.general = append(c.general, profile)
			continue
		}
		// Many workloads share some of their labels, so the one that has been used least is taken.
		var rarest label
		for i, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
			if l := (label{key, selector.MatchLabels[key]}); i == 0 || len(c.byLabel[l]) < len(c.byLabel[rarest]) {
				rarest = l
			}
		}
		c.byLabel[rarest] = append(c.byLabel[rarest], profile)
	}
	return c
}

// For returns the profiles to give to Resolve or Matching for a pod, which the caller must not change.
func (c *Catalog) For(pod *corev1.Pod) []*miniplanev1.PodProfile {
	profiles := slices.Clip(c.general)
	for key, value := range pod.Labels {
		profiles = append(profiles, c.byLabel[label{key, value}]...)
	}
	return profiles
}
