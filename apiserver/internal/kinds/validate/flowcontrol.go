package validate

import (
	"fmt"
	"math"
	"slices"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// FlowSchema checks a FlowSchema.
func FlowSchema(schema *flowcontrolv1.FlowSchema) field.ErrorList {
	var r report
	spec := &schema.Spec
	r.each(specPath.Child("matchingPrecedence"), spec.MatchingPrecedence, slices.Concat(
		complain(spec.MatchingPrecedence <= 0, "must be a positive value"),
		complain(spec.MatchingPrecedence > 10000, "must not be greater than 10000"),
		complain(spec.MatchingPrecedence == 1 && schema.Name != "exempt", "only the schema named 'exempt' may have matchingPrecedence 1")))
	if method := spec.DistinguisherMethod; method != nil && method.Type != "ByNamespace" && method.Type != "ByUser" {
		r.add(field.NotSupported(specPath.Child("distinguisherMethod", "type"), method, []string{"ByNamespace", "ByUser"}))
	}
	at := specPath.Child("priorityLevelConfiguration", "name")
	if spec.PriorityLevelConfiguration.Name == "" {
		r.required(at, "must reference a priority level")
	}
	r.may(at, spec.PriorityLevelConfiguration.Name, dnsName)
	for i, rule := range spec.Rules {
		r.flowRule(specPath.Child("rules").Index(i), rule)
	}
	for _, fixed := range bootstrap.MandatoryFlowSchemas {
		if fixed.Name == schema.Name && !resource.SemanticEqual(spec, &fixed.Spec) {
			r.invalid(specPath, spec, fmt.Sprintf("spec of '%s' must equal the fixed value", fixed.Name))
		}
	}
	return r.errs
}

func (r *report) flowRule(at *field.Path, rule flowcontrolv1.PolicyRulesWithSubjects) {
	if len(rule.Subjects) == 0 {
		r.required(at.Child("subjects"), "subjects must contain at least one value")
	}
	for i, subject := range rule.Subjects {
		r.flowSubject(at.Child("subjects").Index(i), subject)
	}
	if len(rule.ResourceRules)+len(rule.NonResourceRules) == 0 {
		r.required(at, "at least one of resourceRules and nonResourceRules has to be non-empty")
	}
	for i, resources := range rule.ResourceRules {
		at := at.Child("resourceRules").Index(i)
		r.flowVerbs(at.Child("verbs"), resources.Verbs)
		r.wildcardList(at.Child("apiGroups"), resources.APIGroups, "resource rules must supply at least one api group", "api groups")
		r.wildcardList(at.Child("resources"), resources.Resources, "resource rules must supply at least one resource", "resources")
		if resources.ClusterScope && len(resources.Namespaces) == 0 ||
			!r.wildcardList(at.Child("namespaces"), resources.Namespaces, "resource rules that are not cluster scoped must supply at least one namespace", "namespaces") {
			continue
		}
		for j, namespace := range resources.Namespaces {
			for _, complaint := range dnsLabel(namespace) {
				r.invalid(at.Child("namespaces").Index(j), namespace, "each member of this list must be '*' or a DNS-1123 label; "+complaint)
			}
		}
	}
	for i, other := range rule.NonResourceRules {
		at := at.Child("nonResourceRules").Index(i)
		r.flowVerbs(at.Child("verbs"), other.Verbs)
		if r.wildcardList(at.Child("nonResourceURLs"), other.NonResourceURLs, "nonResourceURLs must contain at least one value", "non-resource URLs") {
			for j, url := range other.NonResourceURLs {
				r.each(at.Child("nonResourceURLs").Index(j), url, flowURL(url))
			}
		}
	}
}

// wildcardList checks a list that is * alone, or names some things. It reports whether it does that.
func (r *report) wildcardList(at *field.Path, list []string, ifEmpty, things string) bool {
	wild := slices.Contains(list, "*")
	if len(list) == 0 {
		r.required(at, ifEmpty)
	} else if wild && len(list) > 1 {
		r.invalid(at, list, "if '*' is present, must not specify other "+things)
	}
	return len(list) > 0 && !wild
}

func (r *report) flowVerbs(at *field.Path, verbs []string) {
	known := []string{"create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"}
	if r.wildcardList(at, verbs, "verbs must contain at least one value", "verbs") && slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(known, verb) }) {
		r.add(field.NotSupported(at, verbs, known))
	}
}

func flowURL(url string) []string {
	complaints := slices.Concat(
		complain(url == "", "must not be empty"),
		complain(!strings.HasPrefix(url, "/"), "must start with slash"),
		complain(strings.Contains(url, " "), "must not contain white-space"),
		complain(strings.Contains(url, "//"), "must not contain double slash"),
		complain(strings.Contains(strings.TrimSuffix(url, "/*"), "*"), "wildcard can only do suffix matching"))
	return complaints[:min(1, len(complaints))]
}

func (r *report) flowSubject(at *field.Path, subject flowcontrolv1.Subject) {
	parts := map[flowcontrolv1.SubjectKind]choice{
		"ServiceAccount": {"serviceAccount", subject.ServiceAccount != nil}, "User": {"user", subject.User != nil}, "Group": {"group", subject.Group != nil},
	}
	own, known := parts[subject.Kind]
	if !known {
		oneOf(r, at.Child("kind"), subject.Kind, "Group", "ServiceAccount", "User")
		return
	}
	for kind, part := range parts {
		if part.set && part != own {
			r.forbidden(at.Child(part.name), fmt.Sprintf("%s is forbidden when subject kind is not '%s'", part.name, kind))
		}
	}
	switch at = at.Child(own.name); {
	case !own.set:
		r.required(at, fmt.Sprintf("%s is required when subject kind is '%s'", own.name, subject.Kind))
	case subject.Kind == "User":
		r.present(at.Child("name"), subject.User.Name)
	case subject.Kind == "Group":
		r.present(at.Child("name"), subject.Group.Name)
	default:
		if subject.ServiceAccount.Name != "*" {
			r.need(at.Child("name"), subject.ServiceAccount.Name, dnsName)
		}
		if subject.ServiceAccount.Namespace == "" {
			r.required(at.Child("namespace"), "must specify namespace for service account")
		}
		r.may(at.Child("namespace"), subject.ServiceAccount.Namespace, dnsLabel)
	}
}

func (r *report) conditionTypes(count int, kind func(int) string) {
	kinds := seen[string]{}
	for i := range count {
		at := statusPath.Child("conditions").Index(i).Child("type")
		unique(r, at, kinds, kind(i))
		r.present(at, kind(i))
	}
}

// FlowSchemaStatus checks a write to a FlowSchema's status.
func FlowSchemaStatus(schema, _ *flowcontrolv1.FlowSchema) field.ErrorList {
	conditions := schema.Status.Conditions
	return check(func(r *report) {
		r.conditionTypes(len(conditions), func(i int) string { return string(conditions[i].Type) })
	})
}

// PriorityLevelStatus checks a write to a priority level's status.
func PriorityLevelStatus(level, _ *flowcontrolv1.PriorityLevelConfiguration) field.ErrorList {
	conditions := level.Status.Conditions
	return check(func(r *report) {
		r.conditionTypes(len(conditions), func(i int) string { return string(conditions[i].Type) })
	})
}

// PriorityLevel checks a PriorityLevelConfiguration.
func PriorityLevel(level *flowcontrolv1.PriorityLevelConfiguration) field.ErrorList {
	var r report
	spec := &level.Spec
	if (level.Name == "exempt") != (spec.Type == flowcontrolv1.PriorityLevelEnablementExempt) {
		r.invalid(specPath.Child("type"), spec.Type, "must be 'Exempt' if and only if `name` is 'exempt'")
	}
	switch spec.Type {
	case flowcontrolv1.PriorityLevelEnablementExempt:
		r.noneOf(specPath, "must be nil if the type is not Limited", choice{"limited", spec.Limited != nil})
		if spec.Exempt != nil {
			r.shares(specPath.Child("exempt"), spec.Exempt.NominalConcurrencyShares, spec.Exempt.LendablePercent)
		}
	case flowcontrolv1.PriorityLevelEnablementLimited:
		r.noneOf(specPath, "must be nil if the type is Limited", choice{"exempt", spec.Exempt != nil})
		if spec.Limited == nil {
			r.required(specPath.Child("limited"), "must not be empty when type is Limited")
		} else {
			r.limited(specPath.Child("limited"), spec.Limited)
		}
	default:
		oneOf(&r, specPath.Child("type"), spec.Type, "Exempt", "Limited")
	}
	if fixed := bootstrap.MandatoryPriorityLevelConfigurationCatchAll; fixed.Name == level.Name && !resource.SemanticEqual(spec, &fixed.Spec) {
		r.invalid(specPath, spec, "spec of 'catch-all' must equal the fixed value")
	}
	return r.errs
}

func (r *report) shares(at *field.Path, nominal, lendable *int32) {
	r.each(at.Child("nominalConcurrencyShares"), nominal, complain(*nominal < 0, "must be a non-negative integer"))
	within(r, at.Child("lendablePercent"), lendable, 0, 100)
}

func (r *report) limited(at *field.Path, limited *flowcontrolv1.LimitedPriorityLevelConfiguration) {
	r.shares(at, limited.NominalConcurrencyShares, limited.LendablePercent)
	r.each(at.Child("borrowingLimitPercent"), limited.BorrowingLimitPercent, complain(ptr.Deref(limited.BorrowingLimitPercent, 0) < 0, "if specified, must be a non-negative integer"))
	response, at := limited.LimitResponse, at.Child("limitResponse")
	oneOf(r, at.Child("type"), response.Type, "Queue", "Reject")
	switch queuing, at := response.Queuing, at.Child("queuing"); {
	case response.Type == "Reject" && queuing != nil:
		r.forbidden(at, "must be nil if limited.limitResponse.type is not Limited")
	case response.Type != "Queue":
	case queuing == nil:
		r.required(at, "must not be empty if limited.limitResponse.type is Limited")
	default:
		positive(r, at.Child("queueLengthLimit"), &queuing.QueueLengthLimit, "must be positive")
		positive(r, at.Child("queues"), &queuing.Queues, "must be positive")
		r.each(at.Child("queues"), queuing.Queues, complain(queuing.Queues > 10_000_000, "must not be greater than 10000000"))
		bits := int(math.Ceil(math.Log2(float64(queuing.Queues)) * float64(queuing.HandSize)))
		complaints := slices.Concat(complain(queuing.HandSize <= 0, "must be positive"),
			complain(queuing.HandSize > queuing.Queues, fmt.Sprintf("should not be greater than queues (%d)", queuing.Queues)),
			complain(bits > 60, fmt.Sprintf("required entropy bits of deckSize %d and handSize %d should not be greater than 60", queuing.Queues, queuing.HandSize)))
		r.each(at.Child("handSize"), queuing.HandSize, complaints[:min(1, len(complaints))])
	}
}
