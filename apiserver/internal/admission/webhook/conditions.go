package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apiserver/pkg/cel/environment"
)

// condition is a compiled match condition.
type condition struct {
	name    string
	program cel.Program
}

func compile(declared []registrationv1.MatchCondition) ([]condition, error) {
	if len(declared) == 0 {
		return nil, nil
	}
	env, err := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).StoredExpressionsEnv().Extend(
		cel.Variable("object", cel.DynType), cel.Variable("oldObject", cel.DynType), cel.Variable("request", cel.DynType))
	if err != nil {
		return nil, err
	}
	conditions := make([]condition, len(declared))
	for i, c := range declared {
		parsed, issues := env.Compile(c.Expression)
		if err = issues.Err(); err == nil {
			conditions[i].program, err = env.Program(parsed, cel.InterruptCheckFrequency(100))
		}
		conditions[i].name = c.Name
		if err != nil {
			return nil, fmt.Errorf("its match condition %q does not compile: %w", c.Name, err)
		}
	}
	return conditions, nil
}

// holds reports whether all of a webhook's conditions do. One that is false outweighs one that fails.
func (h *hook) holds(ctx context.Context, request *admissionv1.AdmissionRequest) (bool, error) {
	conditions, err := h.conditions()
	if err != nil || len(conditions) == 0 {
		return err == nil, err
	}
	var fields map[string]any
	encoded, err := json.Marshal(request)
	if err == nil {
		err = kjson.Unmarshal(encoded, &fields)
	}
	if err != nil {
		return false, err
	}
	variables := map[string]any{"request": fields, "object": fields["object"], "oldObject": fields["oldObject"]}
	var failure error
	for _, c := range conditions {
		switch result, _, err := c.program.ContextEval(ctx, variables); {
		case err != nil:
			failure = cmp.Or(failure, fmt.Errorf("its match condition %q failed: %w", c.name, err))
		case result == types.False:
			return false, nil
		case result != types.True:
			failure = cmp.Or(failure, fmt.Errorf("its match condition %q gives %v, not true or false", c.name, result))
		}
	}
	return failure == nil, failure
}
