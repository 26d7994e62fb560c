package validate

import (
	"encoding/json"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/dynamic-resource-allocation/cel"
)

// DeviceClass checks a DeviceClass.
func DeviceClass(class *resourcev1.DeviceClass) field.ErrorList {
	var r report
	r.deviceSelectors(specPath.Child("selectors"), class.Spec.Selectors)
	deviceList(&r, specPath.Child("config"), class.Spec.Config, resourcev1.DeviceConfigMaxSize, func(at *field.Path, config resourcev1.DeviceClassConfiguration) {
		r.deviceConfig(at, config.DeviceConfiguration)
	})
	return r.errs
}

// deviceList checks each item of a list, and then its length.
func deviceList[T any](r *report, at *field.Path, items []T, most int, check func(*field.Path, T)) {
	for i, item := range items {
		check(at.Index(i), item)
	}
	if len(items) > most {
		r.add(field.TooMany(at, len(items), most))
	}
}

// deviceKeys reports the items that repeat a key. That is the named field of each or, with "", the item itself.
func deviceKeys[T any, K comparable](r *report, at *field.Path, items []T, name string, key func(T) K) {
	keys := seen[K]{}
	for i, item := range items {
		where := at.Index(i)
		if name != "" {
			where = where.Child(name)
		}
		unique(r, where, keys, key(item))
	}
}

func (r *report) deviceText(at *field.Path, text string, most int) {
	if len(text) > most {
		r.add(field.TooLong(at, "", most))
	}
}

func (r *report) deviceDriver(at *field.Path, name string) {
	r.present(at, name)
	r.deviceText(at, name, resourcev1.DriverNameMaxLength)
	r.each(at, name, dnsName(strings.ToLower(name)))
}

func (r *report) devicePool(at *field.Path, name string) {
	if !r.present(at, name) {
		return
	}
	r.deviceText(at, name, resourcev1.PoolNameMaxLength)
	for part := range strings.SplitSeq(name, "/") {
		r.each(at, part, dnsName(part))
	}
}

// deviceAttributeName checks the name of an attribute or a capacity. Upstream lets one with several slashes pass.
func (r *report) deviceAttributeName(at *field.Path, name string) {
	identifier := func(id string) {
		r.deviceText(at, id, resourcev1.DeviceMaxIDLength)
		r.each(at, id, content.IsCIdentifier(id))
	}
	switch domain, id, qualified := strings.Cut(name, "/"); {
	case name == "":
		r.required(at, "name required")
	case !qualified:
		identifier(name)
	case !strings.Contains(id, "/"):
		if domain == "" {
			r.required(at, "the domain must not be empty")
		} else {
			r.deviceDriver(at, domain)
		}
		if id == "" {
			r.required(at, "the name must not be empty")
		} else {
			identifier(id)
		}
	}
}

func (r *report) deviceSelectors(at *field.Path, selectors []resourcev1.DeviceSelector) {
	deviceList(r, at, selectors, resourcev1.DeviceSelectorsMaxSize, func(at *field.Path, selector resourcev1.DeviceSelector) {
		if selector.CEL == nil {
			r.required(at.Child("cel"), "")
		} else {
			r.deviceExpression(at.Child("cel", "expression"), selector.CEL.Expression)
		}
	})
}

func (r *report) deviceExpression(at *field.Path, text string) {
	if len(text) > resourcev1.CELSelectorExpressionMaxLength {
		r.add(field.TooLong(at, "", resourcev1.CELSelectorExpressionMaxLength))
		return
	}
	compiled := cel.GetCompiler(cel.Features{}).CompileCELExpression(text, cel.Options{EnvType: new(environment.NewExpressions)})
	if r.passes(func() { r.compileError(at, text, compiled.Error) }) && compiled.MaxCost > resourcev1.CELSelectorExpressionMaxCost {
		r.forbidden(at, "too complex, exceeds cost limit")
	}
}

func (r *report) deviceConfig(at *field.Path, config resourcev1.DeviceConfiguration) {
	at = at.Child("opaque")
	if config.Opaque == nil {
		r.required(at, "")
		return
	}
	r.deviceDriver(at.Child("driver"), config.Opaque.Driver)
	r.deviceData(at.Child("parameters"), config.Opaque.Parameters, resourcev1.OpaqueParametersMaxLength)
}

// deviceData checks what only a driver understands, which must be a JSON object.
func (r *report) deviceData(at *field.Path, data runtime.RawExtension, most int) {
	const omitted = "<value omitted>"
	var value json.RawMessage
	switch err := json.Unmarshal(data.Raw, &value); {
	case len(data.Raw) > most:
		r.add(field.TooLong(at, "", most))
	case len(data.Raw) == 0, string(value) == "null":
		r.required(at, "")
	case err != nil:
		r.invalid(at, omitted, "error parsing data as JSON: "+err.Error())
	case value[0] != '{':
		r.invalid(at, omitted, "must be a valid JSON object")
	}
}
