package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"
)

// isNative reports whether a resource belongs to Kubernetes.
func isNative(name corev1.ResourceName) bool {
	return !strings.Contains(string(name), "/") || strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// isExtended reports whether a resource belongs to someone else, and could stand in a quota.
func isExtended(name corev1.ResourceName) bool {
	const prefix = corev1.DefaultResourceRequestsPrefix
	return !isNative(name) && !strings.HasPrefix(string(name), prefix) && validation.IsQualifiedName(prefix+string(name)) == nil
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

func isCompute(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || isHugePages(name)
}

// isInQuotas reports whether a quota knows a resource name that has no domain.
func isInQuotas(name corev1.ResourceName) bool {
	limited, _ := strings.CutPrefix(string(name), "limits.")
	return isCompute(corev1.ResourceName(strings.TrimPrefix(string(name), "requests."))) || name == corev1.ResourceRequestsStorage || isCounted(name) ||
		isCompute(corev1.ResourceName(limited)) && !isHugePages(corev1.ResourceName(limited))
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

func (r *report) nonNegativeAmount(at *field.Path, amount resource.Quantity) {
	if amount.Sign() < 0 {
		r.invalid(at, amount.String(), apivalidation.IsNegativeErrorMsg)
	}
}

func (r *report) quantity(at *field.Path, name corev1.ResourceName, amount resource.Quantity) {
	r.nonNegativeAmount(at, amount)
	if (isExtended(name) || isCounted(name)) && amount.MilliValue()%1000 != 0 {
		r.invalid(at, amount, "must be an integer")
	}
}

func isBare(name corev1.ResourceName) bool { return !strings.Contains(string(name), "/") }

// resourceName checks a name, which without a domain must be known.
func (r *report) resourceName(at *field.Path, name corev1.ResourceName) {
	complaints := validation.IsQualifiedName(string(name))
	if complaints == nil && isBare(name) && !isInQuotas(name) && name != corev1.ResourceStorage {
		complaints = []string{"must be a standard resource type or fully qualified"}
	}
	r.each(at, name, complaints)
}

func (r *report) containerResource(at *field.Path, name corev1.ResourceName) {
	if isCompute(name) && !isHugePages(name) {
		return
	}
	r.resourceName(at, name)
	if isBare(name) && !isCompute(name) {
		r.invalid(at, name, "must be a standard resource for containers")
	} else if !isNative(name) && !isExtended(name) {
		r.invalid(at, name, "doesn't follow extended resource name standard")
	}
}

func (r *report) podResource(at *field.Path, name corev1.ResourceName) {
	if r.passes(func() { r.resourceName(at, name) }) && !resourcehelper.IsSupportedPodLevelResource(name) {
		r.add(field.NotSupported(at, name, []string{"cpu", corev1.ResourceHugePagesPrefix, "memory"}))
	}
}

func (r *report) computeResources(at *field.Path, list corev1.ResourceList) {
	r.resourceList(at, list, r.containerResource)
}

func (r *report) resourceList(at *field.Path, list corev1.ResourceList, named func(*field.Path, corev1.ResourceName)) {
	for name, amount := range list {
		at := at.Key(string(name))
		named(at, name)
		r.quantity(at, name, amount)
	}
}

// requirements checks requests and limits, and the claims among those of a pod.
func (r *report) requirements(at *field.Path, resources *corev1.ResourceRequirements, pod *corev1.PodSpec, named func(*field.Path, corev1.ResourceName)) {
	var hugePages, ordinary bool
	list := func(at *field.Path, list corev1.ResourceList) {
		r.resourceList(at, list, named)
		for name, amount := range list {
			ordinary = ordinary || name == corev1.ResourceCPU || name == corev1.ResourceMemory
			if text, ok := strings.CutPrefix(string(name), corev1.ResourceHugePagesPrefix); ok {
				hugePages = true
				if page, err := resource.ParseQuantity(text); err != nil || page.Sign() <= 0 || page.MilliValue()%1000 != 0 || amount.Value()%page.Value() != 0 {
					r.invalid(at.Key(string(name)), amount.String(), fmt.Sprintf("%s is not positive integer multiple of %s", &amount, name))
				}
			}
		}
	}
	list(at.Child("limits"), resources.Limits)
	list(at.Child("requests"), resources.Requests)
	for name, request := range resources.Requests {
		limit, limited := resources.Limits[name]
		switch exact := !isNative(name) || isHugePages(name); {
		case exact && !limited:
			r.required(at.Child("limits"), "Limit must be set for non overcommitable resources")
		case exact && request.Cmp(limit) != 0:
			r.invalid(at.Child("requests"), request.String(), fmt.Sprintf("must be equal to %s limit of %s", name, limit.String()))
		case limited && request.Cmp(limit) > 0:
			r.invalid(at.Child("requests"), request.String(), fmt.Sprintf("must be less than or equal to %s limit of %s", name, limit.String()))
		}
	}
	if hugePages && !ordinary {
		r.forbidden(at, "HugePages require cpu or memory")
	}
	if len(resources.Claims) > 0 {
		r.usedClaims(at.Child("claims"), resources.Claims, pod)
	}
}

func (r *report) usedClaims(at *field.Path, claims []corev1.ResourceClaim, pod *corev1.PodSpec) {
	used := seen[string]{}
	for i, claim := range claims {
		at := at.Index(i)
		if !r.present(at, claim.Name) {
			continue
		}
		if _, whole := used[claim.Name]; whole {
			r.add(field.Duplicate(at, claim.Name))
		} else if claim.Request != "" {
			r.each(at.Child("request"), claim.Request, dnsLabel(claim.Request))
			unique(r, at, used, claim.Name+"/"+claim.Request)
		} else {
			used.again(claim.Name)
			if slices.ContainsFunc(claims[:i], func(earlier corev1.ResourceClaim) bool { return earlier.Name == claim.Name }) {
				r.add(field.Duplicate(at, claim.Name))
			}
		}
		if !hasClaim(pod, claim.Name) {
			names := seen[string]{}
			for _, declared := range pod.ResourceClaims {
				names.again(declared.Name)
			}
			delete(names, "")
			missing := field.NotFound(at, claim.Name)
			missing.Detail = "must be one of the names in pod.spec.resourceClaims which is empty"
			if len(names) > 0 {
				missing.Detail = "must be one of the names in pod.spec.resourceClaims: " + strings.Join(slices.Sorted(maps.Keys(names)), ", ")
			}
			r.add(missing)
		}
	}
}

func (r *report) podResources(specAt *field.Path, spec *corev1.PodSpec) {
	own, at := spec.Resources, specAt.Child("resources")
	if spec.OS != nil && spec.OS.Name == corev1.Windows {
		r.forbidden(at, "may not be set for a windows pod")
		return
	}
	if own.Claims != nil {
		r.forbidden(at.Child("claims"), "claims may not be set for Resources at pod-level")
	}
	r.requirements(at, own, spec, r.podResource)
	pod := &corev1.Pod{Spec: *spec}
	for name, sum := range resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if request, ok := own.Requests[name]; ok && request.Cmp(sum) < 0 {
			r.invalid(at.Child("requests").Key(string(name)), request.String(), "must be greater than or equal to aggregate container requests of "+sum.String())
		}
	}
	for name, sum := range resourcehelper.AggregateContainerLimits(pod, resourcehelper.PodResourcesOptions{}) {
		if limit, ok := own.Limits[name]; ok && isHugePages(name) && limit.Cmp(sum) < 0 {
			r.invalid(at.Child("limits").Key(string(name)), limit.String(), "must be greater than or equal to aggregate container limits of "+sum.String())
		}
	}
	for i := range spec.Containers {
		for name, limit := range spec.Containers[i].Resources.Limits {
			if most, ok := own.Limits[name]; ok && limit.Cmp(most) > 0 {
				r.invalid(at.Child("containers").Index(i).Key(string(name)).Child("limits"), limit.String(), "must be less than or equal to pod limits of "+most.String())
			}
		}
	}
}
