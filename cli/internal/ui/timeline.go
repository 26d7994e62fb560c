package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
)

// timeline is the history that the slider moves over, and where in it the page is.
type timeline struct {
	// From is when it begins, and Full says that older writes were dropped for want of room.
	From   time.Time `json:"from"`
	Full   bool      `json:"full"`
	Writes int       `json:"writes"`
	Marks  []mark    `json:"marks"`
	// Shown is set in the past.
	Shown *moment `json:"shown,omitempty"`
}

// A moment is the write after which the cluster is shown.
type moment struct {
	// Number counts from 1. At 0 it is the cluster before the first.
	Number int        `json:"number"`
	Time   time.Time  `json:"time"`
	Object *mirror.ID `json:"object,omitempty"`
	Text   string     `json:"text"`
	// Expired says that an earlier one was asked for, which the journal no longer holds.
	Expired bool `json:"expired"`
}

func timelineOf(q question, now time.Time) timeline {
	history := q.world.History
	t := timeline{From: beginningOf(history, now), Full: history.Full, Writes: len(history.Writes)}
	t.Marks = marksOf(history.Writes, t.From, now)
	if q.past {
		t.Shown = momentOf(q, now)
	}
	return t
}

func beginningOf(history *mirror.History, now time.Time) time.Time {
	if len(history.Writes) == 0 {
		return now
	}
	return history.Writes[0].Time
}

func momentOf(q question, now time.Time) *moment {
	history := q.world.History
	before := history.Until(q.world.Revision)
	m := &moment{Number: len(before), Time: beginningOf(history, now), Expired: q.at < history.Floor}
	if len(before) > 0 {
		last := before[len(before)-1]
		m.Time, m.Object, m.Text = last.Time, &last.Object().ID, tell(q.world, last)
	}
	return m
}

// tell ends a sentence that begins with the write's object.
func tell(world *mirror.World, w *mirror.Write) string {
	if sort, text := decision(w); sort != "" {
		return text
	}
	by := byWhom(w)
	switch {
	case w.Old == nil:
		return "was created" + by
	case w.New == nil:
		return "was removed" + by
	}
	if from, to := world.Status(w.Old).State, world.Status(w.New).State; from != to && from != "" && to != "" {
		return fmt.Sprintf("went from %s to %s", from, to)
	}
	return "was changed" + by
}

// seek returns the revision to show, or 0 for the present. It takes time, in milliseconds since 1970, or
// else by: a step from the revision at.
func seek(q question) (int64, error) {
	history := q.world.History
	if text := q.FormValue("time"); text != "" {
		milliseconds, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return 0, refuse("%q is no time.", text)
		}
		return max(history.RevisionAt(time.UnixMilli(milliseconds+1).Add(-1)), 1), nil
	}
	marked := func(w *mirror.Write) bool {
		sort, _ := decision(w)
		return sort != ""
	}
	before, after := history.Until(q.world.Revision-1), history.After(q.world.Revision)
	switch q.FormValue("by") {
	case "start":
		before = nil
	case "last-write":
		before = history.Until(q.world.Revision)
		if q.past && len(before) > 0 {
			before = history.Until(before[len(before)-1].Revision - 1)
		}
	case "last-mark":
		if !q.past {
			before = history.Writes
		}
		for len(before) > 0 && !marked(before[len(before)-1]) {
			before = before[:len(before)-1]
		}
	case "next-write":
		return revisionOf(after, 0), nil
	case "next-mark":
		return revisionOf(after, slices.IndexFunc(after, marked)), nil
	case "next-scene":
		return nextScene(q.world, after), nil
	default:
		return 0, refuse("There is no step %q.", q.FormValue("by"))
	}
	return cmp.Or(revisionOf(before, len(before)-1), history.Floor, 1), nil
}

func revisionOf(writes []*mirror.Write, at int) int64 {
	if at < 0 || at >= len(writes) {
		return 0
	}
	return writes[at].Revision
}

// nextScene passes over the time in which no node or pod looked any different, and takes in a second from there.
func nextScene(world *mirror.World, after []*mirror.Write) int64 {
	at := slices.IndexFunc(after, func(w *mirror.Write) bool {
		kind := w.Object().Kind
		return (kind == mirror.Pod || kind == mirror.Node) && (w.Old == nil || w.New == nil || world.Status(w.Old) != world.Status(w.New))
	})
	if at < 0 {
		return 0
	}
	return world.History.RevisionAt(after[at].Time.Add(time.Second))
}
