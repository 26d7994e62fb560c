package ui

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
)

type relations struct {
	Owners list[row]    `json:"owners"`
	Owns   list[member] `json:"owns"`
	Uses   list[row]    `json:"uses"`
	UsedBy list[row]    `json:"usedBy"`
}

// member is an object in a family tree.
type member struct {
	row
	Depth int `json:"depth"`

	// worst is the health of the least well of it and its dependents.
	worst mirror.Health
	order int
}

func related(q question) (relations, error) {
	o, err := q.object()
	if err != nil {
		return relations{}, err
	}
	var owners, uses, usedBy []row
	for _, owner := range o.Owners {
		owners = append(owners, rowFor(q.world, q.world.OwnerID(o, owner)))
	}
	for _, id := range o.Uses {
		uses = append(uses, rowFor(q.world, id))
	}
	for other := range q.world.All() {
		if o.Needs(other) && !slices.Contains(o.Uses, other.ID) {
			uses = append(uses, rowOf(q.world, other))
		}
		// A workload is also led to what selects its pods, even while it has none.
		if other.Needs(o) || o.PodLabels != nil && other.Namespace == o.Namespace && other.Selects(o.PodLabels) {
			usedBy = append(usedBy, rowOf(q.world, other))
		}
	}
	return relations{cut(owners, q.limit), prune(family(q.world, o), q.limit), worstFirst(uses, q.limit), worstFirst(usedBy, q.limit)}, nil
}

// family returns all that an object owns, each owner before its dependents, and of those the unwell first.
func family(world *mirror.World, root *mirror.Object) []member {
	dependents := map[types.UID][]*mirror.Object{}
	for o := range world.All() {
		if root.Namespace == "" || o.Namespace == root.Namespace {
			for _, owner := range o.Owners {
				dependents[owner.UID] = append(dependents[owner.UID], o)
			}
		}
	}
	seen := map[*mirror.Object]bool{root: true} // owners may form a cycle
	var below func(owner *mirror.Object, depth int) []member
	below = func(owner *mirror.Object, depth int) []member {
		var branches [][]member
		for _, o := range dependents[owner.UID] {
			if seen[o] {
				continue
			}
			seen[o] = true
			m, rest := member{row: rowOf(world, o), Depth: depth}, below(o, depth+1)
			m.worst = m.Health
			if len(rest) > 0 {
				m.worst = max(m.worst, rest[0].worst)
			}
			branches = append(branches, append([]member{m}, rest...))
		}
		slices.SortStableFunc(branches, func(a, b []member) int { return cmp.Compare(b[0].worst, a[0].worst) })
		return slices.Concat(branches...)
	}
	return below(root, 0)
}

// prune keeps the unwell members and their owners, then those nearest the root, in the order of the tree.
func prune(tree []member, limit int) list[member] {
	for i := range tree {
		tree[i].order = i
	}
	slices.SortStableFunc(tree, func(a, b member) int { return cmp.Or(cmp.Compare(b.worst, a.worst), cmp.Compare(a.Depth, b.Depth)) })
	kept := cut(tree, limit)
	slices.SortFunc(kept.Items, func(a, b member) int { return cmp.Compare(a.order, b.order) })
	return kept
}
