// Package validate holds the rules that objects of the built-in kinds must obey. It reports every
// bad field at once, under the path and the kind of error that Kubernetes 1.34 gives.
//
// Objects arrive with their defaults filled in. The server checks their metadata.
package validate

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/internalform"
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

func (r *report) add(errs ...*field.Error) {
	for _, err := range errs {
		err.BadValue = internalform.Of(err.BadValue)
	}
	r.errs = append(r.errs, errs...)
}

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
	if validation.IsValidPercent(value.StrVal) != nil {
		return value.IntValue()
	}
	percent, _ := strconv.Atoi(strings.TrimSuffix(value.StrVal, "%")) // the largest there is, if it is larger
	if atMostAll && percent > 100 {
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

// ip checks an address in one of the older fields, which allow leading zeros.
func (r *report) ip(at *field.Path, text string) {
	if _, err := netip.ParseAddr(text); err != nil || strings.Contains(text, "%") {
		r.add(validation.IsValidIPForLegacyField(at, text, false, nil)...)
	}
}

func (r *report) cidr(at *field.Path, text string) {
	r.add(validation.IsValidCIDRForLegacyField(at, text, false, nil)...)
}

// reachable checks that an address could belong to another machine.
func (r *report) reachable(at *field.Path, text string) {
	switch address := netutils.ParseIPSloppy(text); {
	case address == nil:
		r.invalid(at, text, "must be a valid IP address")
	case address.IsUnspecified():
		r.invalid(at, text, fmt.Sprintf("may not be unspecified (%s)", text))
	case address.IsLoopback():
		r.invalid(at, text, "may not be in the loopback range (127.0.0.0/8, ::1/128)")
	case address.IsLinkLocalUnicast():
		r.invalid(at, text, "may not be in the link-local range (169.254.0.0/16, fe80::/10)")
	case address.IsLinkLocalMulticast():
		r.invalid(at, text, "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)")
	}
}

// passes reports whether some rules find nothing.
func (r *report) passes(rules func()) bool {
	before := len(r.errs)
	rules()
	return len(r.errs) == before
}

// allPresent takes a field's name, then its value, and so on.
func (r *report) allPresent(at *field.Path, namesAndValues ...string) {
	for pair := range slices.Chunk(namesAndValues, 2) {
		r.present(at.Child(pair[0]), pair[1])
	}
}

// noneOf forbids each part that is set.
func (r *report) noneOf(at *field.Path, detail string, parts ...choice) {
	for _, part := range parts {
		if part.set {
			r.forbidden(at.Child(part.name), detail)
		}
	}
}

func (r *report) tooLong(at *field.Path, text string, most int) {
	if len(text) > most {
		r.add(field.TooLong(at, "", most))
	}
}

// tooMany reports whether it has found a list to be too long.
func (r *report) tooMany(at *field.Path, length, most int) bool {
	if length > most {
		r.add(field.TooMany(at, length, most))
	}
	return length > most
}

func positive[N integer](r *report, at *field.Path, n *N, detail string) {
	if n != nil && *n <= 0 {
		r.invalid(at, int64(*n), detail)
	}
}

// ifSet checks an optional value, which may not be empty unless its format allows that.
func (r *report) ifSet(at *field.Path, value *string, format func(string) []string) {
	if value != nil {
		r.each(at, *value, format(*value))
	}
}

// complain returns a complaint if there is cause for it.
func complain(cause bool, complaint string) []string {
	if !cause {
		return nil
	}
	return []string{complaint}
}

// choice is one of several fields of which a single one may be set.
type choice struct {
	name string
	set  bool
}

// single returns the name of the first choice that is set, and reports the others.
func (r *report) single(at *field.Path, what string, choices ...choice) (chosen string) {
	for _, c := range choices {
		if c.set && chosen != "" {
			r.forbidden(at.Child(c.name), "may not specify more than 1 "+what+" type")
		} else if c.set {
			chosen = c.name
		}
	}
	if chosen == "" {
		r.required(at, "must specify a "+what+" type")
	}
	return chosen
}
