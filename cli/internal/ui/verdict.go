package ui

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/model/netpath"
)

// A reason is why connections pass or stop: words, and the objects that end the sentence.
type reason struct {
	Text    string      `json:"text"`
	Objects []mirror.ID `json:"objects"`
}

// A verdict is how one pod's connections fare.
type verdict struct {
	passing, stopped int
	// allowed and stops are each without repeats.
	allowed, stops []reason
}

// stopsAt notes each fault and policy that drops a connection, and reports whether any does.
func (v *verdict) stopsAt(o netpath.Outcome, prefix string) bool {
	before := v.stopped
	if o.CutOff != nil {
		v.stop(prefix+"a fault cuts off", mirror.ID{Kind: mirror.Node, Name: o.CutOff.Name})
	}
	if !o.Egress.Allowed() {
		v.stop(prefix+"egress is stopped by", idsOf(o.Egress.Isolating...)...)
	}
	if !o.Ingress.Allowed() {
		v.stop(prefix+"ingress is stopped by", idsOf(o.Ingress.Isolating...)...)
	}
	return v.stopped > before
}

func (v *verdict) stop(text string, objects ...mirror.ID) {
	v.stopped, v.stops = v.stopped+1, with(v.stops, reason{text, objects})
}

// with adds a reason, or its objects to one that has the same words.
func with(reasons []reason, r reason) []reason {
	at := slices.IndexFunc(reasons, func(other reason) bool { return other.Text == r.Text })
	if at < 0 {
		return append(reasons, r)
	}
	for _, id := range r.Objects {
		if !slices.Contains(reasons[at].Objects, id) {
			reasons[at].Objects = append(reasons[at].Objects, id)
		}
	}
	return reasons
}

func idsOf(policies ...*networkingv1.NetworkPolicy) (ids []mirror.ID) {
	for _, policy := range policies {
		ids = append(ids, mirror.ID{Kind: mirror.NetworkPolicy, Namespace: policy.Namespace, Name: policy.Name})
	}
	return ids
}
