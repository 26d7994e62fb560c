package registry

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// validateFinalizerDomains holds most built-in kinds to their rule that a finalizer names its owner.
func validateFinalizerDomains(res *resource.Resource, o resource.Object) (errs field.ErrorList) {
	groups := []string{
		"", "apps", "autoscaling", "batch", "certificates.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "networking.k8s.io",
		"rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io",
	}
	if res.AnyFinalizer || !slices.Contains(groups, res.Group) {
		return nil
	}
	for i, name := range o.GetFinalizers() {
		if !strings.Contains(name, "/") && !slices.Contains([]string{"kubernetes", metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}, name) {
			errs = append(errs, field.Invalid(field.NewPath("metadata", "finalizers").Index(i), name, "name is neither a standard finalizer name nor is it fully qualified"))
		}
	}
	return errs
}

// Rule may complete an object that is about to be validated, and returns its faults. old is nil in a create.
type Rule func(o, old resource.Object) field.ErrorList

func applyRules(rules []Rule, res *resource.Resource, o, old resource.Object) error {
	for _, rule := range rules {
		if err := invalid(res, o, rule(o, old)); err != nil {
			return err
		}
	}
	return nil
}

// invalid returns the error for an object's faults, or nil if it has none.
func invalid(res *resource.Resource, o resource.Object, errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	// Putting the message together takes the square of their number.
	const maxCauses = 500
	errs = errs[:min(len(errs), maxCauses)]
	for _, err := range errs {
		reword(err)
	}
	return apierrors.NewInvalid(res.Stored().GVK().GroupKind(), o.GetName(), errs)
}

// reword gives one of the libraries' errors the wording that it had in Kubernetes 1.34.
func reword(err *field.Error) {
	err.Detail = strings.Replace(err.Detail, "a valid label key must", "a qualified name must", 1)
	if rest, ok := strings.CutSuffix(err.Detail, " bytes"); ok && strings.Contains(rest, "must be no more than ") {
		err.Detail = rest + " characters"
	}
	if rest, ok := strings.CutPrefix(err.Field, "metadata.ownerReferences["); ok && strings.HasSuffix(rest, "]") {
		err.Field = "metadata.ownerReferences"
	} else if ok {
		_, name, _ := strings.Cut(rest, "].")
		err.Field, err.Type = "metadata.ownerReferences."+name, field.ErrorTypeInvalid
		if name == "apiVersion" {
			err.Detail = "version must not be empty"
		}
	}
	if err.Type == field.ErrorTypeDuplicate && strings.HasPrefix(err.Field, "status.conditions[") && strings.HasSuffix(err.Field, "]") {
		err.Field += ".type"
	}
}

func validateMetadataUpdate(res *resource.Resource, o, old resource.Object) field.ErrorList {
	path := field.NewPath("metadata")
	errs := apivalidation.ValidateObjectMetaAccessorUpdate(o, old, path)
	if !slices.Equal(o.GetFinalizers(), old.GetFinalizers()) {
		errs = append(errs, apivalidation.ValidateFinalizers(o.GetFinalizers(), path.Child("finalizers"))...)
		errs = append(errs, validateFinalizerDomains(res, o)...)
	}
	if name := o.GetGenerateName(); name != "" && name != old.GetGenerateName() {
		for _, message := range res.ValidName(name, true) {
			errs = append(errs, field.Invalid(path.Child("generateName"), name, message))
		}
	}
	return errs
}

func validateNew(res *resource.Resource, o resource.Object) error {
	errs := apivalidation.ValidateObjectMetaAccessor(o, res.Namespaced, res.ValidName, field.NewPath("metadata"))
	return invalid(res, o, slices.Concat(errs, validateFinalizerDomains(res, o), res.Validate(o), res.ValidateCreate(o)))
}

// validate refuses an update for the faults that it brings. A release with fewer rules and defaults may
// have stored the object, which must still take other changes and lose its finalizers.
func (op Op) validate(o, old resource.Object, rules func(o, old resource.Object) field.ErrorList) error {
	res := op.Resource
	all := func(o, old resource.Object) field.ErrorList {
		if equalMetadata(o, old) {
			return rules(o, old)
		}
		return append(validateMetadataUpdate(res, o, old), rules(o, old)...)
	}
	if len(all(o, old)) == 0 {
		return nil
	}
	old = old.DeepCopyObject().(resource.Object)
	res.Default(old)
	res.Trim(old)
	had := map[string]bool{}
	faults := append(validateMetadataUpdate(res, old, old), res.Validate(old)...)
	// A custom resource's schema has its own ratcheting, and a rule such as self > oldSelf fails on any object beside itself.
	if res.Custom == nil {
		faults = append(faults, res.ValidateUpdate(old, old)...)
	}
	if res.Custom == nil && res.Status != nil {
		faults = append(faults, res.Status.Validate(old, old)...)
	}
	for _, err := range faults {
		had[fault(err)] = true
	}
	return invalid(res, o, slices.DeleteFunc(all(o, old), func(err *field.Error) bool { return had[fault(err)] }))
}

// fault tells one error from another. Of a value with many fields, most have nothing to do with it.
func fault(err *field.Error) string {
	if text := err.Error(); !strings.Contains(text, " value: {") {
		return text
	}
	return err.Field + " " + err.Detail
}

func (op Op) warn(warnings []string) {
	for _, warning := range warnings {
		op.Caller.Warn(warning)
	}
}
