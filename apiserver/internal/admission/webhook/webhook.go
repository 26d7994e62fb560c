// Package webhook calls mutating and validating admission webhooks.
//
// A Ready simulated pod behind a webhook's Service allows everything, with a warning, so that an
// operator's manifest does not block the cluster. Match conditions can't use the authorizer.
package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
)

// Webhooks are the steps of the two admission plugins.
type Webhooks struct {
	caller               *backend.Caller
	catalog              *rest.Catalog
	mutating, validating func() []*hook
}

// New returns the steps, which follow the stored configurations.
func New(caller *backend.Caller, catalog *rest.Catalog) *Webhooks {
	return &Webhooks{
		caller: caller, catalog: catalog,
		mutating: registry.Derive(caller.Registry, kinds.MutatingWebhookConfigurations, func(all []*registrationv1.MutatingWebhookConfiguration) (hooks []*hook) {
			for _, config := range all {
				for _, declared := range config.Webhooks {
					h := newHook(validate.Common(declared))
					h.id = config.Name + "/" + declared.Name
					h.mutates, h.reinvoke = true, ptr.Deref(declared.ReinvocationPolicy, "") == registrationv1.IfNeededReinvocationPolicy
					hooks = append(hooks, h)
				}
			}
			return hooks
		}),
		validating: registry.Derive(caller.Registry, kinds.ValidatingWebhookConfigurations, func(all []*registrationv1.ValidatingWebhookConfiguration) (hooks []*hook) {
			for _, config := range all {
				for i := range config.Webhooks {
					hooks = append(hooks, newHook(&config.Webhooks[i]))
				}
			}
			return hooks
		}),
	}
}

// Mutate calls the mutating webhooks in order, and asks for reinvocation if one changes the object.
// In that second round it calls only those that asked to see what was changed after them.
func (w *Webhooks) Mutate(ctx context.Context, a *registry.Admission) error {
	for _, h := range w.mutating() {
		if a.Reinvocation.Begun && !a.ChangedSince(h.id) {
			continue
		}
		outcome, err := w.run(ctx, h, a)
		if err != nil {
			return err
		}
		if outcome == changed {
			a.Reinvocation.Wanted = true
		}
		if outcome != notMatched && h.reinvoke && !a.Reinvocation.Begun {
			a.Remember(h.id)
		}
	}
	return nil
}

// Validate calls the validating webhooks all at once, and returns the refusal of the first in order.
func (w *Webhooks) Validate(ctx context.Context, a *registry.Admission) error {
	var refusals []*error
	var calls sync.WaitGroup
	for _, h := range w.validating() {
		if w.subject(h, a) == nil {
			continue
		}
		refusal := new(error)
		refusals = append(refusals, refusal)
		own := *a
		if a.Object != nil {
			own.Object = a.Object.DeepCopyObject().(resource.Object) // encoding a Quantity writes to it
		}
		calls.Go(func() { _, *refusal = w.run(ctx, h, &own) })
	}
	calls.Wait()
	var first error
	for _, refusal := range refusals {
		first = cmp.Or(first, *refusal)
	}
	return first
}

// outcome is what became of a write that a webhook has not refused.
type outcome int

const (
	notMatched outcome = iota
	unchanged
	changed
)

// run calls a webhook if it matches, and applies its failure policy.
func (w *Webhooks) run(ctx context.Context, h *hook, a *registry.Admission) (outcome, error) {
	as := w.subject(h, a)
	if as == nil {
		return notMatched, nil
	}
	result, err := w.call(ctx, h, a, as)
	var denied denial
	switch {
	case err == nil:
		return result, nil
	case errors.As(err, &denied):
		return result, denied.StatusError
	case errors.Is(err, backend.ErrSimulated):
		a.Caller.Warn(fmt.Sprintf("admission webhook %q was skipped: %v", h.Name, err))
		return result, nil
	case ptr.Deref(h.FailurePolicy, "") == registrationv1.Ignore:
		return result, nil
	}
	return result, apierrors.NewInternalError(fmt.Errorf("failed calling webhook %q: %w", h.Name, err))
}
