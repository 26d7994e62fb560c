package bootstrap

import (
	"cmp"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/access/rbac"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
)

type rules = []rbacv1.PolicyRule

const (
	read  = "get list watch"
	write = "create delete deletecollection patch update"
	core  = ""
)

// allow makes a rule of verbs and resources that are separated by spaces.
func allow(verbs, group, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources)}
}

func allowPaths(verbs, paths string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), NonResourceURLs: strings.Fields(paths)}
}

// only limits a rule to the objects of some names.
func only(rule rbacv1.PolicyRule, names string) rbacv1.PolicyRule {
	rule.ResourceNames = strings.Fields(names)
	return rule
}

func alsoIn(rule rbacv1.PolicyRule, group string) rbacv1.PolicyRule {
	rule.APIGroups = append(rule.APIGroups, group)
	return rule
}

func recordEvents() rbacv1.PolicyRule {
	return alsoIn(allow("create patch update", core, "events"), "events.k8s.io")
}

// role is a default ClusterRole or, with a namespace, Role, with whom it is bound to.
type role struct {
	namespace, name string
	rules           rules
	// feeds is the aggregated role that takes this one's rules.
	feeds      string
	aggregated bool
	// accounts are those of kube-system.
	users, groups, accounts []string
	// bindingName is the role's own unless given. boundToNobody makes a binding though it has no subjects.
	bindingName   string
	boundToNobody bool
}

const aggregateLabel = "rbac.authorization.k8s.io/aggregate-to-"

// objects returns the role, and its binding if it has one.
func (r role) objects() []object {
	made := object{kinds.ClusterRoles, r.clusterRole()}
	if r.namespace != "" {
		made = object{kinds.Roles, &rbacv1.Role{ObjectMeta: r.metadata(r.name), Rules: r.rules}}
	}
	subjects := r.subjects()
	if len(subjects) == 0 && !r.boundToNobody {
		return []object{made}
	}
	meta, ref := r.metadata(cmp.Or(r.bindingName, r.name)), rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: made.resource.Kind, Name: r.name}
	if r.namespace != "" {
		return []object{made, {kinds.RoleBindings, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}}}
	}
	return []object{made, {kinds.ClusterRoleBindings, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}}}
}

func (r role) metadata(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: r.namespace, Name: name,
		Labels:      map[string]string{rbac.DefaultsLabel: "rbac-defaults"},
		Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"},
	}
}

func (r role) clusterRole() *rbacv1.ClusterRole {
	made := &rbacv1.ClusterRole{ObjectMeta: r.metadata(r.name), Rules: r.rules}
	if r.feeds != "" {
		made.Labels[aggregateLabel+r.feeds] = "true"
	}
	if r.aggregated {
		made.AggregationRule = &rbacv1.AggregationRule{
			ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{aggregateLabel + r.name: "true"}}},
		}
	}
	return made
}

func (r role) subjects() (subjects []rbacv1.Subject) {
	for _, user := range r.users {
		subjects = append(subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user})
	}
	for _, group := range r.groups {
		subjects = append(subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group})
	}
	for _, account := range r.accounts {
		subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: account})
	}
	return subjects
}
