// Package policy enforces ValidatingAdmissionPolicies. A policy and its params are read from the store,
// so each holds from the moment that its write is answered.
//
// Upstream's library compiles and runs the expressions. Its package of this name is not used, since it
// reads through informers, and importing it builds a fake client in every process.
package policy

import (
	"cmp"
	"context"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// Policies is the step of the admission plugin.
type Policies struct {
	cluster  *match.Cluster
	policies func() []*policy
	bindings func() map[string][]*binding
}

// policy is a stored one, ready to be matched.
type policy struct {
	*registrationv1.ValidatingAdmissionPolicy
	// criteria are nil for a policy without constraints, which only an earlier release would store.
	criteria *match.Criteria
	program  func() *program
}

type binding struct {
	*registrationv1.ValidatingAdmissionPolicyBinding
	criteria *match.Criteria
}

// New returns the step, which follows the stored policies and bindings.
func New(cluster *match.Cluster) *Policies {
	var known map[*registrationv1.ValidatingAdmissionPolicy]*policy // so that a change to one compiles no other
	return &Policies{
		cluster: cluster,
		policies: registry.Derive(cluster.Registry, kinds.AdmissionPolicies, func(all []*registrationv1.ValidatingAdmissionPolicy) (policies []*policy) {
			earlier := known
			known = map[*registrationv1.ValidatingAdmissionPolicy]*policy{}
			for _, stored := range all {
				known[stored] = cmp.Or(earlier[stored], newPolicy(stored))
				policies = append(policies, known[stored])
			}
			return policies
		}),
		bindings: registry.Derive(cluster.Registry, kinds.AdmissionPolicyBindings, bindingsByPolicy),
	}
}

func newPolicy(stored *registrationv1.ValidatingAdmissionPolicy) *policy {
	p := &policy{ValidatingAdmissionPolicy: stored, program: sync.OnceValue(func() *program { return compile(&stored.Spec) })}
	if constraints := stored.Spec.MatchConstraints; constraints != nil && len(constraints.ResourceRules) > 0 {
		p.criteria = match.NewCriteria(*constraints)
	}
	return p
}

func bindingsByPolicy(all []*registrationv1.ValidatingAdmissionPolicyBinding) map[string][]*binding {
	bindings := map[string][]*binding{}
	for _, stored := range all {
		criteria := match.NewCriteria(*cmp.Or(stored.Spec.MatchResources, &registrationv1.MatchResources{}))
		bindings[stored.Spec.PolicyName] = append(bindings[stored.Spec.PolicyName], &binding{stored, criteria})
	}
	return bindings
}

// Exempt reports whether a write passes no policy: none may stand in the way of its own removal, or of
// a question about a user or their rights.
func Exempt(a *registry.Admission) bool {
	return a.Resource == kinds.AdmissionPolicies || a.Resource == kinds.AdmissionPolicyBindings || match.IsReview(a)
}

// Validate judges a write by every policy that is bound to it, and returns the first denial.
func (ps *Policies) Validate(ctx context.Context, a *registry.Admission) error {
	bindings := ps.bindings()
	if len(bindings) == 0 || Exempt(a) {
		return nil
	}
	j := &judgement{cluster: ps.cluster, request: ps.cluster.Request(ctx, a)}
	for _, p := range ps.policies() {
		if len(bindings[p.Name]) == 0 || p.criteria == nil || !p.criteria.MayConcern(a) {
			continue
		}
		if err := j.apply(ctx, p, bindings[p.Name]); err != nil {
			return err
		}
	}
	return j.conclude()
}
