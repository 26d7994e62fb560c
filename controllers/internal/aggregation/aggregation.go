// Package aggregation fills a ClusterRole that has an aggregationRule with the rules of the roles that it selects.
package aggregation

import (
	"context"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/miniplane/miniplane/controllers/internal/selecting"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// Register adds the controller.
func Register(r *runner.Runner) {
	roles := runner.CachedClient(r, kube.ClusterRoles)
	task := r.Task(func(ctx context.Context) (time.Duration, error) {
		aggregated := slices.DeleteFunc(slices.Clone(roles.List()), func(role *rbacv1.ClusterRole) bool { return role.AggregationRule == nil })
		return 0, runner.Parallel(aggregated, func(role *rbacv1.ClusterRole) (err error) {
			changed := *role
			changed.Rules = aggregate(role, roles.Cache)
			if !slices.EqualFunc(changed.Rules, role.Rules, sameRule) {
				_, err = roles.Update(ctx, &changed)
			}
			return err
		})
	})
	roles.OnChange(func(_, _ *rbacv1.ClusterRole) { task.Wake() })
}

func aggregate(role *rbacv1.ClusterRole, roles *kube.Cache[*rbacv1.ClusterRole]) (rules []rbacv1.PolicyRule) {
	for _, selector := range role.AggregationRule.ClusterRoleSelectors {
		for _, source := range roles.Select("", selecting.Selector(&selector)) {
			for _, rule := range source.Rules {
				known := slices.ContainsFunc(rules, func(other rbacv1.PolicyRule) bool { return sameRule(rule, other) })
				if source.Name != role.Name && !known {
					rules = append(rules, rule)
				}
			}
		}
	}
	return rules
}

// sameRule is spelt out because every start compares thousands of pairs, and reflection would show in its time.
func sameRule(a, b rbacv1.PolicyRule) bool {
	return slices.Equal(a.Resources, b.Resources) && slices.Equal(a.Verbs, b.Verbs) && slices.Equal(a.APIGroups, b.APIGroups) &&
		slices.Equal(a.ResourceNames, b.ResourceNames) && slices.Equal(a.NonResourceURLs, b.NonResourceURLs)
}
