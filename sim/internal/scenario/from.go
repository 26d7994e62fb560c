package scenario

import (
	"cmp"
	"slices"

	"github.com/miniplane/miniplane/sim/internal/dump"
)

// StartFrom has the scenario start as a dump. Manifests become its first step.
func (s *Scenario) StartFrom(d *dump.Dump) error {
	s.Spec.Dump = d
	if d.Manifests == nil {
		if s.Spec.Nodes != nil {
			return s.at.in("nodes").errorf("a dump has its own nodes: resize one of its groups in a step, and leave out nodes")
		}
		return nil
	}
	if d.HasNodes {
		s.Spec.Nodes = cmp.Or(s.Spec.Nodes, new(0))
	}
	s.Spec.Steps = slices.Insert(s.Spec.Steps, 0, Step{Objects: d.Manifests, Where: s.From()})
	return nil
}

// From returns the path of what the scenario starts from, or "".
func (s *Scenario) From() string {
	if s.Spec.From == "" {
		return ""
	}
	return s.at.beside(s.Spec.From)
}
