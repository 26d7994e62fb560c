// Package validate holds the rules that objects of the built-in kinds must obey. It reports every
// bad field at once, under the path and the kind of error that Kubernetes 1.34 gives.
//
// Objects arrive with their defaults filled in. The server checks their metadata.
package validate

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// Paths are never changed, so these are shared.
var (
	specPath        = field.NewPath("spec")
	statusPath      = field.NewPath("status")
	namePath        = field.NewPath("metadata", "name")
	annotationsPath = field.NewPath("metadata", "annotations")
)

// report gathers what is wrong with one object.
type report struct{ errs field.ErrorList }

// check runs rules against a fresh report.
func check(rules func(r *report)) field.ErrorList {
	var r report
	rules(&r)
	return r.errs
}

func (r *report) add(errs ...*field.Error) { r.errs = append(r.errs, errs...) }

func (r *report) invalid(at *field.Path, value any, detail string) {
	r.add(field.Invalid(at, value, detail))
}
func (r *report) required(at *field.Path, detail string)  { r.add(field.Required(at, detail)) }
func (r *report) forbidden(at *field.Path, detail string) { r.add(field.Forbidden(at, detail)) }

// each reports every complaint about a value.
func (r *report) each(at *field.Path, value any, complaints []string) {
	for _, complaint := range complaints {
		r.invalid(at, value, complaint)
	}
}

// present reports an empty value as missing.
func (r *report) present(at *field.Path, value string) bool {
	if value == "" {
		r.required(at, "")
	}
	return value != ""
}

// need checks a value that must be given.
func (r *report) need(at *field.Path, value string, format func(string) []string) {
	if r.present(at, value) {
		r.each(at, value, format(value))
	}
}

// may checks a value that can be left out.
func (r *report) may(at *field.Path, value string, format func(string) []string) {
	if value != "" {
		r.each(at, value, format(value))
	}
}

func (r *report) port(at *field.Path, port int32) {
	r.each(at, port, validation.IsValidPortNum(int(port)))
}

func (r *report) portOrName(at *field.Path, port intstr.IntOrString) {
	if port.Type == intstr.Int {
		r.port(at, port.IntVal)
	} else {
		r.each(at, port.StrVal, validation.IsValidPortName(port.StrVal))
	}
}

func (r *report) labels(at *field.Path, labels map[string]string) {
	r.add(metavalidation.ValidateLabels(labels, at)...)
}

func (r *report) selector(at *field.Path, selector *metav1.LabelSelector) {
	r.add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, at)...)
}

// relative refuses a path that could leave its volume.
func (r *report) relative(at *field.Path, path string) {
	if strings.HasPrefix(path, "/") {
		r.invalid(at, path, "must be a relative path")
	}
	r.noBacksteps(at, path)
}

func (r *report) noBacksteps(at *field.Path, path string) {
	if strings.Contains(path, "..") && slices.Contains(strings.Split(path, "/"), "..") {
		r.invalid(at, path, "must not contain '..'")
	}
}

// share checks a number of pods or a percentage of them, and returns the figure.
func (r *report) share(at *field.Path, value *intstr.IntOrString, atMostAll bool) int {
	if value == nil {
		return 0
	}
	if value.Type == intstr.Int {
		nonNegative(r, at, value.IntVal)
		return int(value.IntVal)
	}
	r.each(at, value, validation.IsValidPercent(value.StrVal))
	percent, err := intstr.GetScaledValueFromIntOrPercent(value, 100, true)
	if err == nil && atMostAll && percent > 100 {
		r.invalid(at, value, "must not be greater than 100%")
	}
	return percent
}

type integer interface{ ~int32 | ~int64 }

func nonNegative[N integer](r *report, at *field.Path, n N) {
	if n < 0 {
		r.invalid(at, int64(n), apivalidation.IsNegativeErrorMsg)
	}
}

func nonNegativeIfSet[N integer](r *report, at *field.Path, n *N) {
	if n != nil {
		nonNegative(r, at, *n)
	}
}

func within[N integer](r *report, at *field.Path, n *N, low, high N) {
	if n != nil && (*n < low || *n > high) {
		r.invalid(at, int64(*n), fmt.Sprintf("must be between %d and %d, inclusive", low, high))
	}
}

func oneOf[S ~string](r *report, at *field.Path, value S, allowed ...S) {
	if !slices.Contains(allowed, value) {
		r.add(field.NotSupported(at, value, slices.Clone(allowed)))
	}
}

func oneOfIfSet[S ~string](r *report, at *field.Path, value *S, allowed ...S) {
	if value != nil {
		oneOf(r, at, *value, allowed...)
	}
}

// needOneOf tells a missing value from a wrong one.
func needOneOf[S ~string](r *report, at *field.Path, value S, allowed ...S) {
	if r.present(at, string(value)) {
		oneOf(r, at, value, allowed...)
	}
}

func immutable[T any](r *report, at *field.Path, value, old T) {
	r.add(apivalidation.ValidateImmutableField(value, old, at)...)
}

// frozen is immutable for the kinds that upstream answers with Forbidden.
func frozen[T any](r *report, at *field.Path, value, old T, detail string) {
	if !resource.SemanticEqual(value, old) {
		r.forbidden(at, detail)
	}
}

// seen finds repeats.
type seen[K comparable] map[K]struct{}

func (s seen[K]) again(key K) bool {
	_, again := s[key]
	s[key] = struct{}{}
	return again
}

func unique[K comparable](r *report, at *field.Path, s seen[K], key K) {
	if s.again(key) {
		r.add(field.Duplicate(at, key))
	}
}

// given counts the alternatives that are set.
func given(alternatives ...bool) (n int) {
	for _, set := range alternatives {
		if set {
			n++
		}
	}
	return n
}

// dnsLabel is validation.IsDNS1123Label, which runs only to word a complaint: names are checked on
// every write of a pod, and its regular expression is slow.
func dnsLabel(name string) []string {
	if isLabel(name) && len(name) <= validation.DNS1123LabelMaxLength {
		return nil
	}
	return validation.IsDNS1123Label(name)
}

// dnsName is validation.IsDNS1123Subdomain, sped up as dnsLabel is.
func dnsName(name string) []string {
	for label := range strings.SplitSeq(name, ".") {
		if !isLabel(label) || len(name) > validation.DNS1123SubdomainMaxLength {
			return validation.IsDNS1123Subdomain(name)
		}
	}
	return nil
}

func isLabel(s string) bool {
	for i := range len(s) {
		if c := s[i]; (c < 'a' || c > 'z') && (c < '0' || c > '9') && (c != '-' || i == 0 || i == len(s)-1) {
			return false
		}
	}
	return s != ""
}

func ipAddress(text string) []string {
	if address, err := netip.ParseAddr(text); err != nil || address.Zone() != "" {
		return []string{"must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)"}
	}
	return nil
}

func cidr(text string) []string {
	if _, err := netip.ParsePrefix(text); err != nil {
		return []string{"must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)"}
	}
	return nil
}

// reachableAddress is an address that could belong to another machine.
func reachableAddress(text string) []string {
	switch address, err := netip.ParseAddr(text); {
	case err != nil:
		return ipAddress(text)
	case address.IsUnspecified():
		return []string{fmt.Sprintf("may not be unspecified (%s)", text)}
	case address.IsLoopback():
		return []string{"may not be in the loopback range (127.0.0.0/8, ::1/128)"}
	case address.IsLinkLocalUnicast(), address.IsLinkLocalMulticast():
		return []string{"may not be in the link-local range (169.254.0.0/16, fe80::/10)"}
	}
	return nil
}
