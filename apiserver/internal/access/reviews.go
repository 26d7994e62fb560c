package access

import (
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// Endpoints returns the reviews of authorization.k8s.io.
func (a *Authorizer) Endpoints() []rest.Endpoint {
	named := func(kind, plural string, namespaced bool) resource.Names {
		return resource.Names{Group: authorizationv1.GroupName, Version: "v1", Kind: kind, Plural: plural, Namespaced: namespaced}
	}
	return []rest.Endpoint{
		rest.Review(a.Registry, named("SelfSubjectAccessReview", "selfsubjectaccessreviews", false), func(c *rest.Call, r *authorizationv1.SelfSubjectAccessReview) error {
			if err := invalidReview(r.Kind, validate.SelfAccessReview(r)); err != nil {
				return err
			}
			r.Status = a.review(c.User, r.Spec.ResourceAttributes, r.Spec.NonResourceAttributes)
			return nil
		}),
		rest.Review(a.Registry, named("SubjectAccessReview", "subjectaccessreviews", false), func(_ *rest.Call, r *authorizationv1.SubjectAccessReview) error {
			if err := invalidReview(r.Kind, validate.AccessReview(r)); err != nil {
				return err
			}
			r.Status = a.reviewOther(r.Spec)
			return nil
		}),
		rest.Review(a.Registry, named("LocalSubjectAccessReview", "localsubjectaccessreviews", true), func(c *rest.Call, r *authorizationv1.LocalSubjectAccessReview) error {
			r.Namespace = c.Namespace
			if err := invalidReview(r.Kind, validate.LocalAccessReview(r)); err != nil {
				return err
			}
			r.Status = a.reviewOther(r.Spec)
			return nil
		}),
		rest.Review(a.Registry, named("SelfSubjectRulesReview", "selfsubjectrulesreviews", false), a.reviewRules),
	}
}

func invalidReview(kind string, errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: authorizationv1.GroupName, Kind: kind}, "", errs)
}

func (a *Authorizer) reviewOther(spec authorizationv1.SubjectAccessReviewSpec) authorizationv1.SubjectAccessReviewStatus {
	return a.review(&request.User{Name: spec.User, Groups: spec.Groups}, spec.ResourceAttributes, spec.NonResourceAttributes)
}

func (a *Authorizer) review(user *request.User, r *authorizationv1.ResourceAttributes, other *authorizationv1.NonResourceAttributes) (status authorizationv1.SubjectAccessReviewStatus) {
	info := &request.Info{User: user}
	if r != nil {
		info.Verb, info.Group, info.Resource, info.Subresource, info.Namespace, info.Name = r.Verb, r.Group, r.Resource, r.Subresource, r.Namespace, r.Name
	} else {
		info.Verb, info.Path = other.Verb, other.Path
	}
	status.Allowed, status.Reason = a.decide(info)
	if status.Allowed {
		status.Reason = a.Roles.Why(info)
	}
	return status
}

func (a *Authorizer) reviewRules(c *rest.Call, review *authorizationv1.SelfSubjectRulesReview) error {
	if review.Spec.Namespace == "" {
		return apierrors.NewBadRequest("no namespace on request")
	}
	// What a host may do depends on its pods, and can't be put as rules.
	status := authorizationv1.SubjectRulesReviewStatus{Incomplete: c.User.In(identity.Hosts)}
	for _, r := range a.Roles.Held(c.User, review.Spec.Namespace) {
		if len(r.Resources) > 0 {
			status.ResourceRules = append(status.ResourceRules, authorizationv1.ResourceRule{
				Verbs: r.Verbs, APIGroups: r.APIGroups, Resources: r.Resources, ResourceNames: r.ResourceNames,
			})
		}
		if len(r.NonResourceURLs) > 0 {
			status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: r.Verbs, NonResourceURLs: r.NonResourceURLs})
		}
	}
	review.Status = status
	return nil
}
