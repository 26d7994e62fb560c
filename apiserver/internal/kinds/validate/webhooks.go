package validate

import (
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/util/webhook"

	"github.com/miniplane/miniplane/internal/model/expression"
)

// ValidatingWebhooks checks a ValidatingWebhookConfiguration.
func ValidatingWebhooks(config *registrationv1.ValidatingWebhookConfiguration) field.ErrorList {
	var r report
	names := seen[string]{}
	for i := range config.Webhooks {
		r.webhook(field.NewPath("webhooks").Index(i), &config.Webhooks[i], nil, names)
	}
	return r.errs
}

// MutatingWebhooks checks a MutatingWebhookConfiguration.
func MutatingWebhooks(config *registrationv1.MutatingWebhookConfiguration) field.ErrorList {
	var r report
	names := seen[string]{}
	for i, hook := range config.Webhooks {
		r.webhook(field.NewPath("webhooks").Index(i), Common(hook), hook.ReinvocationPolicy, names)
	}
	return r.errs
}

// Common returns what a mutating webhook has in common with a validating one.
func Common(h registrationv1.MutatingWebhook) *registrationv1.ValidatingWebhook {
	return &registrationv1.ValidatingWebhook{
		Name: h.Name, ClientConfig: h.ClientConfig, Rules: h.Rules, FailurePolicy: h.FailurePolicy, MatchPolicy: h.MatchPolicy,
		NamespaceSelector: h.NamespaceSelector, ObjectSelector: h.ObjectSelector, SideEffects: h.SideEffects,
		TimeoutSeconds: h.TimeoutSeconds, AdmissionReviewVersions: h.AdmissionReviewVersions, MatchConditions: h.MatchConditions,
	}
}

func (r *report) webhook(at *field.Path, hook *registrationv1.ValidatingWebhook, reinvocation *registrationv1.ReinvocationPolicyType, names seen[string]) {
	r.add(validation.IsFullyQualifiedName(at.Child("name"), hook.Name)...)
	for i, rule := range hook.Rules {
		r.admissionRule(at.Child("rules").Index(i), rule)
	}
	oneOfIfSet(r, at.Child("failurePolicy"), hook.FailurePolicy, registrationv1.Fail, registrationv1.Ignore)
	oneOfIfSet(r, at.Child("matchPolicy"), hook.MatchPolicy, registrationv1.Equivalent, registrationv1.Exact)
	if hook.SideEffects == nil {
		r.required(at.Child("sideEffects"), "must specify one of None, NoneOnDryRun")
	}
	oneOfIfSet(r, at.Child("sideEffects"), hook.SideEffects, registrationv1.SideEffectClassNone, registrationv1.SideEffectClassNoneOnDryRun)
	if seconds := hook.TimeoutSeconds; seconds != nil && (*seconds < 1 || *seconds > 30) {
		r.invalid(at.Child("timeoutSeconds"), *seconds, "the timeout value must be between 1 and 30 seconds")
	}
	r.selector(at.Child("namespaceSelector"), hook.NamespaceSelector)
	r.selector(at.Child("objectSelector"), hook.ObjectSelector)
	oneOfIfSet(r, at.Child("reinvocationPolicy"), reinvocation, registrationv1.IfNeededReinvocationPolicy, registrationv1.NeverReinvocationPolicy)
	r.webhookClient(at.Child("clientConfig"), hook.ClientConfig)
	r.matchConditions(at.Child("matchConditions"), hook.MatchConditions, false)
	r.reviewVersions(at.Child("admissionReviewVersions"), hook.AdmissionReviewVersions)
	if hook.Name != "" {
		unique(r, at.Child("name"), names, hook.Name)
	}
}

func (r *report) webhookClient(at *field.Path, config registrationv1.WebhookClientConfig) {
	switch service := config.Service; {
	case (config.URL == nil) == (service == nil):
		r.required(at, "exactly one of url or service is required")
	case config.URL != nil:
		r.add(webhook.ValidateWebhookURL(at.Child("url"), *config.URL, true)...)
	default:
		// Upstream swaps the two, and so names the wrong one as missing.
		r.add(webhook.ValidateWebhookService(at.Child("service"), service.Name, service.Namespace, service.Path, *service.Port)...)
	}
}

func (r *report) reviewVersions(at *field.Path, versions []string) {
	listed := seen[string]{}
	for i, version := range versions {
		if listed.again(version) {
			r.invalid(at.Index(i), version, "duplicate version")
		} else {
			r.each(at.Index(i), version, validation.IsDNS1035Label(version))
		}
	}
	if len(versions) == 0 {
		r.required(at, "must specify one of v1, v1beta1")
	} else if !slices.Contains(versions, "v1") && !slices.Contains(versions, "v1beta1") {
		r.invalid(at, versions, "must include at least one of v1, v1beta1")
	}
}

func (r *report) admissionRule(at *field.Path, rule registrationv1.RuleWithOperations) {
	allOrSome(r, at.Child("operations"), rule.Operations, "operations")
	for i, operation := range rule.Operations {
		oneOf(r, at.Child("operations").Index(i), operation, "*", "CONNECT", "CREATE", "DELETE", "UPDATE")
	}
	allOrSome(r, at.Child("apiGroups"), rule.APIGroups, "API groups")
	allOrSome(r, at.Child("apiVersions"), rule.APIVersions, "API versions")
	for i, version := range rule.APIVersions {
		r.present(at.Child("apiVersions").Index(i), version)
	}
	r.admissionResources(at.Child("resources"), rule.Resources)
	oneOfIfSet(r, at.Child("scope"), rule.Scope, registrationv1.AllScopes, registrationv1.ClusterScope, registrationv1.NamespacedScope)
}

// allOrSome checks a list that has either a wildcard or names.
func allOrSome[S ~string](r *report, at *field.Path, list []S, what string) {
	if len(list) == 0 {
		r.required(at, "")
	} else if len(list) > 1 && slices.Contains(list, "*") {
		r.invalid(at, list, "if '*' is present, must not specify other "+what)
	}
}

// admissionResources refuses an entry that a wildcard covers. As upstream, it finds only some orders of them.
func (r *report) admissionResources(at *field.Path, resources []string) {
	if len(resources) == 0 {
		r.required(at, "")
	}
	var lastPlain string
	for i, entry := range resources {
		if !r.present(at.Index(i), entry) {
			continue
		}
		plural, subresource, both := strings.Cut(entry, "/")
		if !both {
			lastPlain = entry
			continue
		}
		for _, wildcard := range []string{plural + "/*", "*/" + subresource} {
			if slices.Contains(resources[:i], wildcard) {
				r.invalid(at.Index(i), entry, fmt.Sprintf("if '%s' is present, must not specify %s", wildcard, entry))
			}
		}
	}
	if len(resources) > 1 && slices.Contains(resources, "*/*") {
		r.invalid(at, resources, "if '*/*' is present, must not specify other resources")
	}
	if slices.Contains(resources, "*") && lastPlain != "*" {
		r.invalid(at, resources, "if '*' is present, must not specify other resources without subresources")
	}
}

func (r *report) matchConditions(at *field.Path, conditions []registrationv1.MatchCondition, hasParams bool) {
	const most = 64
	if len(conditions) > most {
		r.add(field.TooMany(at, len(conditions), most))
	}
	inputs, names := admissioncel.OptionalVariableDeclarations{HasParams: hasParams, HasAuthorizer: true}, seen[string]{}
	for i, condition := range conditions {
		at := at.Index(i)
		if text := strings.TrimSpace(condition.Expression); r.present(at.Child("expression"), text) {
			r.compiles(at.Child("expression"), expression.Compiler(), expression.Condition(text), inputs)
		}
		r.need(at.Child("name"), condition.Name, validation.IsQualifiedName)
		if condition.Name != "" {
			unique(r, at.Child("name"), names, condition.Name)
		}
	}
}
