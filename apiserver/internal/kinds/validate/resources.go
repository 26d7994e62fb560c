package validate

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"
)

// isExtended reports whether a resource belongs to someone other than Kubernetes.
func isExtended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

func isCompute(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || isHugePages(name)
}

// isStandard reports whether Kubernetes knows a resource name that has no domain.
func isStandard(name corev1.ResourceName) bool {
	bare := corev1.ResourceName(strings.TrimPrefix(strings.TrimPrefix(string(name), "requests."), "limits."))
	return isCompute(bare) || bare == corev1.ResourceStorage || isCounted(name)
}

func isCounted(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourcePods, corev1.ResourceQuotas, corev1.ResourceServices, corev1.ResourceReplicationControllers,
		corev1.ResourceSecrets, corev1.ResourceConfigMaps, corev1.ResourcePersistentVolumeClaims,
		corev1.ResourceServicesNodePorts, corev1.ResourceServicesLoadBalancers:
		return true
	}
	return false
}

func (r *report) quantity(at *field.Path, name corev1.ResourceName, amount resource.Quantity) {
	if amount.Sign() < 0 {
		r.invalid(at, amount.String(), apivalidation.IsNegativeErrorMsg)
	}
	if (isExtended(name) || isCounted(name)) && amount.MilliValue()%1000 != 0 {
		r.invalid(at, amount.String(), "must be an integer")
	}
}

// resourceName checks a name, which without a domain must be known and fit for its use.
func (r *report) resourceName(at *field.Path, name corev1.ResourceName, fits bool, use string) {
	if isCompute(name) && !isHugePages(name) {
		return
	}
	complaints := validation.IsQualifiedName(string(name))
	if bare := !strings.Contains(string(name), "/"); bare && complaints == nil && !isStandard(name) {
		complaints = append(complaints, "must be a standard resource type or fully qualified", "must be a standard resource for "+use)
	} else if bare && !fits {
		complaints = append(complaints, "must be a standard resource for "+use)
	}
	r.each(at, name, complaints)
}

func (r *report) computeResources(at *field.Path, list corev1.ResourceList) {
	for name, amount := range list {
		at := at.Key(string(name))
		r.resourceName(at, name, isCompute(name), "containers")
		r.quantity(at, name, amount)
	}
}

func (r *report) requirements(at *field.Path, resources *corev1.ResourceRequirements) {
	r.computeResources(at.Child("limits"), resources.Limits)
	r.computeResources(at.Child("requests"), resources.Requests)
	for name, request := range resources.Requests {
		limit, limited := resources.Limits[name]
		switch exact := isExtended(name) || isHugePages(name); {
		case exact && !limited:
			r.required(at.Child("limits"), "Limit must be set for non overcommitable resources")
		case exact && request.Cmp(limit) != 0:
			r.invalid(at.Child("requests"), request.String(), fmt.Sprintf("must be equal to %s limit of %s", name, limit.String()))
		case limited && request.Cmp(limit) > 0:
			r.invalid(at.Child("requests"), request.String(), fmt.Sprintf("must be less than or equal to %s limit of %s", name, limit.String()))
		}
	}
}

func (r *report) podResources(at *field.Path, spec *corev1.PodSpec) {
	r.requirements(at, spec.Resources)
	for name, sum := range resourcehelper.AggregateContainerRequests(&corev1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{}) {
		if own, ok := spec.Resources.Requests[name]; ok && own.Cmp(sum) < 0 {
			r.invalid(at.Child("requests").Key(string(name)), own.String(), "must be greater than or equal to aggregate container requests of "+sum.String())
		}
	}
}

// LimitRange checks a LimitRange.
func LimitRange(limits *corev1.LimitRange) field.ErrorList {
	var r report
	types := seen[corev1.LimitType]{}
	for i, item := range limits.Spec.Limits {
		at := specPath.Child("limits").Index(i)
		switch item.Type {
		case corev1.LimitTypeContainer:
		case corev1.LimitTypePod:
			if len(item.Default) > 0 {
				r.forbidden(at.Child("default"), "may not be specified when `type` is 'Pod'")
			}
			if len(item.DefaultRequest) > 0 {
				r.forbidden(at.Child("defaultRequest"), "may not be specified when `type` is 'Pod'")
			}
			item.Default, item.DefaultRequest = nil, nil
		case corev1.LimitTypePersistentVolumeClaim:
			if item.Min.Storage().IsZero() && item.Max.Storage().IsZero() {
				r.required(at.Child("limits"), "either minimum or maximum storage value is required, but neither was provided")
			}
		default:
			if !strings.Contains(string(item.Type), "/") {
				r.invalid(at.Child("type"), item.Type, "must be a standard limit type or fully qualified")
			}
		}
		unique(&r, at.Child("type"), types, item.Type)
		r.limitOrder(at, item)
	}
	return r.errs
}

func (r *report) limitOrder(at *field.Path, item corev1.LimitRangeItem) {
	lists := map[string]corev1.ResourceList{"min": item.Min, "max": item.Max, "default": item.Default, "defaultRequest": item.DefaultRequest}
	for _, rule := range []struct{ low, high, blamed string }{
		{"min", "max", "min"}, {"min", "defaultRequest", "defaultRequest"}, {"defaultRequest", "max", "defaultRequest"},
		{"defaultRequest", "default", "defaultRequest"}, {"min", "default", "default"}, {"default", "max", "default"},
	} {
		for name, low := range lists[rule.low] {
			if high, ok := lists[rule.high][name]; ok && low.Cmp(high) > 0 {
				r.invalid(at.Child(rule.blamed).Key(string(name)), lists[rule.blamed][name],
					fmt.Sprintf("%s value %s is greater than %s value %s", rule.low, &low, rule.high, &high))
			}
		}
	}
	for name, ratio := range item.MaxLimitRequestRatio {
		if ratio.CmpInt64(1) < 0 {
			r.invalid(at.Child("maxLimitRequestRatio").Key(string(name)), ratio, fmt.Sprintf("ratio %s is less than 1", &ratio))
		}
	}
}

func (r *report) quotaResources(at *field.Path, list corev1.ResourceList) {
	for name, amount := range list {
		r.resourceName(at.Key(string(name)), name, name != corev1.ResourceStorage, "quota")
		r.quantity(at.Key(string(name)), name, amount)
	}
}

// ResourceQuota checks a ResourceQuota.
func ResourceQuota(quota *corev1.ResourceQuota) field.ErrorList {
	var r report
	spec := &quota.Spec
	r.quotaResources(specPath.Child("hard"), spec.Hard)
	scopes := seen[corev1.ResourceQuotaScope]{}
	for _, scope := range spec.Scopes {
		r.quotaScope(specPath.Child("scopes"), scope, spec.Hard)
		scopes.again(scope)
	}
	for _, pair := range [][2]corev1.ResourceQuotaScope{
		{corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort},
		{corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating},
	} {
		if scopes.again(pair[0]) && scopes.again(pair[1]) {
			r.invalid(specPath.Child("scopes"), spec.Scopes, "conflicting scopes")
		}
	}
	if spec.ScopeSelector == nil {
		return r.errs
	}
	at := specPath.Child("scopeSelector", "matchExpressions")
	for _, rule := range spec.ScopeSelector.MatchExpressions {
		r.quotaScope(at.Child("scopeName"), rule.ScopeName, spec.Hard)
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
	return r.errs
}

func (r *report) quotaScope(at *field.Path, scope corev1.ResourceQuotaScope, hard corev1.ResourceList) {
	applies := func(name corev1.ResourceName) bool { return name == corev1.ResourcePods }
	switch scope {
	case corev1.ResourceQuotaScopeBestEffort:
	case corev1.ResourceQuotaScopeVolumeAttributesClass:
		applies = func(name corev1.ResourceName) bool {
			return name == corev1.ResourcePersistentVolumeClaims || name == corev1.ResourceRequestsStorage
		}
	case corev1.ResourceQuotaScopeNotBestEffort, corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating,
		corev1.ResourceQuotaScopePriorityClass, corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		applies = func(name corev1.ResourceName) bool {
			return name == corev1.ResourcePods || strings.HasSuffix(string(name), "cpu") || strings.HasSuffix(string(name), "memory")
		}
	default:
		r.invalid(at, scope, "unsupported scope")
		return
	}
	for name := range hard {
		if isStandard(name) && !applies(name) {
			r.invalid(at, scope, "unsupported scope applied to resource")
		}
	}
}

// ResourceQuotaUpdate keeps a quota's scopes as they are.
func ResourceQuotaUpdate(quota, old *corev1.ResourceQuota) field.ErrorList {
	return check(func(r *report) { immutable(r, specPath.Child("scopes"), quota.Spec.Scopes, old.Spec.Scopes) })
}

// ResourceQuotaStatus checks a write to a quota's status.
func ResourceQuotaStatus(quota, _ *corev1.ResourceQuota) field.ErrorList {
	return check(func(r *report) {
		r.quotaResources(statusPath.Child("hard"), quota.Status.Hard)
		r.quotaResources(statusPath.Child("used"), quota.Status.Used)
	})
}
