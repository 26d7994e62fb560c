package validate

import (
	"context"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/utils/ptr"
)

type definitionCheck func(ctx context.Context, crd, old *apiextensions.CustomResourceDefinition) field.ErrorList

// checkDefinition runs one of the library's checks, which work on its internal form.
func checkDefinition(crd, old *apiextensionsv1.CustomResourceDefinition, rules definitionCheck) field.ErrorList {
	var converted [2]apiextensions.CustomResourceDefinition
	for i, from := range []*apiextensionsv1.CustomResourceDefinition{crd, old} {
		if from == nil {
			continue
		}
		// The conversion writes to memory that it shares with its input.
		err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(from.DeepCopy(), &converted[i], nil)
		if err != nil {
			return field.ErrorList{field.Invalid(specPath, field.OmitValueType{}, err.Error())}
		}
	}
	return rules(context.Background(), &converted[0], &converted[1])
}

// Definition checks a new CustomResourceDefinition, and compiles its rules.
func Definition(crd *apiextensionsv1.CustomResourceDefinition) field.ErrorList {
	if crd.ResourceVersion != "" {
		return nil // DefinitionUpdate checks all of it
	}
	return checkDefinition(crd, nil, func(ctx context.Context, crd, _ *apiextensions.CustomResourceDefinition) field.ErrorList {
		return crdvalidation.ValidateCustomResourceDefinition(ctx, crd)
	})
}

// DefinitionUpdate checks a changed CustomResourceDefinition.
func DefinitionUpdate(crd, old *apiextensionsv1.CustomResourceDefinition) field.ErrorList {
	return checkDefinition(crd, old, crdvalidation.ValidateCustomResourceDefinitionUpdate)
}

// DefinitionStatus checks a write to the status of a CustomResourceDefinition.
func DefinitionStatus(crd, _ *apiextensionsv1.CustomResourceDefinition) field.ErrorList {
	status := apiextensions.CustomResourceDefinitionStatus{AcceptedNames: apiextensions.CustomResourceDefinitionNames(crd.Status.AcceptedNames)}
	return crdvalidation.ValidateCustomResourceDefinitionStatus(&status, statusPath)
}

// ValidatingWebhooks checks a ValidatingWebhookConfiguration.
func ValidatingWebhooks(config *registrationv1.ValidatingWebhookConfiguration) field.ErrorList {
	var r report
	names := seen[string]{}
	for i := range config.Webhooks {
		r.webhook(field.NewPath("webhooks").Index(i), &config.Webhooks[i], names)
	}
	return r.errs
}

// MutatingWebhooks checks a MutatingWebhookConfiguration.
func MutatingWebhooks(config *registrationv1.MutatingWebhookConfiguration) field.ErrorList {
	var r report
	names := seen[string]{}
	for i, hook := range config.Webhooks {
		at := field.NewPath("webhooks").Index(i)
		r.webhook(at, Common(hook), names)
		oneOfIfSet(&r, at.Child("reinvocationPolicy"), hook.ReinvocationPolicy, registrationv1.IfNeededReinvocationPolicy, registrationv1.NeverReinvocationPolicy)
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

func (r *report) webhook(at *field.Path, hook *registrationv1.ValidatingWebhook, names seen[string]) {
	r.add(validation.IsFullyQualifiedName(at.Child("name"), hook.Name)...)
	unique(r, at.Child("name"), names, hook.Name)
	oneOfIfSet(r, at.Child("failurePolicy"), hook.FailurePolicy, registrationv1.Fail, registrationv1.Ignore)
	oneOfIfSet(r, at.Child("matchPolicy"), hook.MatchPolicy, registrationv1.Equivalent, registrationv1.Exact)
	needOneOf(r, at.Child("sideEffects"), ptr.Deref(hook.SideEffects, ""), registrationv1.SideEffectClassNone, registrationv1.SideEffectClassNoneOnDryRun)
	within(r, at.Child("timeoutSeconds"), hook.TimeoutSeconds, 1, 30)
	r.selector(at.Child("namespaceSelector"), hook.NamespaceSelector)
	r.selector(at.Child("objectSelector"), hook.ObjectSelector)
	if versions := hook.AdmissionReviewVersions; len(versions) == 0 {
		r.required(at.Child("admissionReviewVersions"), "must specify one of v1, v1beta1")
	} else if !slices.Contains(versions, "v1") && !slices.Contains(versions, "v1beta1") {
		r.invalid(at.Child("admissionReviewVersions"), versions, "must include at least one of v1, v1beta1")
	}
	switch config, at := hook.ClientConfig, at.Child("clientConfig"); {
	case (config.URL == nil) == (config.Service == nil):
		r.required(at, "exactly one of url or service is required")
	case config.URL != nil:
		r.add(webhook.ValidateWebhookURL(at.Child("url"), *config.URL, true)...)
	default:
		r.add(webhook.ValidateWebhookService(at.Child("service"), config.Service.Namespace, config.Service.Name, config.Service.Path, *config.Service.Port)...)
	}
	for i, rule := range hook.Rules {
		r.webhookRule(at.Child("rules").Index(i), rule)
	}
	for i, condition := range hook.MatchConditions {
		r.need(at.Child("matchConditions").Index(i).Child("name"), condition.Name, validation.IsQualifiedName)
		r.present(at.Child("matchConditions").Index(i).Child("expression"), condition.Expression)
	}
}

func (r *report) webhookRule(at *field.Path, rule registrationv1.RuleWithOperations) {
	for _, part := range []choice{
		{"operations", len(rule.Operations) > 0}, {"apiGroups", len(rule.APIGroups) > 0},
		{"apiVersions", len(rule.APIVersions) > 0}, {"resources", len(rule.Resources) > 0},
	} {
		if !part.set {
			r.required(at.Child(part.name), "")
		}
	}
	for i, operation := range rule.Operations {
		oneOf(r, at.Child("operations").Index(i), operation, "*", "CONNECT", "CREATE", "DELETE", "UPDATE")
	}
	oneOfIfSet(r, at.Child("scope"), rule.Scope, registrationv1.AllScopes, registrationv1.ClusterScope, registrationv1.NamespacedScope)
}
