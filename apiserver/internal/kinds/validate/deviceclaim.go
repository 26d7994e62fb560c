package validate

import (
	"encoding/json"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	resourcev1 "k8s.io/api/resource/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ResourceClaim checks a ResourceClaim. Admin access depends on its namespace, and is checked in admission.
func ResourceClaim(claim *resourcev1.ResourceClaim) field.ErrorList {
	return check(func(r *report) { r.deviceClaim(specPath.Child("devices"), &claim.Spec.Devices) })
}

// ResourceClaimUpdate keeps a ResourceClaim's spec as it is.
func ResourceClaimUpdate(claim, old *resourcev1.ResourceClaim) field.ErrorList {
	return check(func(r *report) { sameSpec(r, claim.Spec, old.Spec) })
}

// ResourceClaimTemplate checks a ResourceClaimTemplate.
func ResourceClaimTemplate(template *resourcev1.ResourceClaimTemplate) field.ErrorList {
	var r report
	at, meta := specPath.Child("metadata"), &template.Spec.ObjectMeta
	r.add(apivalidation.ValidateAnnotations(meta.Annotations, at.Child("annotations"))...)
	r.labels(at.Child("labels"), meta.Labels)
	for _, other := range []struct {
		name string
		set  bool
	}{
		{"name", meta.Name != ""}, {"generateName", meta.GenerateName != ""}, {"namespace", meta.Namespace != ""},
		{"selfLink", meta.GetSelfLink() != ""}, {"uID", meta.UID != ""}, // so upstream spells it
		{"resourceVersion", meta.ResourceVersion != ""}, {"generation", meta.Generation != 0},
		{"creationTimestamp", !meta.CreationTimestamp.IsZero()}, {"deletionTimestamp", meta.DeletionTimestamp != nil},
		{"deletionGracePeriodSeconds", meta.DeletionGracePeriodSeconds != nil}, {"ownerReferences", meta.OwnerReferences != nil},
		{"finalizers", meta.Finalizers != nil}, {"managedFields", meta.ManagedFields != nil},
	} {
		if other.set {
			r.forbidden(at.Child(other.name), "cannot be set")
		}
	}
	r.deviceClaim(specPath.Child("spec", "devices"), &template.Spec.Spec.Devices)
	return r.errs
}

// ResourceClaimTemplateUpdate keeps a ResourceClaimTemplate's spec as it is.
func ResourceClaimTemplateUpdate(template, old *resourcev1.ResourceClaimTemplate) field.ErrorList {
	return check(func(r *report) { sameSpec(r, template.Spec, old.Spec) })
}

// sameSpec keeps a spec. Drivers' parameters are stored as they were written, and any patch writes them anew.
func sameSpec[T any](r *report, spec, old T) {
	first, _ := json.Marshal(spec) // both were decoded from the same
	second, _ := json.Marshal(old)
	if !jsonpatch.Equal(first, second) {
		immutable(r, specPath, spec, old)
	}
}

func (r *report) deviceClaim(at *field.Path, claim *resourcev1.DeviceClaim) {
	deviceList(r, at.Child("requests"), claim.Requests, resourcev1.DeviceRequestsMaxSize, r.deviceRequest)
	deviceKeys(r, at.Child("requests"), claim.Requests, "name", func(request resourcev1.DeviceRequest) string { return request.Name })
	deviceList(r, at.Child("constraints"), claim.Constraints, resourcev1.DeviceConstraintsMaxSize, func(at *field.Path, c resourcev1.DeviceConstraint) {
		r.deviceRequestNames(at.Child("requests"), c.Requests, claim)
		switch {
		case c.MatchAttribute != nil:
			r.sharedDeviceAttribute(at.Child("matchAttribute"), *c.MatchAttribute)
		case c.DistinctAttribute != nil:
			r.sharedDeviceAttribute(at.Child("distinctAttribute"), *c.DistinctAttribute)
		default:
			r.required(at.Child("matchAttribute"), "")
		}
	})
	deviceList(r, at.Child("config"), claim.Config, resourcev1.DeviceConfigMaxSize, func(at *field.Path, config resourcev1.DeviceClaimConfiguration) {
		r.deviceRequestNames(at.Child("requests"), config.Requests, claim)
		r.deviceConfig(at, config.DeviceConfiguration)
	})
}

func (r *report) sharedDeviceAttribute(at *field.Path, name resourcev1.FullyQualifiedName) {
	r.deviceAttributeName(at, string(name))
	if name != "" && !strings.Contains(string(name), "/") {
		r.invalid(at, name, "must include a domain")
	}
}

func (r *report) deviceRequest(at *field.Path, request resourcev1.DeviceRequest) {
	const eitherOr = "exactly one of `exactly` or `firstAvailable` is required"
	r.each(at.Child("name"), request.Name, dnsLabel(request.Name))
	options := at.Child("firstAvailable")
	deviceList(r, options, request.FirstAvailable, resourcev1.FirstAvailableDeviceRequestMaxSize, func(at *field.Path, option resourcev1.DeviceSubRequest) {
		r.each(at.Child("name"), option.Name, dnsLabel(option.Name))
		r.exactDevices(at, &resourcev1.ExactDeviceRequest{
			DeviceClassName: option.DeviceClassName, Selectors: option.Selectors, AllocationMode: option.AllocationMode,
			Count: option.Count, Tolerations: option.Tolerations,
		})
	})
	deviceKeys(r, options, request.FirstAvailable, "name", func(option resourcev1.DeviceSubRequest) string { return option.Name })
	if request.Exactly != nil {
		r.exactDevices(at.Child("exactly"), request.Exactly)
	}
	switch given(request.Exactly != nil, len(request.FirstAvailable) > 0) {
	case 0:
		r.required(at, eitherOr)
	case 2:
		r.invalid(at, nil, eitherOr+", but multiple fields are set")
	}
}

func (r *report) exactDevices(at *field.Path, request *resourcev1.ExactDeviceRequest) {
	r.need(at.Child("deviceClassName"), request.DeviceClassName, dnsName)
	r.deviceSelectors(at.Child("selectors"), request.Selectors)
	oneOf(r, at.Child("allocationMode"), request.AllocationMode, resourcev1.DeviceAllocationModeAll, resourcev1.DeviceAllocationModeExactCount)
	switch {
	case request.AllocationMode == resourcev1.DeviceAllocationModeAll && request.Count != 0:
		r.invalid(at.Child("count"), request.Count, "must not be specified when allocationMode is 'All'")
	case request.AllocationMode == resourcev1.DeviceAllocationModeExactCount && request.Count <= 0:
		r.invalid(at.Child("count"), request.Count, "must be greater than zero")
	}
	// Upstream keeps and checks tolerations, although it drops devices' taints.
	for i, toleration := range request.Tolerations {
		r.deviceToleration(at.Child("tolerations").Index(i), toleration)
	}
}

func (r *report) deviceToleration(at *field.Path, t resourcev1.DeviceToleration) {
	if t.Key != "" {
		r.add(metavalidation.ValidateLabelName(t.Key, at.Child("key"))...)
	}
	needOneOf(r, at.Child("operator"), t.Operator, resourcev1.DeviceTolerationOpEqual, resourcev1.DeviceTolerationOpExists)
	switch {
	case t.Operator == resourcev1.DeviceTolerationOpEqual:
		r.each(at.Child("value"), t.Value, validation.IsValidLabelValue(t.Value))
	case t.Operator == resourcev1.DeviceTolerationOpExists && t.Value != "":
		r.invalid(at.Child("value"), t.Value, "must be empty for operator `Exists`")
	}
	if t.Effect != "" {
		oneOf(r, at.Child("effect"), t.Effect, resourcev1.DeviceTaintEffectNoExecute, resourcev1.DeviceTaintEffectNoSchedule)
	}
}

func (r *report) deviceRequestNames(at *field.Path, names []string, claim *resourcev1.DeviceClaim) {
	deviceList(r, at, names, resourcev1.DeviceRequestsMaxSize, func(at *field.Path, name string) { r.deviceRequestName(at, name, claim) })
	deviceKeys(r, at, names, "", func(name string) string { return name })
}

// deviceRequestName checks a reference to one of a claim's requests, or to one of a request's options.
func (r *report) deviceRequestName(at *field.Path, name string, claim *resourcev1.DeviceClaim) {
	if parts := strings.Split(name, "/"); len(parts) <= 2 {
		for _, part := range parts {
			r.each(at, part, dnsLabel(part))
		}
	}
	first, second, ofOption := strings.Cut(name, "/")
	known := false
	for _, request := range claim.Requests {
		if request.Name == first { // of several with that name the last counts
			known = !ofOption || slices.ContainsFunc(request.FirstAvailable, func(option resourcev1.DeviceSubRequest) bool { return option.Name == second })
		}
	}
	if !known {
		r.invalid(at, name, "must be the name of a request in the claim or the name of a request and a subrequest separated by '/'")
	}
}
