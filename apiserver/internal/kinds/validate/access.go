package validate

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Role checks a Role.
func Role(role *rbacv1.Role) field.ErrorList {
	return check(func(r *report) { r.rules(role.Rules, true) })
}

// ClusterRole checks a ClusterRole.
func ClusterRole(role *rbacv1.ClusterRole) field.ErrorList {
	var r report
	r.rules(role.Rules, false)
	if aggregation := role.AggregationRule; aggregation != nil {
		at := field.NewPath("aggregationRule", "clusterRoleSelectors")
		if len(aggregation.ClusterRoleSelectors) == 0 {
			r.required(at, "at least one clusterRoleSelector required if aggregationRule is non-nil")
		}
		for i := range aggregation.ClusterRoleSelectors {
			r.selector(at.Index(i), &aggregation.ClusterRoleSelectors[i])
			if _, err := metav1.LabelSelectorAsSelector(&aggregation.ClusterRoleSelectors[i]); err != nil {
				r.invalid(at.Index(i), nil, "invalid label selector.")
			}
		}
	}
	return r.errs
}

func (r *report) rules(rules []rbacv1.PolicyRule, namespaced bool) {
	for i, rule := range rules {
		at := field.NewPath("rules").Index(i)
		if len(rule.Verbs) == 0 {
			r.required(at.Child("verbs"), "verbs must contain at least one value")
		}
		if urls := rule.NonResourceURLs; len(urls) > 0 {
			if namespaced {
				r.invalid(at.Child("nonResourceURLs"), urls, "namespaced rules cannot apply to non-resource URLs")
			}
			if len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0 {
				r.invalid(at.Child("nonResourceURLs"), urls, "rules cannot apply to both regular resources and non-resource URLs")
			}
			continue
		}
		if len(rule.APIGroups) == 0 {
			r.required(at.Child("apiGroups"), "resource rules must supply at least one api group")
		}
		if len(rule.Resources) == 0 {
			r.required(at.Child("resources"), "resource rules must supply at least one resource")
		}
	}
}

// RoleBinding checks a RoleBinding.
func RoleBinding(binding *rbacv1.RoleBinding) field.ErrorList {
	return check(func(r *report) { r.binding(binding, "Role", "ClusterRole") })
}

// ClusterRoleBinding checks a ClusterRoleBinding.
func ClusterRoleBinding(binding *rbacv1.ClusterRoleBinding) field.ErrorList {
	return check(func(r *report) { r.binding((*rbacv1.RoleBinding)(binding), "ClusterRole") })
}

func (r *report) binding(binding *rbacv1.RoleBinding, roleKinds ...string) {
	at := field.NewPath("roleRef")
	oneOf(r, at.Child("apiGroup"), binding.RoleRef.APIGroup, rbacv1.GroupName)
	oneOf(r, at.Child("kind"), binding.RoleRef.Kind, roleKinds...)
	r.need(at.Child("name"), binding.RoleRef.Name, content.IsPathSegmentName)
	for i, subject := range binding.Subjects {
		at := field.NewPath("subjects").Index(i)
		r.present(at.Child("name"), subject.Name)
		oneOf(r, at.Child("kind"), subject.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind)
		switch subject.Kind {
		case rbacv1.ServiceAccountKind:
			r.may(at.Child("name"), subject.Name, dnsName)
			oneOf(r, at.Child("apiGroup"), subject.APIGroup, "")
			if binding.Namespace == "" {
				r.present(at.Child("namespace"), subject.Namespace)
			}
		case rbacv1.UserKind, rbacv1.GroupKind:
			oneOf(r, at.Child("apiGroup"), subject.APIGroup, rbacv1.GroupName)
		}
	}
}

// RoleBindingUpdate keeps the role.
func RoleBindingUpdate(binding, old *rbacv1.RoleBinding) field.ErrorList {
	return check(func(r *report) {
		r.each(field.NewPath("roleRef"), binding.RoleRef, complain(binding.RoleRef != old.RoleRef, "cannot change roleRef"))
	})
}

// ClusterRoleBindingUpdate keeps the role.
func ClusterRoleBindingUpdate(binding, old *rbacv1.ClusterRoleBinding) field.ErrorList {
	return RoleBindingUpdate((*rbacv1.RoleBinding)(binding), (*rbacv1.RoleBinding)(old))
}
