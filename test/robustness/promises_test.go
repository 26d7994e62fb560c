package robustness

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// A version is one state of one object. No two writes have the same value.
type version struct {
	Key, Value string
	Revision   int64
}

// An operation is one request about a register.
type operation struct {
	Client int
	Key    string
	// Put is the value to write, unless this is a read. With Expect, it may replace only that value.
	Put, Expect string
	// Result is what the reply showed. It is zero if a write's fate is unknown.
	Result    version
	Call, End time.Duration
}

// A stretch is what one watcher saw from one revision on, over any number of connections.
type stretch struct {
	From   int64
	Events []version
}

type record struct {
	Operations []operation
	Stretches  []stretch
	// Created holds the objects whose creation was acknowledged, and Final those that exist in the end.
	Created, Final []version
}

// known returns every version that anyone saw, by revision.
func (r record) known() []version {
	all := slices.Concat(r.Created, r.Final)
	for _, op := range r.Operations {
		all = append(all, op.Result)
	}
	for _, s := range r.Stretches {
		all = append(all, s.Events...)
	}
	slices.SortFunc(all, func(a, b version) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Value, b.Value))
	})
	return slices.DeleteFunc(slices.Compact(all), func(v version) bool { return v.Revision == 0 })
}

func readsAndWritesAreLinearizable(r record) error {
	seen := map[string]bool{}
	for _, v := range r.known() {
		seen[v.Value] = true
	}
	byKey := map[string][]porcupine.Operation{}
	for _, op := range r.Operations {
		if op.Result.Revision == 0 {
			if !seen[op.Put] {
				continue // if it happened at all, it made no difference to anyone
			}
			op.End = math.MaxInt64
		}
		byKey[op.Key] = append(byKey[op.Key], porcupine.Operation{ClientId: op.Client, Input: op, Call: int64(op.Call), Return: int64(op.End)})
	}
	register := porcupine.Model{
		Init: func() any { return "" },
		Step: func(state, input, _ any) (bool, any) {
			if op := input.(operation); op.Put != "" {
				return op.Expect == "" || op.Expect == state, op.Put
			}
			return input.(operation).Result.Value == state, state
		},
	}
	for key, operations := range byKey {
		if result := porcupine.CheckOperationsTimeout(register, operations, 5*time.Minute); result != porcupine.Ok {
			return fmt.Errorf("reads and writes of %s are not linearizable: %s", key, result)
		}
	}
	return nil
}

func ackedWritesSurvive(r record) error {
	final := map[string]version{}
	for _, v := range r.Final {
		final[v.Key] = v
	}
	for _, v := range r.known() {
		if last := final[v.Key]; last.Revision < v.Revision || last.Revision == v.Revision && last != v {
			return fmt.Errorf("the write %v is lost: in the end there is %v", v, last)
		}
	}
	return nil
}

func watchesHaveNoGapNorRepeat(r record) error {
	known := r.known()
	for _, s := range r.Stretches {
		next, _ := slices.BinarySearchFunc(known, s.From+1, func(v version, revision int64) int { return cmp.Compare(v.Revision, revision) })
		for i, event := range s.Events {
			if next+i >= len(known) || known[next+i] != event {
				return fmt.Errorf("the watch from revision %d shows %v out of turn, as event %d", s.From, event, i)
			}
		}
	}
	return nil
}

func TestPromisesCanBeBroken(t *testing.T) {
	a, b, c := version{"k", "a", 1}, version{"k", "b", 2}, version{"k", "c", 3}
	put := func(v version, expect string, at time.Duration) operation {
		return operation{Key: v.Key, Put: v.Value, Expect: expect, Result: v, Call: at, End: at + 1}
	}
	watched := func(events ...version) record {
		return record{Created: []version{a, b, c}, Stretches: []stretch{{Events: events}}}
	}
	for name, err := range map[string]error{
		"a stale read":      readsAndWritesAreLinearizable(record{Operations: []operation{put(a, "", 0), put(b, "", 2), {Key: "k", Result: a, Call: 4, End: 5}}}),
		"two swaps of one":  readsAndWritesAreLinearizable(record{Operations: []operation{put(a, "", 0), put(b, "a", 2), put(c, "a", 2)}}),
		"a lost creation":   ackedWritesSurvive(record{Created: []version{a}}),
		"a lost update":     ackedWritesSurvive(record{Operations: []operation{put(b, "", 0)}, Final: []version{a}}),
		"a gap":             watchesHaveNoGapNorRepeat(watched(a, c)),
		"a repeat":          watchesHaveNoGapNorRepeat(watched(a, b, b, c)),
		"a change of order": watchesHaveNoGapNorRepeat(watched(b, a, c)),
	} {
		if err == nil {
			t.Errorf("a history with %s passes", name)
		}
	}
}
