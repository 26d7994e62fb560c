package validate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// LimitRange checks a LimitRange.
func LimitRange(limits *corev1.LimitRange) field.ErrorList {
	var r report
	types := seen[corev1.LimitType]{}
	for i, item := range limits.Spec.Limits {
		at, named := specPath.Child("limits").Index(i), r.resourceName
		switch item.Type {
		case corev1.LimitTypeContainer:
			named = r.containerResource
		case corev1.LimitTypePod:
			named = r.containerResource
			r.noneOf(at, "may not be specified when `type` is 'Pod'", choice{"default", len(item.Default) > 0}, choice{"defaultRequest", len(item.DefaultRequest) > 0})
			item.Default, item.DefaultRequest = nil, nil
		case corev1.LimitTypePersistentVolumeClaim:
			_, least := item.Min[corev1.ResourceStorage]
			if _, most := item.Max[corev1.ResourceStorage]; !least && !most {
				r.required(at.Child("limits"), "either minimum or maximum storage value is required, but neither was provided")
			}
		default:
			complaints := validation.IsQualifiedName(string(item.Type))
			r.each(at.Child("type"), item.Type, complaints)
			if complaints == nil && !strings.Contains(string(item.Type), "/") {
				r.invalid(at.Child("type"), item.Type, "must be a standard limit type or fully qualified")
			}
		}
		unique(&r, at.Child("type"), types, item.Type)
		lists := map[string]corev1.ResourceList{
			"min": item.Min, "max": item.Max, "default": item.Default, "defaultRequest": item.DefaultRequest, "maxLimitRequestRatio": item.MaxLimitRequestRatio,
		}
		for part, list := range lists {
			for name := range list {
				named(at.Child(part).Key(string(name)), name)
			}
		}
		r.limitOrder(at, lists)
	}
	return r.errs
}

func (r *report) limitOrder(at *field.Path, lists map[string]corev1.ResourceList) {
	for _, rule := range []struct{ low, high, blamed, wording string }{
		{"min", "max", "min", "min value %s is greater than max value %s"},
		{"min", "defaultRequest", "defaultRequest", "min value %s is greater than default request value %s"},
		{"defaultRequest", "max", "defaultRequest", "default request value %s is greater than max value %s"},
		{"defaultRequest", "default", "defaultRequest", "default request value %s is greater than default limit value %s"},
		{"min", "default", "default", "min value %s is greater than default value %s"},
		{"default", "max", "default", "default value %s is greater than max value %s"},
	} {
		for name, low := range lists[rule.low] {
			if high, ok := lists[rule.high][name]; ok && low.Cmp(high) > 0 {
				shown := lists[rule.blamed][name]
				if rule.blamed == "default" { // upstream shows the bound
					shown = map[string]resource.Quantity{"min": low, "default": high}[rule.low]
				}
				r.invalid(at.Child(rule.blamed).Key(string(name)), shown, fmt.Sprintf(rule.wording, &low, &high))
			}
		}
	}
	for name, ratio := range lists["maxLimitRequestRatio"] {
		at := at.Child("maxLimitRequestRatio").Key(string(name))
		if ratio.CmpInt64(1) < 0 {
			r.invalid(at, ratio, fmt.Sprintf("ratio %s is less than 1", &ratio))
		}
		least, bounded := lists["min"][name]
		if most, ok := lists["max"][name]; ok && bounded {
			if widest := most.AsApproximateFloat64() / least.AsApproximateFloat64(); ratio.AsApproximateFloat64() > widest*(1+1e-12) {
				r.invalid(at, ratio, fmt.Sprintf("ratio %s is greater than max/min = %f", &ratio, widest))
			}
		}
	}
	for name, limit := range lists["default"] {
		if request, ok := lists["defaultRequest"][name]; ok && (!isNative(name) || isHugePages(name)) && request.Cmp(limit) != 0 {
			r.invalid(at.Child("defaultRequest").Key(string(name)), request, fmt.Sprintf("default value %s must equal to defaultRequest value %s in %s", &limit, &request, name))
		}
	}
}

func (r *report) quotaResource(at *field.Path, name corev1.ResourceName) {
	r.resourceName(at, name)
	if isBare(name) && !isInQuotas(name) {
		r.invalid(at, name, "must be a standard resource for quota")
	}
}

// ResourceQuota checks a ResourceQuota.
func ResourceQuota(quota *corev1.ResourceQuota) field.ErrorList {
	var r report
	spec := &quota.Spec
	r.resourceList(specPath.Child("hard"), spec.Hard, r.quotaResource)
	for _, scope := range spec.Scopes {
		r.each(specPath.Child("scopes"), spec.Scopes, scopeFaults(scope, spec.Hard))
	}
	r.each(specPath.Child("scopes"), spec.Scopes, conflicts(spec.Scopes))
	if spec.ScopeSelector == nil {
		return r.errs
	}
	at := specPath.Child("scopeSelector", "matchExpressions")
	var scopes []corev1.ResourceQuotaScope
	for _, rule := range spec.ScopeSelector.MatchExpressions {
		scopes = append(scopes, rule.ScopeName)
		for _, fault := range scopeFaults(rule.ScopeName, spec.Hard) {
			if fault == unknownScope {
				r.invalid(at.Child("scopeName"), rule.ScopeName, fault)
			} else {
				r.invalid(at, spec.ScopeSelector, fault)
			}
		}
		r.scopeOperator(at, rule)
	}
	r.each(at, spec.Scopes, conflicts(scopes))
	return r.errs
}

func (r *report) scopeOperator(at *field.Path, rule corev1.ScopedResourceSelectorRequirement) {
	if slices.Contains(plainScopes, rule.ScopeName) && rule.Operator != corev1.ScopeSelectorOpExists {
		r.invalid(at.Child("operator"), rule.Operator, "must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, "+
			"ResourceQuotaScopeNotTerminating, ResourceQuotaScopeBestEffort, ResourceQuotaScopeNotBestEffort or ResourceQuotaScopeCrossNamespacePodAffinity")
	}
	switch rule.Operator {
	case corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn:
		if len(rule.Values) == 0 {
			r.required(at.Child("values"), "must be at least one value when `operator` is 'In' or 'NotIn' for scope selector")
		}
	case corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist:
		if len(rule.Values) > 0 {
			r.invalid(at.Child("values"), rule.Values, "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector")
		}
	default:
		r.invalid(at.Child("operator"), rule.Operator, "not a valid selector operator")
	}
}

// plainScopes take no values. Each of the first two pairs is a scope and its opposite.
var plainScopes = []corev1.ResourceQuotaScope{
	corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort, corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating,
	corev1.ResourceQuotaScopeCrossNamespacePodAffinity,
}

func conflicts(scopes []corev1.ResourceQuotaScope) []string {
	all := sets.New(scopes...)
	return complain(all.HasAll(plainScopes[:2]...) || all.HasAll(plainScopes[2:4]...), "conflicting scopes")
}

const unknownScope = "unsupported scope"

func scopeFaults(scope corev1.ResourceQuotaScope, hard corev1.ResourceList) []string {
	applies := func(name corev1.ResourceName) bool {
		return name == corev1.ResourcePods || strings.HasSuffix(string(name), "cpu") || strings.HasSuffix(string(name), "memory")
	}
	switch {
	case scope == corev1.ResourceQuotaScopeBestEffort:
		applies = func(name corev1.ResourceName) bool { return name == corev1.ResourcePods }
	case scope == corev1.ResourceQuotaScopeVolumeAttributesClass:
		applies = func(name corev1.ResourceName) bool {
			return name == corev1.ResourcePersistentVolumeClaims || name == corev1.ResourceRequestsStorage
		}
	case scope != corev1.ResourceQuotaScopePriorityClass && !slices.Contains(plainScopes, scope):
		return []string{unknownScope}
	}
	for name := range hard {
		if isInQuotas(name) && !applies(name) {
			return []string{"unsupported scope applied to resource"}
		}
	}
	return nil
}

// ResourceQuotaUpdate keeps a quota's scopes, in any order.
func ResourceQuotaUpdate(quota, old *corev1.ResourceQuota) field.ErrorList {
	return check(func(r *report) {
		if !sets.New(quota.Spec.Scopes...).Equal(sets.New(old.Spec.Scopes...)) {
			immutable(r, specPath.Child("scopes"), quota.Spec.Scopes, old.Spec.Scopes)
		}
	})
}

// ResourceQuotaStatus checks a write to a quota's status.
func ResourceQuotaStatus(quota, _ *corev1.ResourceQuota) field.ErrorList {
	return check(func(r *report) {
		r.resourceList(statusPath.Child("hard"), quota.Status.Hard, r.quotaResource)
		r.resourceList(statusPath.Child("used"), quota.Status.Used, r.quotaResource)
	})
}
