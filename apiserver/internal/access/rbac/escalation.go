package rbac

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// PreventEscalation is the admission step that lets users grant only what they hold themselves,
// unless they may escalate the role or bind it.
func (a *Authorizer) PreventEscalation(_ context.Context, write *registry.Admission) error {
	user := write.Caller.User
	if write.Resource.Group != rbacv1.GroupName || write.Object == nil || user.In(identity.Masters) || onlyCollected(write.Object, write.Old) {
		return nil
	}
	exemption := &request.Info{
		User: user, Verb: "escalate", Group: rbacv1.GroupName, Resource: write.Resource.Plural, Namespace: write.Key.Namespace, Name: write.Key.Name,
	}
	var granted []rbacv1.PolicyRule
	var ref *rbacv1.RoleRef
	switch o := write.Object.(type) {
	case *rbacv1.Role:
		granted = o.Rules
	case *rbacv1.ClusterRole:
		granted = o.Rules
		if old, _ := write.Old.(*rbacv1.ClusterRole); o.AggregationRule != nil || old != nil && old.AggregationRule != nil {
			granted = everything() // it can come to hold any rule
		}
	case *rbacv1.RoleBinding:
		ref = &o.RoleRef
	case *rbacv1.ClusterRoleBinding:
		ref = &o.RoleRef
	}
	if ref != nil {
		exemption.Verb, exemption.Resource, exemption.Name = "bind", strings.ToLower(ref.Kind)+"s", ref.Name
	}
	if a.Allows(exemption) {
		return nil
	}
	if ref != nil {
		var exists bool
		granted, exists = a.rules(write.Key.Namespace, *ref)
		if !exists {
			return apierrors.NewNotFound(exemption.GVR().GroupResource(), ref.Name)
		}
	}
	if err := a.confirmHeld(user, write.Key.Namespace, granted); err != nil {
		return apierrors.NewForbidden(write.Resource.GroupResource(), write.Key.Name, err)
	}
	return nil
}

func (a *Authorizer) confirmHeld(user *request.User, namespace string, granted []rbacv1.PolicyRule) error {
	// The comparison takes each rule apart into every combination that it allows.
	const maxCombinations = 100_000
	combinations := 0
	for _, r := range granted {
		combinations += len(r.Verbs) * (len(r.APIGroups)*len(r.Resources)*max(1, len(r.ResourceNames)) + len(r.NonResourceURLs))
		if combinations > maxCombinations || combinations < 0 {
			return errors.New("the rules are too many to compare with the user's own: the limit is 100000 combinations")
		}
	}
	held, missing := validation.Covers(a.Held(user, namespace), granted)
	if held {
		return nil
	}
	lines := make([]string, len(missing))
	for i, r := range missing {
		lines[i] = fmt.Sprintf("{APIGroups:%q, Resources:%q, Verbs:%q}", r.APIGroups, r.Resources, r.Verbs)
		if len(r.NonResourceURLs) > 0 {
			lines[i] = fmt.Sprintf("{NonResourceURLs:%q, Verbs:%q}", r.NonResourceURLs, r.Verbs)
		}
	}
	slices.Sort(lines)
	return fmt.Errorf("user %q (groups=%q) is attempting to grant RBAC permissions not currently held:\n%s", user.Name, user.Groups, strings.Join(slices.Compact(lines), "\n"))
}

// onlyCollected reports whether an update changes no more than the garbage collector would.
func onlyCollected(o, old resource.Object) bool {
	if old == nil {
		return false
	}
	rest := o.DeepCopyObject().(resource.Object)
	rest.SetOwnerReferences(old.GetOwnerReferences())
	rest.SetFinalizers(old.GetFinalizers())
	rest.SetManagedFields(old.GetManagedFields())
	return equality.Semantic.DeepEqual(rest, old)
}

func everything() []rbacv1.PolicyRule {
	all := []string{"*"}
	return []rbacv1.PolicyRule{{Verbs: all, APIGroups: all, Resources: all}, {Verbs: all, NonResourceURLs: all}}
}
