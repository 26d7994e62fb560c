package policy

import (
	"context"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// CheckRights is the admission step that lets users point a policy or a binding only at params which
// they may read themselves: a denial's message could show them to anyone.
func (ps *Policies) CheckRights(ctx context.Context, a *registry.Admission) error {
	var refusal *field.Error
	switch o := a.Object.(type) {
	case *registrationv1.ValidatingAdmissionPolicy:
		old, _ := a.Old.(*registrationv1.ValidatingAdmissionPolicy)
		if o.Spec.ParamKind != nil && (old == nil || !ptr.Equal(o.Spec.ParamKind, old.Spec.ParamKind)) {
			refusal = ps.checkParamKind(a, o.Spec.ParamKind)
		}
	case *registrationv1.ValidatingAdmissionPolicyBinding:
		if o.Spec.ParamRef != nil { // upstream asks again though the reference has not changed
			refusal = ps.checkParamRef(ctx, a, &o.Spec)
		}
	}
	if refusal == nil {
		return nil
	}
	return apierrors.NewInvalid(a.Resource.GVK().GroupKind(), a.Key.Name, field.ErrorList{refusal})
}

func (ps *Policies) checkParamKind(a *registry.Admission, kind *registrationv1.ParamKind) *field.Error {
	read := &request.Info{User: a.Caller.User, Verb: "get", Namespace: "*", Name: "*"}
	ps.aim(read, kind)
	if ps.cluster.Authorizer.Authorize(read) == nil {
		return nil
	}
	return field.Forbidden(field.NewPath("spec", "paramKind"), fmt.Sprintf(
		`user %v must have "get" permission on all objects of the referenced paramKind (kind=%s, apiVersion=%s)`, match.UserOf(a), kind.Kind, kind.APIVersion))
}

func (ps *Policies) checkParamRef(ctx context.Context, a *registry.Admission, spec *registrationv1.ValidatingAdmissionPolicyBindingSpec) *field.Error {
	read := &request.Info{User: a.Caller.User, Verb: "get", Group: "*", Resource: "*", Namespace: spec.ParamRef.Namespace, Name: spec.ParamRef.Name}
	if read.Name == "" {
		read.Verb = "list"
	}
	var unknown string
	p, err := registry.Get[*registrationv1.ValidatingAdmissionPolicy](ctx, ps.cluster.Registry, kinds.AdmissionPolicies, kube.Key{Name: spec.PolicyName})
	if err != nil {
		unknown = "get policy " + spec.PolicyName
	} else if kind := p.Spec.ParamKind; kind != nil && !ps.aim(read, kind) {
		unknown = fmt.Sprintf("resolve paramKind &{%s %s}", kind.APIVersion, kind.Kind)
	}
	if ps.cluster.Authorizer.Authorize(read) == nil {
		return nil
	}
	at, user := field.NewPath("spec", "paramRef"), match.UserOf(a)
	if unknown != "" {
		return field.Forbidden(at, fmt.Sprintf(
			"unable to %s to determine minimum required permissions and user %v does not have %q permission for all groups, versions and resources", unknown, user, read.Verb))
	}
	return field.Forbidden(at, fmt.Sprintf("user %v does not have %q permission on the object referenced by paramRef", user, read.Verb))
}

// aim points a read at the resource of a kind and reports true, or else at all those of its group.
func (ps *Policies) aim(read *request.Info, kind *registrationv1.ParamKind) bool {
	read.Group, read.Resource = schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).Group, "*"
	res, err := resolve(ps.cluster.Catalog, kind)
	if err == nil {
		read.Resource = res.Plural
	}
	return err == nil
}
