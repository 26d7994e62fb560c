package webhook

import (
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// hook is one webhook, ready to be matched.
type hook struct {
	*registrationv1.ValidatingWebhook
	id                string // of a mutating one: its configuration's name, and its own
	mutates, reinvoke bool
	criteria          *match.Criteria
	conditions        func() matchconditions.Matcher
}

func mutatingHooks(all []*registrationv1.MutatingWebhookConfiguration) (hooks []*hook) {
	for _, config := range all {
		for _, declared := range config.Webhooks {
			h := newHook(validate.Common(declared))
			h.id = config.Name + "/" + declared.Name
			h.mutates, h.reinvoke = true, ptr.Deref(declared.ReinvocationPolicy, "") == registrationv1.IfNeededReinvocationPolicy
			hooks = append(hooks, h)
		}
	}
	return hooks
}

func validatingHooks(all []*registrationv1.ValidatingWebhookConfiguration) (hooks []*hook) {
	for _, config := range all {
		for i := range config.Webhooks {
			hooks = append(hooks, newHook(&config.Webhooks[i]))
		}
	}
	return hooks
}

func newHook(declared *registrationv1.ValidatingWebhook) *hook {
	selects := registrationv1.MatchResources{
		NamespaceSelector: declared.NamespaceSelector, ObjectSelector: declared.ObjectSelector, MatchPolicy: declared.MatchPolicy,
	}
	for _, rule := range declared.Rules {
		selects.ResourceRules = append(selects.ResourceRules, registrationv1.NamedRuleWithOperations{RuleWithOperations: rule})
	}
	return &hook{
		ValidatingWebhook: declared, criteria: match.NewCriteria(selects),
		conditions: sync.OnceValue(func() matchconditions.Matcher {
			return match.Conditions(declared.MatchConditions, declared.FailurePolicy, false)
		}),
	}
}

func (h *hook) target() backend.Target {
	target := backend.Target{URL: ptr.Deref(h.ClientConfig.URL, ""), CABundle: h.ClientConfig.CABundle}
	if service := h.ClientConfig.Service; service != nil {
		target.Service = kube.Key{Namespace: service.Namespace, Name: service.Name}
		target.Port, target.Path = ptr.Deref(service.Port, backend.DefaultPort), ptr.Deref(service.Path, "")
	}
	return target
}
