package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/common/types"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/internal/model/expression"
)

// program is the compiled expressions of one policy. One that does not compile fails when it is run.
type program struct {
	spec                               *registrationv1.ValidatingAdmissionPolicySpec
	conditions                         matchconditions.Matcher
	validations, messages, annotations admissioncel.ConditionEvaluator
}

// input is what the expressions read. params and namespace may be nil.
type input struct {
	values     *admission.VersionedAttributes
	resource   schema.GroupVersionResource
	params     runtime.Object
	namespace  *corev1.Namespace
	authorizer authorizer.UnconditionalAuthorizer
}

// result is what a policy says of one input.
type result struct {
	failures    []failure
	annotations map[string]string
	// brokenAnnotation is the first error in an audit annotation, if errors count.
	brokenAnnotation string
}

// failure is a validation that was false, or an error that counts as one.
type failure struct {
	index   int
	message string
	reason  metav1.StatusReason
}

func ignoresErrors(spec *registrationv1.ValidatingAdmissionPolicySpec) bool {
	return ptr.Deref(spec.FailurePolicy, "") == registrationv1.Ignore
}

func compile(spec *registrationv1.ValidatingAdmissionPolicySpec) *program {
	inputs := admissioncel.OptionalVariableDeclarations{HasParams: spec.ParamKind != nil, HasAuthorizer: true}
	compiler := expression.NewComposer()
	for _, variable := range spec.Variables {
		compiler.CompileAndStoreVariable(expression.Variable(variable.Name, variable.Expression), inputs, environment.StoredExpressions)
	}
	var validations, annotations []admissioncel.ExpressionAccessor
	messages := make([]admissioncel.ExpressionAccessor, len(spec.Validations))
	for i, validation := range spec.Validations {
		validations = append(validations, expression.Condition(validation.Expression))
		if validation.MessageExpression != "" {
			messages[i] = expression.Message(validation.MessageExpression)
		}
	}
	for _, annotation := range spec.AuditAnnotations {
		annotations = append(annotations, expression.AuditValue(annotation.ValueExpression))
	}
	return &program{
		spec:        spec,
		conditions:  match.Conditions(spec.MatchConditions, spec.FailurePolicy, inputs.HasParams),
		validations: compiler.CompileCondition(validations, inputs, environment.StoredExpressions),
		messages:    compiler.CompileCondition(messages, admissioncel.OptionalVariableDeclarations{HasParams: inputs.HasParams}, environment.StoredExpressions),
		annotations: compiler.CompileCondition(annotations, inputs, environment.StoredExpressions),
	}
}

func (p *program) run(ctx context.Context, in input) (r result) {
	selected := p.conditions.Match(ctx, in.values, in.params, in.authorizer)
	err := selected.Error
	if selected.Matches {
		if r.failures, err = p.validate(ctx, in); err == nil {
			err = p.annotate(ctx, in, &r)
		}
	}
	switch {
	case err == nil:
		return r
	case ignoresErrors(p.spec):
		return result{}
	}
	return result{failures: []failure{{message: err.Error()}}}
}

// evaluate runs a list of expressions within a budget, and returns what is left of that.
func (in input) evaluate(ctx context.Context, list admissioncel.ConditionEvaluator, budget int64) ([]admissioncel.EvaluationResult, int64, error) {
	request := admissioncel.CreateAdmissionRequest(in.values.Attributes, metav1.GroupVersionResource(in.resource), metav1.GroupVersionKind(in.values.VersionedKind))
	return list.ForInput(ctx, in.values, request, admissioncel.OptionalVariableBindings{VersionedParams: in.params, Authorizer: in.authorizer}, in.namespace, budget)
}

// validate returns an error only for what stops all the validations, such as an exhausted budget.
func (p *program) validate(ctx context.Context, in input) (failures []failure, _ error) {
	in.namespace = admissioncel.CreateNamespaceObject(in.namespace)
	verdicts, left, err := in.evaluate(ctx, p.validations, celconfig.RuntimeCELCostBudget)
	if err != nil {
		return nil, err
	}
	in.authorizer = nil
	messages, _, unworded := in.evaluate(ctx, p.messages, left)
	for i, verdict := range verdicts {
		broken := verdict.Error
		if broken == nil && (errors.Is(unworded, apiservercel.ErrInternal) || errors.Is(unworded, apiservercel.ErrOutOfBudget)) {
			broken = fmt.Errorf("failed messageExpression: %w", unworded)
		}
		switch declared := p.spec.Validations[i]; {
		case broken != nil && !ignoresErrors(p.spec):
			failures = append(failures, failure{index: i, message: broken.Error()})
		case broken == nil && verdict.EvalResult != types.True:
			message := cmp.Or(worded(messages, i), strings.TrimSpace(declared.Message), "failed expression: "+strings.TrimSpace(declared.Expression))
			failures = append(failures, failure{index: i, message: message, reason: ptr.Deref(declared.Reason, "")})
		}
	}
	return failures, nil
}

// worded returns what a message expression gave, if that is fit to be shown.
func worded(messages []admissioncel.EvaluationResult, i int) string {
	if i >= len(messages) {
		return ""
	}
	text := textOf(messages[i])
	if len(text) > celconfig.MaxEvaluatedMessageExpressionSizeBytes || strings.Contains(text, "\n") {
		return ""
	}
	return text
}

func textOf(evaluated admissioncel.EvaluationResult) string {
	text, _ := evaluated.EvalResult.(types.String)
	return strings.TrimSpace(string(text))
}

func (p *program) annotate(ctx context.Context, in input, r *result) error {
	const longestValue = 10 << 10
	in.authorizer = nil // upstream compiles them with it, and runs them without
	values, _, err := in.evaluate(ctx, p.annotations, celconfig.RuntimeCELCostBudget)
	r.annotations = map[string]string{}
	for i, value := range values {
		if text := textOf(value); text != "" {
			r.annotations[p.spec.AuditAnnotations[i].Key] = text[:min(len(text), longestValue)]
		} else if value.Error != nil && !ignoresErrors(p.spec) {
			r.brokenAnnotation = cmp.Or(r.brokenAnnotation, value.Error.Error())
		}
	}
	return err
}
