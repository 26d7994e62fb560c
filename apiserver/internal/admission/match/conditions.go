package match

import (
	"context"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/internal/model/expression"
)

// Conditions compiles match conditions. One that does not compile fails each time that it is asked.
func Conditions(declared []registrationv1.MatchCondition, failure *registrationv1.FailurePolicyType, hasParams bool) matchconditions.Matcher {
	inputs := admissioncel.OptionalVariableDeclarations{HasParams: hasParams, HasAuthorizer: true}
	compiled := make([]admissioncel.CompilationResult, len(declared))
	for i := range declared {
		compiled[i] = expression.Compiler().CompileCELExpression((*matchconditions.MatchCondition)(&declared[i]), inputs, environment.StoredExpressions)
	}
	// The names would only label metrics that we don't serve.
	return matchconditions.NewMatcher(admissioncel.NewCondition(compiled), failure, "", "", "")
}

// Authorize answers the questions that an expression asks of `authorizer`.
func (c *Cluster) Authorize(_ context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	who := asked.GetUser()
	info := &request.Info{
		User: &request.User{Name: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: who.GetExtra()},
		Verb: asked.GetVerb(), Path: asked.GetPath(), Group: asked.GetAPIGroup(), Resource: asked.GetResource(),
		Subresource: asked.GetSubresource(), Namespace: asked.GetNamespace(), Name: asked.GetName(),
	}
	if c.Authorizer.Authorize(info) != nil {
		return authorizer.DecisionNoOpinion, "", nil
	}
	return authorizer.DecisionAllow, c.Authorizer.Roles.Why(info), nil
}
