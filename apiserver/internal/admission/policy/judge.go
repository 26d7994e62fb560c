package policy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// judgement gathers what the policies make of one request. A denial does not end it, since later
// policies may have warnings.
type judgement struct {
	cluster *match.Cluster
	request *match.Request
	denial  *failure
	audited []auditedFailure
}

// auditedFailure is an entry of the audit annotation that lists failed validations.
type auditedFailure struct {
	Message           string                            `json:"message"`
	Policy            string                            `json:"policy"`
	Binding           string                            `json:"binding"`
	ExpressionIndex   int                               `json:"expressionIndex"`
	ValidationActions []registrationv1.ValidationAction `json:"validationActions"`
}

// apply judges the request by one policy. Its error is one that no failure policy covers.
func (j *judgement) apply(ctx context.Context, p *policy, bindings []*binding) error {
	as, err := j.request.Match(p.criteria)
	var paramKind *resource.Resource
	if as != nil && p.Spec.ParamKind != nil {
		paramKind, err = resolve(j.cluster.Catalog, p.Spec.ParamKind)
	}
	if err != nil {
		j.misconfigured(p, nil, err)
	}
	if err != nil || as == nil {
		return nil
	}
	annotations := map[string][]string{}
	for _, b := range bindings {
		inputs, err := j.inputsFor(ctx, b, as, paramKind)
		if err != nil {
			j.misconfigured(p, b, err)
		}
		for _, in := range inputs {
			if in.namespace, err = j.request.Namespace(); err != nil {
				return err
			}
			result := p.program().run(ctx, in)
			j.act(p, b, result)
			for key, value := range result.annotations {
				if !slices.Contains(annotations[key], value) {
					annotations[key] = append(annotations[key], value)
				}
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		j.cluster.Audit(j.request.Write, p.Name+"/"+key, strings.Join(annotations[key], ", "))
	}
	return nil
}

// inputsFor returns what a binding has its policy run on: the request with each of the params, or
// nothing if the binding does not select it.
func (j *judgement) inputsFor(ctx context.Context, b *binding, as, paramKind *resource.Resource) (inputs []input, _ error) {
	if selected, err := j.request.Match(b.criteria); selected == nil {
		return nil, err
	}
	params, err := collectParams(ctx, j.cluster.Registry, paramKind, b.Spec.ParamRef, j.request.GetNamespace())
	if err != nil || len(params) == 0 {
		return nil, err
	}
	values, err := j.request.Values(as)
	if err != nil {
		return nil, fmt.Errorf("failed to convert object version: %w", err)
	}
	for _, param := range params {
		inputs = append(inputs, input{values: values, resource: as.GVR(), params: param, authorizer: j.cluster})
	}
	return inputs, nil
}

// act does with each failure what the binding says.
func (j *judgement) act(p *policy, b *binding, result result) {
	actions := b.Spec.ValidationActions
	for _, f := range result.failures {
		if slices.Contains(actions, registrationv1.Deny) {
			j.deny(p, b, f)
		}
		if slices.Contains(actions, registrationv1.Warn) && !strings.ContainsFunc(f.message, unicode.IsControl) { // upstream drops what no header can hold
			j.request.Write.Caller.Warn(fmt.Sprintf("Validation failed for ValidatingAdmissionPolicy '%s' with binding '%s': %s", p.Name, b.Name, f.message))
		}
		if slices.Contains(actions, registrationv1.Audit) {
			j.audited = append(j.audited, auditedFailure{f.message, p.Name, b.Name, f.index, actions})
		}
	}
	if result.brokenAnnotation != "" {
		j.deny(p, b, failure{message: result.brokenAnnotation})
	}
}

// misconfigured applies the failure policy to a policy or a binding that can't be used. That denies
// whatever the binding's actions are.
func (j *judgement) misconfigured(p *policy, b *binding, cause error) {
	switch {
	case ignoresErrors(&p.Spec):
	case b == nil:
		j.deny(p, nil, failure{message: "failed to configure policy: " + cause.Error()})
	default:
		j.deny(p, b, failure{message: "failed to configure binding: " + cause.Error()})
	}
}

func (j *judgement) deny(p *policy, b *binding, f failure) {
	who := fmt.Sprintf("ValidatingAdmissionPolicy '%s'", p.Name)
	if b != nil {
		who += fmt.Sprintf(" with binding '%s'", b.Name)
	}
	f.message = who + " denied request: " + f.message
	j.denial = cmp.Or(j.denial, &f)
}

// conclude records what is to be audited, and returns the error for the first denial.
func (j *judgement) conclude() error {
	if len(j.audited) > 0 {
		listed, _ := json.Marshal(j.audited) // strings and numbers always encode
		j.cluster.Audit(j.request.Write, "validation.policy.admission.k8s.io/validation_failure", string(listed))
	}
	if j.denial == nil {
		return nil
	}
	status := admission.NewForbidden(j.request, errors.New(j.denial.message)).(apierrors.APIStatus).Status()
	status.Reason = cmp.Or(j.denial.reason, metav1.StatusReasonInvalid)
	status.Code = cmp.Or(codes[status.Reason], http.StatusUnprocessableEntity)
	status.Details.Causes = []metav1.StatusCause{{Message: j.denial.message}}
	return &apierrors.StatusError{ErrStatus: status}
}

var codes = map[metav1.StatusReason]int32{
	metav1.StatusReasonUnauthorized:          http.StatusUnauthorized,
	metav1.StatusReasonForbidden:             http.StatusForbidden,
	metav1.StatusReasonRequestEntityTooLarge: http.StatusRequestEntityTooLarge,
}
