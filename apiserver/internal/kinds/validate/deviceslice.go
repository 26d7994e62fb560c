package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
)

// ResourceSlice checks a ResourceSlice.
func ResourceSlice(slice *resourcev1.ResourceSlice) field.ErrorList {
	var r report
	spec, pool := &slice.Spec, specPath.Child("pool")
	r.deviceDriver(specPath.Child("driver"), spec.Driver)
	r.devicePool(pool.Child("name"), spec.Pool.Name)
	if spec.Pool.ResourceSliceCount <= 0 {
		r.invalid(pool.Child("resourceSliceCount"), spec.Pool.ResourceSliceCount, "must be greater than zero")
	}
	if spec.Pool.Generation < 0 {
		r.invalid(pool.Child("generation"), spec.Pool.Generation, "must be greater than or equal to zero")
	}
	r.deviceNodes(spec)
	deviceList(&r, specPath.Child("devices"), spec.Devices, resourcev1.ResourceSliceMaxDevices, r.device)
	deviceKeys(&r, specPath.Child("devices"), spec.Devices, "name", func(device resourcev1.Device) string { return device.Name })
	return r.errs
}

// ResourceSliceUpdate keeps a ResourceSlice with its pool, driver and node.
func ResourceSliceUpdate(slice, old *resourcev1.ResourceSlice) field.ErrorList {
	var r report
	immutable(&r, specPath.Child("pool", "name"), slice.Spec.Pool.Name, old.Spec.Pool.Name)
	immutable(&r, specPath.Child("driver"), slice.Spec.Driver, old.Spec.Driver)
	immutable(&r, specPath.Child("nodeName"), slice.Spec.NodeName, old.Spec.NodeName)
	return r.errs
}

// deviceNodes checks that a slice says in exactly one way which nodes reach it.
func (r *report) deviceNodes(spec *resourcev1.ResourceSliceSpec) {
	var ways []string
	switch name := spec.NodeName; {
	case name == nil:
	case *name == "":
		r.invalid(specPath.Child("nodeName"), "", "must be either unset or set to a non-empty string")
	default:
		ways = append(ways, "`nodeName`")
		r.each(specPath.Child("nodeName"), *name, dnsName(*name))
	}
	if selector := spec.NodeSelector; selector != nil {
		ways = append(ways, "`nodeSelector`")
		r.nodeSelector(specPath.Child("nodeSelector"), selector)
		if len(selector.NodeSelectorTerms) != 1 {
			r.invalid(specPath.Child("nodeSelector", "nodeSelectorTerms"), selector.NodeSelectorTerms, "must have exactly one node selector term")
		}
	}
	switch all := spec.AllNodes; {
	case all == nil:
	case *all:
		ways = append(ways, "`allNodes`")
	default:
		r.invalid(specPath.Child("allNodes"), false, "must be either unset or set to true")
	}
	const oneWay = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required"
	if len(ways) == 0 {
		r.required(specPath, oneWay)
	} else if len(ways) > 1 {
		r.invalid(specPath, "{"+strings.Join(ways, ", ")+"}", oneWay+", but multiple fields are set")
	}
}

func (r *report) device(at *field.Path, device resourcev1.Device) {
	r.each(at.Child("name"), device.Name, dnsLabel(device.Name))
	if count, most := len(device.Attributes)+len(device.Capacity), resourcev1.ResourceSliceMaxAttributesAndCapacitiesPerDevice; count > most {
		r.invalid(at, count, fmt.Sprintf("the total number of attributes and capacities must not exceed %d", most))
	}
	for _, name := range slices.Sorted(maps.Keys(device.Attributes)) {
		at := at.Child("attributes").Key(abridged(name))
		r.deviceAttributeName(at, string(name))
		r.deviceAttribute(at, device.Attributes[name])
	}
	for _, name := range slices.Sorted(maps.Keys(device.Capacity)) {
		r.deviceAttributeName(at.Child("capacity").Key(abridged(name)), string(name))
	}
}

// abridged leaves out the middle of a name that is too long to be valid.
func abridged(name resourcev1.QualifiedName) string {
	const most, dots = resourcev1.DeviceMaxDomainLength + len("/") + resourcev1.DeviceMaxIDLength, "..."
	const tail = (most - len(dots)) / 2
	if len(name) <= most {
		return string(name)
	}
	return string(name[:most-len(dots)-tail] + dots + name[len(name)-tail:])
}

func (r *report) deviceAttribute(at *field.Path, a resourcev1.DeviceAttribute) {
	if a.StringValue != nil {
		r.deviceText(at.Child("string"), *a.StringValue, resourcev1.DeviceAttributeMaxValueLength)
	}
	if text := a.VersionValue; text != nil {
		// The parser also takes a leading v and spaces, which do not come back out.
		if parsed, err := version.ParseSemantic(*text); err != nil || parsed.String() != *text {
			r.invalid(at.Child("version"), *text, "must be a string compatible with semver.org spec 2.0.0")
		}
		r.deviceText(at.Child("version"), *text, resourcev1.DeviceAttributeMaxValueLength)
	}
	const oneValue = "exactly one value must be specified"
	if values := given(a.IntValue != nil, a.BoolValue != nil, a.StringValue != nil, a.VersionValue != nil); values == 0 {
		r.required(at, oneValue)
	} else if values > 1 {
		r.invalid(at, a, oneValue)
	}
}
