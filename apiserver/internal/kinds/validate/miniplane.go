package validate

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

const notNegative = "must not be negative"

func (r *report) duration(at *field.Path, d metav1.Duration) {
	if d.Duration < 0 {
		r.invalid(at, d.Duration.String(), notNegative)
	}
}

// Load checks a Load.
func Load(load *miniplanev1.Load) field.ErrorList {
	var r report
	spec := &load.Spec
	if spec.Selector == nil {
		r.required(selectorPath, "must pick the pods that share the demand")
	}
	r.selector(selectorPath, spec.Selector)
	if len(spec.Points) == 0 {
		r.required(specPath.Child("points"), "must give the demand at one moment or more")
	}
	demand := func(at *field.Path, amount *resource.Quantity) {
		if amount != nil && amount.Sign() < 0 {
			r.invalid(at, amount.String(), notNegative)
		}
	}
	var last metav1.Duration
	for i, point := range spec.Points {
		at := specPath.Child("points").Index(i)
		r.duration(at.Child("at"), point.At)
		if i > 0 && point.At.Duration < last.Duration {
			r.invalid(at.Child("at"), point.At.Duration.String(), "must not be before the point above it, at "+last.Duration.String())
		}
		last = point.At
		demand(at.Child("cpu"), point.CPU)
		demand(at.Child("memory"), point.Memory)
		for name, amount := range point.Metrics {
			r.need(at.Child("metrics").Key(name), name, content.IsPathSegmentName)
			demand(at.Child("metrics").Key(name), &amount)
		}
	}
	if every := spec.RepeatEvery; every != nil && (every.Duration <= 0 || every.Duration < last.Duration) {
		r.invalid(specPath.Child("repeatEvery"), every.Duration.String(), "must be positive, and not before the last point, at "+last.Duration.String())
	}
	return r.errs
}

// NodeGroup checks a NodeGroup.
func NodeGroup(group *miniplanev1.NodeGroup) field.ErrorList {
	// A node's name, which adds a dash and a number, is also the value of a label.
	const longestName = 56
	var r report
	spec := &group.Spec
	if len(group.Name) > longestName {
		r.invalid(namePath, group.Name, fmt.Sprintf("must be no more than %d characters", longestName))
	}
	within(&r, specPath.Child("replicas"), &spec.Replicas, 0, miniplanev1.MaxNodes)
	if bounds, at := spec.Autoscaling, specPath.Child("autoscaling"); bounds != nil {
		within(&r, at.Child("min"), &bounds.Min, 0, miniplanev1.MaxNodes)
		within(&r, at.Child("max"), &bounds.Max, max(bounds.Min, 0), miniplanev1.MaxNodes)
	}
	r.may(specPath.Child("pricePerHour"), spec.PricePerHour, func(text string) []string {
		if price, err := strconv.ParseFloat(text, 64); err != nil || !(price >= 0) || math.IsInf(price, 0) {
			return []string{`must be a decimal number that is not negative, such as "0.40"`}
		}
		return nil
	})
	r.duration(specPath.Child("provisioningTime"), spec.ProvisioningTime)
	r.labels(templatePath.Child("labels"), spec.Template.Labels)
	r.taints(templatePath.Child("taints"), spec.Template.Taints)
	r.nodeResources(templatePath.Child("capacity"), spec.Template.Capacity)
	r.nodeResources(templatePath.Child("allocatable"), spec.Template.Allocatable)
	for name, amount := range spec.Template.Allocatable {
		if capacity, ok := spec.Template.Capacity[name]; ok && amount.Cmp(capacity) > 0 {
			r.invalid(templatePath.Child("allocatable").Key(string(name)), amount.String(), "must not be more than the capacity of "+capacity.String())
		}
	}
	for i, zone := range spec.Zones {
		r.each(specPath.Child("zones").Index(i), zone, append(validation.IsValidLabelValue(zone), complain(zone == "", "must not be empty")...))
	}
	return r.errs
}

func (r *report) nodeResources(path *field.Path, resources corev1.ResourceList) {
	for name, amount := range resources {
		at := path.Key(string(name))
		r.resourceName(at, name)
		r.each(at, name, complain(isBare(name) && !isCompute(name) && name != "pods", "must be a standard resource for nodes"))
		r.quantity(at, name, amount)
	}
}

// APIFault checks an APIFault.
func APIFault(fault *miniplanev1.APIFault) field.ErrorList {
	var r report
	spec := &fault.Spec
	for i, verb := range spec.Verbs {
		oneOf(&r, specPath.Child("verbs").Index(i), verb, "get", "list", "watch", "create", "update", "patch", "delete", "deletecollection")
	}
	for i, name := range spec.Resources {
		plural, _, _ := strings.Cut(name, "/")
		if dnsName(plural) != nil {
			r.invalid(specPath.Child("resources").Index(i), name, "must be a plural in lower case, such as pods, pods/status or deployments.apps")
		}
	}
	for i, name := range spec.Namespaces {
		r.need(specPath.Child("namespaces").Index(i), name, dnsLabel)
	}
	if spec.Status != 0 {
		within(&r, specPath.Child("status"), &spec.Status, 400, 599)
	} else if spec.AfterWrite {
		r.required(specPath.Child("status"), "afterWrite needs a code to answer with")
	} else if spec.Delay.Duration == 0 && !spec.DropWatch {
		r.required(specPath, "must have an effect: status, delay or dropWatch")
	}
	r.duration(specPath.Child("delay"), spec.Delay)
	if times := ptr.Deref(spec.Times, 1); times < 1 {
		r.invalid(specPath.Child("times"), times, "must be at least 1")
	}
	if share := ptr.Deref(spec.Probability, 1); share < 0 || share > 1 {
		r.invalid(specPath.Child("probability"), share, "must be between 0 and 1")
	}
	return r.errs
}
