// Package aggregation fills a ClusterRole that has an aggregationRule with the rules of the roles that it selects.
package aggregation

import (
	"context"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/miniplane/miniplane/controllers/internal/selecting"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// Register adds the controller.
func Register(r *runner.Runner) {
	roles := runner.CachedClient(r, kube.ClusterRoles)
	task := r.Task(func(ctx context.Context) (time.Duration, error) {
		return 0, runner.Parallel(roles.List(), func(role *rbacv1.ClusterRole) (err error) {
			if role.AggregationRule == nil {
				return nil
			}
			changed := *role
			changed.Rules = aggregate(role, roles.Cache)
			if !equality.Semantic.DeepEqual(changed.Rules, role.Rules) {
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
				known := slices.ContainsFunc(rules, func(other rbacv1.PolicyRule) bool { return equality.Semantic.DeepEqual(rule, other) })
				if source.Name != role.Name && !known {
					rules = append(rules, rule)
				}
			}
		}
	}
	return rules
}
