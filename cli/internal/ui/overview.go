package ui

import (
	"cmp"
	"context"
	"time"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

type overview struct {
	// Problem says why the rest may be out of date.
	Problem  string    `json:"problem,omitempty"`
	Now      time.Time `json:"now"`
	Nodes    tally     `json:"nodes"`
	Pods     tally     `json:"pods"`
	Topology topology  `json:"topology"`
	Timeline timeline  `json:"timeline"`
}

type tally struct {
	Total   int `json:"total"`
	Failing int `json:"failing"`
	// Seen is "all", "some" or "none", by the user's rights.
	Seen string `json:"seen"`
}

func tallyOf(world *mirror.World, kind string) tally {
	t := tally{Seen: "none"}
	if world.Kinds[kind].Everywhere {
		t.Seen = "all"
	} else if world.Kinds[kind].Open() {
		t.Seen = "some"
	}
	for o := range world.Of(kind, "") {
		t.Total++
		if world.Status(o).Health == mirror.Unwell {
			t.Failing++
		}
	}
	return t
}

// now returns the cluster's time or, with an error, the last that is known.
func (s *server) now(q question) (time.Time, error) {
	ctx, cancel := context.WithTimeout(q.Context(), 5*time.Second)
	defer cancel()
	clock, err := kube.JSON[controlapi.Clock](ctx, s.client, kube.Request{Path: controlapi.PathClock})
	if err == nil {
		s.clock.Store(&clock.Now)
	}
	return s.timeAt(q.world.History, q.world.History.Revision, true), err
}

// timeAt returns that of the last write up to a revision or, for the present, what the cluster has told since.
func (s *server) timeAt(history *mirror.History, revision int64, present bool) (t time.Time) {
	if writes := history.Until(revision); len(writes) > 0 {
		t = writes[len(writes)-1].Time
	}
	if told := s.clock.Load(); present && told != nil && told.After(t) {
		return *told
	}
	return t
}

func (s *server) overview(q question) (overview, error) {
	now, err := s.now(q)
	o := overview{
		Now: now, Nodes: tallyOf(q.world, mirror.Node), Pods: tallyOf(q.world, mirror.Pod),
		Topology: arrange(q.world), Timeline: timelineOf(q, now),
	}
	if err := cmp.Or(err, q.stale); err != nil {
		_, o.Problem = explain(err)
	}
	return o, nil
}
