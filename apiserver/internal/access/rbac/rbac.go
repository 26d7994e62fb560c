// Package rbac decides what a user may do, by the roles that are bound to it. Routes ask package
// access, which asks here.
package rbac

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Authorizer answers from the cached roles and bindings.
type Authorizer struct {
	registry                  *registry.Registry
	builtIn                   BuiltInRules
	clusterGrants, roleGrants func() map[grantee][]grant
}

// BuiltInRules returns the rules that a user has whatever has become of the stored roles.
type BuiltInRules func(*request.User) []rbacv1.PolicyRule

// DefaultsLabel marks the roles and bindings that every cluster has.
const DefaultsLabel = "kubernetes.io/bootstrapping"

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
func New(r *registry.Registry, builtIn BuiltInRules) *Authorizer {
	return &Authorizer{
		registry: r, builtIn: builtIn,
		clusterGrants: registry.Derive(r, kinds.ClusterRoleBindings, func(bindings []*rbacv1.ClusterRoleBinding) map[grantee][]grant {
			grants := map[grantee][]grant{}
			for _, b := range bindings {
				index(grants, kube.KeyOf(b), b.RoleRef, subjectsOf(b))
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

// subjectsOf leaves out the hosts where the default bindings of an older folder or snapshot name them.
func subjectsOf(b *rbacv1.ClusterRoleBinding) []rbacv1.Subject {
	return slices.DeleteFunc(slices.Clone(b.Subjects), func(s rbacv1.Subject) bool {
		return s.Name == identity.Hosts && b.Labels[DefaultsLabel] != "" && strings.HasPrefix(b.Name, "system:miniplane:")
	})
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

// Held returns every rule that a user has in a namespace.
func (a *Authorizer) Held(user *request.User, namespace string) []rbacv1.PolicyRule {
	held := slices.Clone(a.builtIn(user))
	for g := range a.grants(user, namespace) {
		rules, _ := a.rules(g.binding.Namespace, g.role)
		held = append(held, rules...)
	}
	return held
}

// Allows reports whether a rule allows a request.
func (a *Authorizer) Allows(info *request.Info) bool {
	_, allowed := a.allowing(info)
	return allowed
}

// Why names the binding that allows a request, if one does.
func (a *Authorizer) Why(info *request.Info) string {
	g, _ := a.allowing(info)
	if g.binding.Name == "" {
		return ""
	}
	binding, subject := fmt.Sprintf("ClusterRoleBinding %q", g.binding.Name), g.subject.Name
	if g.binding.Namespace != "" {
		binding = fmt.Sprintf("RoleBinding %q", g.binding.Name+"/"+g.binding.Namespace)
	}
	if g.subject.Namespace != "" {
		subject += "/" + g.subject.Namespace
	}
	return fmt.Sprintf("RBAC: allowed by %s of %s %q to %s %q", binding, g.role.Kind, g.role.Name, g.subject.Kind, subject)
}

// WhyNot names the roles that a user is bound to and that do not exist, if there are any.
func (a *Authorizer) WhyNot(info *request.Info) string {
	var missing []error
	for g := range a.grants(info.User, info.Namespace) {
		if _, exists := a.rules(g.binding.Namespace, g.role); !exists {
			missing = append(missing, fmt.Errorf("%s.%s %q not found", strings.ToLower(g.role.Kind), rbacv1.GroupName, g.role.Name))
		}
	}
	if missing == nil {
		return ""
	}
	return "RBAC: " + utilerrors.NewAggregate(missing).Error()
}

// allowing returns the grant that allows a request. Masters and built-in rules need none.
func (a *Authorizer) allowing(info *request.Info) (found grant, allowed bool) {
	if info.User.In(identity.Masters) || anyAllows(a.builtIn(info.User), info) {
		return found, true
	}
	for g := range a.grants(info.User, info.Namespace) {
		if rules, _ := a.rules(g.binding.Namespace, g.role); anyAllows(rules, info) {
			return g, true
		}
	}
	return found, false
}

func anyAllows(rules []rbacv1.PolicyRule, info *request.Info) bool {
	for i := range rules {
		if allows(&rules[i], info) {
			return true
		}
	}
	return false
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
		(covers(rule.Resources, info.FullResource()) || info.Subresource != "" && slices.Contains(rule.Resources, "*/"+info.Subresource)) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, info.Name))
}

func covers(list []string, value string) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}
