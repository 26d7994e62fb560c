package defaults

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MutatingWebhooks fills in a MutatingWebhookConfiguration.
func MutatingWebhooks(config *registrationv1.MutatingWebhookConfiguration) {
	for i := range config.Webhooks {
		hook := &config.Webhooks[i]
		matching(&hook.MatchPolicy, &hook.NamespaceSelector, &hook.ObjectSelector)
		calling(&hook.FailurePolicy, &hook.TimeoutSeconds, hook.ClientConfig.Service, hook.Rules)
		pointer(&hook.ReinvocationPolicy, registrationv1.NeverReinvocationPolicy)
	}
}

// ValidatingWebhooks fills in a ValidatingWebhookConfiguration.
func ValidatingWebhooks(config *registrationv1.ValidatingWebhookConfiguration) {
	for i := range config.Webhooks {
		hook := &config.Webhooks[i]
		matching(&hook.MatchPolicy, &hook.NamespaceSelector, &hook.ObjectSelector)
		calling(&hook.FailurePolicy, &hook.TimeoutSeconds, hook.ClientConfig.Service, hook.Rules)
	}
}

// AdmissionPolicy fills in a ValidatingAdmissionPolicy.
func AdmissionPolicy(policy *registrationv1.ValidatingAdmissionPolicy) {
	pointer(&policy.Spec.FailurePolicy, registrationv1.Fail)
	MatchResources(policy.Spec.MatchConstraints)
}

// MatchResources fills in what an admission policy or its binding applies to.
func MatchResources(match *registrationv1.MatchResources) {
	if match == nil {
		return
	}
	matching(&match.MatchPolicy, &match.NamespaceSelector, &match.ObjectSelector)
	for _, rules := range [][]registrationv1.NamedRuleWithOperations{match.ResourceRules, match.ExcludeResourceRules} {
		for i := range rules {
			pointer(&rules[i].Scope, registrationv1.AllScopes)
		}
	}
}

func matching(policy **registrationv1.MatchPolicyType, namespaces, objects **metav1.LabelSelector) {
	pointer(policy, registrationv1.Equivalent)
	pointer(namespaces, metav1.LabelSelector{})
	pointer(objects, metav1.LabelSelector{})
}

func calling(failure **registrationv1.FailurePolicyType, timeout **int32, service *registrationv1.ServiceReference, rules []registrationv1.RuleWithOperations) {
	pointer(failure, registrationv1.Fail)
	pointer(timeout, 10)
	if service != nil {
		pointer(&service.Port, 443)
	}
	for i := range rules {
		pointer(&rules[i].Scope, registrationv1.AllScopes)
	}
}
