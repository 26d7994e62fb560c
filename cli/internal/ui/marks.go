package ui

import (
	"cmp"
	"fmt"
	"time"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A mark on the timeline is a fault, its end, or a scaling decision.
type mark struct {
	Revision int64     `json:"revision"`
	Time     time.Time `json:"time"`
	Sort     markSort  `json:"sort"`
	Text     string    `json:"text"`
	// More counts those of its sort that follow too closely to be drawn apart.
	More int `json:"more"`
}

type markSort string

const (
	faultMark    markSort = "fault"
	recoveryMark markSort = "recovery"
	scalingMark  markSort = "scaling"
)

func marksOf(writes []*mirror.Write, from, to time.Time) []mark {
	const places = 200
	marks, latest := []mark{}, map[markSort]int{}
	for _, w := range writes {
		sort, text := decision(w)
		if sort == "" {
			continue
		}
		if at, ok := latest[sort]; ok && w.Time.Sub(marks[at].Time) <= to.Sub(from)/places {
			marks[at].More++
			continue
		}
		latest[sort] = len(marks)
		marks = append(marks, mark{Revision: w.Revision, Time: w.Time, Sort: sort, Text: w.Object().String() + " " + text})
	}
	return marks
}

// decision says whether a write is to be marked, and ends a sentence that begins with its object.
func decision(w *mirror.Write) (markSort, string) {
	old, o, by := w.Old, w.New, byWhom(w)
	switch kind := w.Object().Kind; {
	case kind == mirror.APIFault && old == nil:
		return faultMark, "began"
	case kind == mirror.APIFault && o == nil:
		return recoveryMark, "ended"
	case old == nil || o == nil:
	case o.Fault != old.Fault && o.Fault != "":
		return faultMark, "was given the fault " + string(o.Fault)
	case o.Fault != old.Fault:
		return recoveryMark, "was recovered from " + string(old.Fault)
	case o.NotReady && !old.NotReady:
		return faultMark, "became NotReady"
	case kind == mirror.Pod && w.Subresource == "resize":
		return scalingMark, "was resized" + by
	case kind == mirror.Pod && o.Deleted && !old.Deleted && w.Writer == "vpa-updater":
		return scalingMark, "was evicted, to be resized," + by
	case o.Replicas != nil && old.Replicas != nil && *o.Replicas != *old.Replicas && !followsOwner(o):
		return scalingMark, fmt.Sprintf("was scaled from %d to %d%s", *old.Replicas, *o.Replicas, by)
	}
	return "", ""
}

func byWhom(w *mirror.Write) string { return " by " + cmp.Or(w.Writer, "an unknown writer") }

// followsOwner holds for a Deployment's ReplicaSet, whose size is no decision of its own.
func followsOwner(o *mirror.Object) bool {
	return o.Kind == mirror.ReplicaSet && len(o.Owners) > 0 && o.Owners[0].Kind == kube.Deployments.Name
}
