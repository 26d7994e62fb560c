package validate

import (
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// SelfAccessReview checks a SelfSubjectAccessReview.
func SelfAccessReview(review *authorizationv1.SelfSubjectAccessReview) field.ErrorList {
	return check(func(r *report) {
		r.question(review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes)
		r.noMetadata(review.ObjectMeta, "", "must be empty")
	})
}

// AccessReview checks a SubjectAccessReview.
func AccessReview(review *authorizationv1.SubjectAccessReview) field.ErrorList {
	return check(func(r *report) {
		r.questionAbout(&review.Spec)
		r.noMetadata(review.ObjectMeta, "", "must be empty")
	})
}

// LocalAccessReview checks a LocalSubjectAccessReview.
func LocalAccessReview(review *authorizationv1.LocalSubjectAccessReview) field.ErrorList {
	var r report
	r.questionAbout(&review.Spec)
	r.noMetadata(review.ObjectMeta, review.Namespace, "must be empty except for namespace")
	if asked := review.Spec.ResourceAttributes; asked != nil && asked.Namespace != review.Namespace {
		r.invalid(specPath.Child("resourceAttributes", "namespace"), asked.Namespace, "must match metadata.namespace")
	}
	if other := review.Spec.NonResourceAttributes; other != nil {
		r.invalid(specPath.Child("nonResourceAttributes"), other, "disallowed on this kind of request")
	}
	return r.errs
}

func (r *report) noMetadata(metadata metav1.ObjectMeta, namespace, detail string) {
	rest := metadata
	rest.ManagedFields, rest.Namespace = nil, namespace
	if !resource.SemanticEqual(rest, metav1.ObjectMeta{Namespace: namespace}) {
		r.invalid(field.NewPath("metadata"), metadata, detail)
	}
}

func (r *report) questionAbout(spec *authorizationv1.SubjectAccessReviewSpec) {
	r.question(spec.ResourceAttributes, spec.NonResourceAttributes)
	r.each(specPath.Child("user"), "", complain(spec.User == "" && len(spec.Groups) == 0, "at least one of user or group must be specified"))
}

func (r *report) question(asked *authorizationv1.ResourceAttributes, other *authorizationv1.NonResourceAttributes) {
	at := specPath.Child("resourceAttributes")
	if asked == nil {
		r.each(at, other, complain(other == nil, "exactly one of nonResourceAttributes or resourceAttributes must be specified"))
		return
	}
	r.each(specPath.Child("nonResourceAttributes"), other, complain(other != nil, "cannot be specified in combination with resourceAttributes"))
	oneForm := func(at *field.Path, raw string, requirements int) {
		if raw == "" && requirements == 0 {
			r.required(at.Child("requirements"), "when "+at.String()+" is specified, requirements or rawSelector is required")
		}
		r.each(at.Child("rawSelector"), raw, complain(raw != "" && requirements > 0, "may not specified at the same time as requirements"))
	}
	if selector, at := asked.FieldSelector, at.Child("fieldSelector"); selector != nil {
		oneForm(at, selector.RawSelector, len(selector.Requirements))
		for i, rule := range selector.Requirements {
			options := metavalidation.FieldSelectorValidationOptions{AllowUnknownOperatorInRequirement: true}
			r.add(metavalidation.ValidateFieldSelectorRequirement(rule, options, at.Child("requirements").Index(i))...)
		}
	}
	if selector, at := asked.LabelSelector, at.Child("labelSelector"); selector != nil {
		oneForm(at, selector.RawSelector, len(selector.Requirements))
		for i, rule := range selector.Requirements {
			options := metavalidation.LabelSelectorValidationOptions{AllowUnknownOperatorInRequirement: true}
			r.add(metavalidation.ValidateLabelSelectorRequirement(rule, options, at.Child("requirements").Index(i))...)
		}
	}
}
