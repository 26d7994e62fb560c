// Package webhook calls mutating and validating admission webhooks.
//
// A Ready simulated pod behind a webhook's Service allows everything, with a warning, so that an
// operator's manifest does not block the cluster.
package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// Webhooks are the steps of the two admission plugins.
type Webhooks struct {
	cluster              *match.Cluster
	caller               *backend.Caller
	mutating, validating func() []*hook
}

// New returns the steps, which follow the stored configurations.
func New(cluster *match.Cluster, caller *backend.Caller) *Webhooks {
	return &Webhooks{
		cluster: cluster, caller: caller,
		mutating:   registry.Derive(cluster.Registry, kinds.MutatingWebhookConfigurations, mutatingHooks),
		validating: registry.Derive(cluster.Registry, kinds.ValidatingWebhookConfigurations, validatingHooks),
	}
}

// Exempt reports whether a write passes no webhook: a broken one must never stand in the way of its
// own removal.
func Exempt(a *registry.Admission) bool { return a.Resource.Group == registrationv1.GroupName }

// Mutate calls the mutating webhooks in order, and asks for reinvocation if one changes the object.
// In that second round it calls only those that asked to see what was changed after them.
func (w *Webhooks) Mutate(ctx context.Context, a *registry.Admission) error {
	for _, h := range w.mutating() {
		if a.Reinvocation.Begun && !a.ChangedSince(h.id) {
			continue
		}
		c, err := w.prepare(ctx, h, a)
		if err != nil {
			return err
		} else if c == nil {
			continue
		}
		patch, err := w.ask(ctx, c)
		if err != nil {
			return err
		}
		changed, err := c.apply(patch)
		if err != nil {
			return err
		}
		a.Reinvocation.Wanted = a.Reinvocation.Wanted || changed
		if h.reinvoke && !a.Reinvocation.Begun {
			a.Remember(h.id)
		}
	}
	return nil
}

// Validate calls the validating webhooks all at once, and returns the refusal of the first in order.
func (w *Webhooks) Validate(ctx context.Context, a *registry.Admission) error {
	var calls []*call
	for _, h := range w.validating() {
		c, err := w.prepare(ctx, h, a)
		if err != nil {
			return err
		} else if c != nil {
			calls = append(calls, c)
		}
	}
	refusals := make([]error, len(calls))
	var running sync.WaitGroup
	for i, c := range calls {
		running.Go(func() { _, refusals[i] = w.ask(ctx, c) })
	}
	running.Wait()
	return cmp.Or(refusals...)
}

// prepare returns the call to make to a webhook, or nil if it does not select the write.
func (w *Webhooks) prepare(ctx context.Context, h *hook, a *registry.Admission) (*call, error) {
	if len(h.Rules) == 0 || Exempt(a) || !h.criteria.MayConcern(a) {
		return nil, nil
	}
	request := w.cluster.Request(ctx, a)
	as, err := request.Match(h.criteria)
	if as == nil {
		return nil, err
	}
	if len(h.MatchConditions) > 0 {
		values, err := request.Values(as)
		if err != nil {
			return nil, w.unconvertible(h, a, err)
		}
		if result := h.conditions().Match(ctx, values, nil, w.cluster); result.Error != nil {
			return nil, apierrors.NewForbidden(a.Resource.GroupResource(), request.GetName(), result.Error)
		} else if !result.Matches {
			return nil, nil
		}
	}
	c, err := newCall(h, request, as)
	if err != nil {
		return nil, w.unconvertible(h, a, err)
	}
	return c, nil
}

// unconvertible is the error for an object that can't be put in a webhook's version. A simulated pod
// needs to be shown nothing.
func (w *Webhooks) unconvertible(h *hook, a *registry.Admission, cause error) error {
	if _, absent := w.caller.Locate(h.target()); errors.Is(absent, backend.ErrSimulated) {
		warnOfSkip(h, a, absent)
		return nil
	}
	return apierrors.NewInternalError(cause)
}

func warnOfSkip(h *hook, a *registry.Admission, why error) {
	a.Caller.Warn(fmt.Sprintf("admission webhook %q was skipped: %v", h.Name, why))
}
