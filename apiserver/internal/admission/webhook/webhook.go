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

// Webhooks are the two admission steps.
type Webhooks struct {
	caller               *backend.Caller
	catalog              *rest.Catalog
	builtIn              []registry.Admit
	mutating, validating func() []*hook
}

// New returns the steps. The built-in mutating steps run again once a webhook has changed an object.
func New(caller *backend.Caller, catalog *rest.Catalog, builtIn []registry.Admit) *Webhooks {
	return &Webhooks{
		caller: caller, catalog: catalog, builtIn: builtIn,
		mutating: registry.Derive(caller.Registry, kinds.MutatingWebhookConfigurations, func(all []*registrationv1.MutatingWebhookConfiguration) (hooks []*hook) {
			for _, config := range all {
				for _, declared := range config.Webhooks {
					h := newHook(validate.Common(declared))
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

// Mutate calls the mutating webhooks in order, and once more those that asked to see later changes.
func (w *Webhooks) Mutate(ctx context.Context, a *registry.Admission) error {
	hooks := w.mutating()
	if len(hooks) == 0 {
		return nil
	}
	lastChange := -1
	for i, h := range hooks {
		if changed, err := w.run(ctx, h, a); err != nil {
			return err
		} else if changed {
			lastChange = i
		}
	}
	if lastChange < 0 {
		return nil
	}
	for _, step := range w.builtIn {
		if err := step(ctx, a); err != nil {
			return err
		}
	}
	for i, h := range hooks {
		if !h.reinvoke || i >= lastChange {
			continue
		}
		if changed, err := w.run(ctx, h, a); err != nil {
			return err
		} else if changed {
			lastChange = len(hooks)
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

// run calls a webhook if it matches, and applies its failure policy.
func (w *Webhooks) run(ctx context.Context, h *hook, a *registry.Admission) (changed bool, err error) {
	as := w.subject(h, a)
	if as == nil {
		return false, nil
	}
	changed, err = w.call(ctx, h, a, as)
	var denied denial
	switch {
	case err == nil:
		return changed, nil
	case errors.As(err, &denied):
		return false, denied.StatusError
	case errors.Is(err, backend.ErrSimulated):
		a.Caller.Warn(fmt.Sprintf("admission webhook %q was skipped: %v", h.Name, err))
		return false, nil
	case ptr.Deref(h.FailurePolicy, "") == registrationv1.Ignore:
		return false, nil
	}
	return false, apierrors.NewInternalError(fmt.Errorf("failed calling webhook %q: %w", h.Name, err))
}
