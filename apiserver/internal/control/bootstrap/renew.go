package bootstrap

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// renew gives a stored object what this release wants it to have, and reports whether that changed it.
func renew(stored, wanted resource.Object) (changed bool) {
	if stored.GetAnnotations()[rbacv1.AutoUpdateAnnotationKey] == "false" {
		return false
	}
	switch o := stored.(type) {
	case *rbacv1.ClusterRole:
		return o.AggregationRule == nil && addRules(&o.Rules, wanted.(*rbacv1.ClusterRole).Rules)
	case *rbacv1.Role:
		return addRules(&o.Rules, wanted.(*rbacv1.Role).Rules)
	case *rbacv1.ClusterRoleBinding:
		binding := wanted.(*rbacv1.ClusterRoleBinding)
		return bind(&o.RoleRef, &o.Subjects, binding.RoleRef, binding.Subjects)
	case *rbacv1.RoleBinding:
		binding := wanted.(*rbacv1.RoleBinding)
		return bind(&o.RoleRef, &o.Subjects, binding.RoleRef, binding.Subjects)
	case *miniplanev1.NodeGroup:
		return set(&o.Spec.Replicas, wanted.(*miniplanev1.NodeGroup).Spec.Replicas)
	case *corev1.Endpoints:
		return set(&o.Subsets, wanted.(*corev1.Endpoints).Subsets)
	case *discoveryv1.EndpointSlice:
		slice := wanted.(*discoveryv1.EndpointSlice)
		changed = set(&o.Endpoints, slice.Endpoints)
		return set(&o.Ports, slice.Ports) || changed
	case *corev1.ConfigMap:
		if o.Name == extensionAuthentication {
			data := map[string]string{}
			maps.Copy(data, o.Data)
			maps.Copy(data, wanted.(*corev1.ConfigMap).Data)
			return set(&o.Data, data)
		}
	}
	return false
}

func set[T any](field *T, value T) (changed bool) {
	changed = !reflect.DeepEqual(*field, value)
	*field = value
	return changed
}

func addRules(stored *rules, wanted rules) (changed bool) {
	// Working out what covers what is slow, and as a rule they are the same.
	if slices.EqualFunc(*stored, wanted, sameRule) {
		return false
	}
	_, missing := validation.Covers(*stored, wanted)
	*stored = append(*stored, missing...)
	return len(missing) > 0
}

func sameRule(a, b rbacv1.PolicyRule) bool {
	return slices.Equal(a.Verbs, b.Verbs) && slices.Equal(a.APIGroups, b.APIGroups) && slices.Equal(a.Resources, b.Resources) &&
		slices.Equal(a.ResourceNames, b.ResourceNames) && slices.Equal(a.NonResourceURLs, b.NonResourceURLs)
}

func bind(role *rbacv1.RoleRef, subjects *[]rbacv1.Subject, wantedRole rbacv1.RoleRef, wantedSubjects []rbacv1.Subject) (changed bool) {
	if set(role, wantedRole) { // its subjects are not meant for our role, nor ours for its
		*subjects, changed = nil, true
	}
	for _, subject := range wantedSubjects {
		if !slices.Contains(*subjects, subject) {
			*subjects, changed = append(*subjects, subject), true
		}
	}
	return changed
}
