package ui

import (
	"cmp"
	"slices"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
)

// A row is an object in a list.
type row struct {
	mirror.ID
	mirror.Status
}

func rowOf(world *mirror.World, o *mirror.Object) row { return row{o.ID, world.Status(o)} }

// rowFor is rowOf for an object that something names, and that may be missing.
func rowFor(world *mirror.World, id mirror.ID) row {
	if o := world.Get(id); o != nil {
		return rowOf(world, o)
	}
	if world.Kinds[id.Kind] == nil {
		return row{id, mirror.Status{State: "its kind is not installed"}}
	} else if world.Sees(id) {
		return row{id, mirror.Status{State: "does not exist", Health: mirror.Busy}}
	}
	return row{id, mirror.Status{State: "hidden from you"}}
}

// A list is the first of some items, and says how many there are: the page cuts nothing without saying so.
type list[T any] struct {
	Items []T `json:"items"`
	Total int `json:"total"`
}

func cut[T any](items []T, limit int) list[T] {
	return list[T]{append([]T{}, items[:min(len(items), limit)]...), len(items)}
}

// worstFirst cuts rows so that the unwell come first, and otherwise keeps their order.
func worstFirst(rows []row, limit int) list[row] {
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.Health, a.Health) })
	return cut(rows, limit)
}
