// Package rbac decides what a user may do, by the roles that are bound to it.
package rbac

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/request"
	"github.com/miniplane/miniplane/internal/identity"
	"github.com/miniplane/miniplane/internal/kube"
)

// Authorizer answers from the cached roles and bindings.
type Authorizer struct {
	registry                  *registry.Registry
	clusterGrants, roleGrants func() map[grantee][]grant
}

// grantee is a user or a group, within a namespace or everywhere.
type grantee struct {
	namespace, name string
	group           bool
}

// grant is one subject of one binding.
type grant struct {
	binding kube.Key
	role    rbacv1.RoleRef
	subject rbacv1.Subject
}

// New returns an authorizer.
func New(r *registry.Registry) *Authorizer {
	return &Authorizer{
		registry: r,
		clusterGrants: registry.Derive(r, kinds.ClusterRoleBindings, func(bindings []*rbacv1.ClusterRoleBinding) map[grantee][]grant {
			grants := map[grantee][]grant{}
			for _, b := range bindings {
				index(grants, kube.KeyOf(b), b.RoleRef, b.Subjects)
			}
			return grants
		}),
		roleGrants: registry.Derive(r, kinds.RoleBindings, func(bindings []*rbacv1.RoleBinding) map[grantee][]grant {
			grants := map[grantee][]grant{}
			for _, b := range bindings {
				index(grants, kube.KeyOf(b), b.RoleRef, b.Subjects)
			}
			return grants
		}),
	}
}

func index(grants map[grantee][]grant, binding kube.Key, role rbacv1.RoleRef, subjects []rbacv1.Subject) {
	for _, subject := range subjects {
		to := grantee{namespace: binding.Namespace, name: subject.Name, group: subject.Kind == rbacv1.GroupKind}
		if subject.Kind == rbacv1.ServiceAccountKind {
			if subject.Namespace == "" {
				subject.Namespace = binding.Namespace
			}
			to.name = request.ServiceAccountPrefix + subject.Namespace + ":" + subject.Name
		}
		grants[to] = append(grants[to], grant{binding, role, subject})
	}
}

// grants yields what is bound to a user everywhere, and in a namespace if one is given.
func (a *Authorizer) grants(user *request.User, namespace string) iter.Seq[grant] {
	return func(yield func(grant) bool) {
		within := func(grants map[grantee][]grant, namespace string) bool {
			for i := -1; i < len(user.Groups); i++ {
				to := grantee{namespace: namespace, name: user.Name}
				if i >= 0 {
					to.name, to.group = user.Groups[i], true
				}
				for _, g := range grants[to] {
					if !yield(g) {
						return false
					}
				}
			}
			return true
		}
		if within(a.clusterGrants(), "") && namespace != "" {
			within(a.roleGrants(), namespace)
		}
	}
}

// rules returns the rules of the role that a binding in a namespace refers to, if it exists.
func (a *Authorizer) rules(namespace string, ref rbacv1.RoleRef) ([]rbacv1.PolicyRule, bool) {
	if ref.Kind == kinds.Roles.Kind {
		if role, ok := registry.Cached[*rbacv1.Role](a.registry, kinds.Roles, kube.Key{Namespace: namespace, Name: ref.Name}); ok {
			return role.Rules, true
		}
	} else if role, ok := registry.Cached[*rbacv1.ClusterRole](a.registry, kinds.ClusterRoles, kube.Key{Name: ref.Name}); ok {
		return role.Rules, true
	}
	return nil, false
}

// held returns every rule that a user has in a namespace.
func (a *Authorizer) held(user *request.User, namespace string) (held []rbacv1.PolicyRule) {
	for g := range a.grants(user, namespace) {
		rules, _ := a.rules(g.binding.Namespace, g.role)
		held = append(held, rules...)
	}
	return held
}

// allowing returns the grant that allows a request. Masters need none.
func (a *Authorizer) allowing(info *request.Info) (found grant, allowed bool) {
	if info.User.In(identity.Masters) {
		return found, true
	}
	for g := range a.grants(info.User, info.Namespace) {
		rules, _ := a.rules(g.binding.Namespace, g.role)
		for i := range rules {
			if allows(&rules[i], info) {
				return g, true
			}
		}
	}
	return found, false
}

// Allows reports whether the request's user may make it.
func (a *Authorizer) Allows(info *request.Info) bool {
	_, allowed := a.allowing(info)
	return allowed
}

// Authorize is Allows with the error for the client.
func (a *Authorizer) Authorize(info *request.Info) error {
	if a.Allows(info) {
		return nil
	}
	return Forbidden(info, "")
}

// Forbidden returns the error that refuses a request, with a reason if there is more to say.
func Forbidden(info *request.Info, reason string) error {
	what := fmt.Sprintf("path %q", info.Path)
	if info.Resource != "" {
		what = fmt.Sprintf("resource %q in API group %q at the cluster scope", fullResource(info), info.Group)
		if info.Namespace != "" {
			what = fmt.Sprintf("resource %q in API group %q in the namespace %q", fullResource(info), info.Group, info.Namespace)
		}
	}
	if reason != "" {
		what += ": " + reason
	}
	return apierrors.NewForbidden(info.GVR().GroupResource(), info.Name, fmt.Errorf("User %q cannot %s %s", info.User.Name, info.Verb, what))
}

func fullResource(info *request.Info) string {
	if info.Subresource == "" {
		return info.Resource
	}
	return info.Resource + "/" + info.Subresource
}

func allows(rule *rbacv1.PolicyRule, info *request.Info) bool {
	if !covers(rule.Verbs, info.Verb) {
		return false
	}
	if info.Resource == "" {
		return slices.ContainsFunc(rule.NonResourceURLs, func(url string) bool {
			return url == info.Path || strings.HasSuffix(url, "*") && strings.HasPrefix(info.Path, strings.TrimRight(url, "*"))
		})
	}
	return covers(rule.APIGroups, info.Group) &&
		(covers(rule.Resources, fullResource(info)) || info.Subresource != "" && slices.Contains(rule.Resources, "*/"+info.Subresource)) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, info.Name))
}

func covers(list []string, value string) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}
