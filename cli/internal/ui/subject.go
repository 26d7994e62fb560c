package ui

import (
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/model/behaviour"
)

// subject is the heading of the chosen object: how it is, and what can be seen of it and done to it.
type subject struct {
	mirror.Status
	// UID is empty if there is no such object.
	UID   types.UID `json:"uid"`
	Views []string  `json:"views"`
	// Replicas is set if it can be scaled, and Faults, the usual one first, if it can fail.
	Replicas *int32                  `json:"replicas,omitempty"`
	Faults   []miniplanev1.NodeFault `json:"faults,omitempty"`
}

func subjectOf(q question) (subject, error) {
	if !q.kind.Journaled {
		return subject{Views: []string{"yaml"}}, nil
	}
	view := subject{Status: rowFor(q.world, q.id).Status, Views: []string{"flow", "why", "related"}}
	offer := func(name string, fits bool) {
		if fits {
			view.Views = append(view.Views, name)
		}
	}
	offer("connections", q.id.Kind == mirror.Pod || q.id.Kind == mirror.Service)
	offer("chart", q.kind.Scalable || q.id.Kind == mirror.Autoscaler || q.id.Kind == mirror.Load)
	offer("events", true)
	offer("logs", q.id.Kind == mirror.Pod)
	offer("yaml", true)
	o := q.world.Get(q.id)
	if o == nil {
		if q.past && q.world.Sees(q.id) {
			view.State = "did not exist then"
		}
		return view, nil
	}
	view.UID = o.UID
	if q.kind.Scalable {
		view.Replicas = o.Replicas
	}
	if o.Kind == mirror.Node {
		view.Faults = behaviour.Faults()
	}
	return view, nil
}
