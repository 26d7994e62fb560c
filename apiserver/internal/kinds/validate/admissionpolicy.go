package validate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/client-go/util/jsonpath"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/expression"
)

// AdmissionPolicy checks a ValidatingAdmissionPolicy, and compiles its expressions.
func AdmissionPolicy(policy *registrationv1.ValidatingAdmissionPolicy) field.ErrorList {
	var r report
	spec := &policy.Spec
	oneOfIfSet(&r, specPath.Child("failurePolicy"), spec.FailurePolicy, registrationv1.Fail, registrationv1.Ignore)
	if spec.ParamKind != nil {
		r.paramKind(specPath.Child("paramKind"), spec.ParamKind)
	}
	if at := specPath.Child("matchConstraints"); spec.MatchConstraints == nil {
		r.required(at, "")
	} else {
		r.matchResources(at, spec.MatchConstraints)
		if len(spec.MatchConstraints.ResourceRules) == 0 {
			r.required(at.Child("resourceRules"), "")
		}
	}
	r.matchConditions(specPath.Child("matchConditions"), spec.MatchConditions, spec.ParamKind != nil)

	inputs := admissioncel.OptionalVariableDeclarations{HasParams: spec.ParamKind != nil, HasAuthorizer: true}
	compiler := r.policyVariables(specPath.Child("variables"), spec.Variables, inputs)
	if len(spec.Validations) == 0 && len(spec.AuditAnnotations) == 0 {
		for _, list := range []string{"validations", "auditAnnotations"} {
			r.required(specPath.Child(list), "validations or auditAnnotations must contain at least one item")
		}
	}
	for i, v := range spec.Validations {
		r.policyValidation(specPath.Child("validations").Index(i), v, compiler, inputs)
	}
	r.auditAnnotations(specPath.Child("auditAnnotations"), policy, compiler, inputs)
	return r.errs
}

func (r *report) paramKind(at *field.Path, kind *registrationv1.ParamKind) {
	joined := func(complaints []string) string { return strings.Join(complaints, ",") }
	versionPath := at.Child("apiVersion")
	if version, err := schema.ParseGroupVersion(kind.APIVersion); err != nil {
		r.invalid(versionPath, kind.APIVersion, err.Error())
	} else if r.present(versionPath, kind.APIVersion) {
		if complaints := validation.IsDNS1123Subdomain(version.Group); version.Group != "" && complaints != nil {
			r.invalid(versionPath, version.Group, joined(complaints))
		}
		if version.Version == "" {
			r.invalid(versionPath, kind.APIVersion, "version must be specified")
		} else if complaints := validation.IsDNS1035Label(version.Version); complaints != nil {
			r.invalid(versionPath, version.Version, joined(complaints))
		}
	}
	if complaints := validation.IsDNS1035Label(strings.ToLower(kind.Kind)); r.present(at.Child("kind"), kind.Kind) && complaints != nil {
		r.invalid(at.Child("kind"), kind.Kind, "may have mixed case, but should otherwise match: "+joined(complaints))
	}
}

func (r *report) matchResources(at *field.Path, match *registrationv1.MatchResources) {
	oneOfIfSet(r, at.Child("matchPolicy"), match.MatchPolicy, registrationv1.Equivalent, registrationv1.Exact)
	r.selector(at.Child("namespaceSelector"), match.NamespaceSelector)
	r.selector(at.Child("objectSelector"), match.ObjectSelector)
	r.namedRules(at.Child("resourceRules"), match.ResourceRules)
	r.namedRules(at.Child("excludeResourceRules"), match.ExcludeResourceRules)
}

func (r *report) namedRules(at *field.Path, rules []registrationv1.NamedRuleWithOperations) {
	for i, rule := range rules {
		names := seen[string]{}
		for j, name := range rule.ResourceNames {
			at := at.Index(i).Child("resourceNames").Index(j)
			r.each(at, name, content.IsPathSegmentName(name))
			unique(r, at, names, name)
		}
		r.admissionRule(at.Index(i), rule.RuleWithOperations)
	}
}

var (
	celIdentifier = regexp.MustCompile(`^[_a-zA-Z][_a-zA-Z0-9]*$`)
	celKeywords   = strings.Fields("as break const continue else false for function if import in let loop namespace null package return true var void while")
)

// policyVariables checks the variables, and returns a compiler that knows them.
func (r *report) policyVariables(at *field.Path, variables []registrationv1.Variable, inputs admissioncel.OptionalVariableDeclarations) admissioncel.Compiler {
	if len(variables) == 0 {
		return expression.Compiler()
	}
	composer := expression.NewComposer()
	for i, variable := range variables {
		at := at.Index(i)
		if strings.TrimSpace(variable.Name) == "" {
			r.required(at.Child("name"), "name is not specified")
		} else if !celIdentifier.MatchString(variable.Name) || slices.Contains(celKeywords, variable.Name) {
			r.invalid(at.Child("name"), variable.Name, "must be a valid CEL identifier")
		}
		if strings.TrimSpace(variable.Expression) == "" {
			r.required(at.Child("expression"), "expression is not specified")
			continue
		}
		compiled := composer.CompileAndStoreVariable(expression.Variable(variable.Name, variable.Expression), inputs, environment.NewExpressions)
		r.compileError(at.Child("expression"), variable.Expression, compiled.Error)
	}
	return composer
}

func (r *report) policyValidation(at *field.Path, v registrationv1.Validation, compiler admissioncel.Compiler, inputs admissioncel.OptionalVariableDeclarations) {
	if strings.TrimSpace(v.Expression) == "" {
		r.required(at.Child("expression"), "expression is not specified")
	} else {
		r.compiles(at.Child("expression"), compiler, expression.Condition(v.Expression), inputs)
	}
	inputs.HasAuthorizer = false
	if strings.TrimSpace(v.MessageExpression) != "" {
		r.compiles(at.Child("messageExpression"), compiler, expression.Message(v.MessageExpression), inputs)
	} else if v.MessageExpression != "" {
		r.invalid(at.Child("messageExpression"), v.MessageExpression, "must be non-empty if specified")
	}
	if message := strings.TrimSpace(v.Message); message == "" && v.Message != "" {
		r.invalid(at.Child("message"), v.Message, "must be non-empty if specified")
	} else if strings.ContainsAny(message, "\n\r") {
		r.invalid(at.Child("message"), v.Message, "must not contain line breaks")
	}
	oneOfIfSet(r, at.Child("reason"), v.Reason, metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)
}

func (r *report) auditAnnotations(at *field.Path, policy *registrationv1.ValidatingAdmissionPolicy, compiler admissioncel.Compiler, inputs admissioncel.OptionalVariableDeclarations) {
	const most, longest = 20, 5 << 10
	annotations, keys := policy.Spec.AuditAnnotations, seen[string]{}
	if len(annotations) > most {
		r.invalid(at, annotations, fmt.Sprintf("must not have more than %d auditAnnotations", most))
	}
	for i, annotation := range annotations {
		keyPath, valuePath := at.Index(i).Child("key"), at.Index(i).Child("valueExpression")
		if key := policy.Name + "/" + annotation.Key; policy.Name == "" {
			r.invalid(keyPath, annotation.Key, "requires metadata.name be non-empty")
		} else {
			r.each(keyPath, key, validation.IsQualifiedName(key))
		}
		switch text := strings.TrimSpace(annotation.ValueExpression); {
		case text == "":
			r.required(valuePath, "valueExpression is not specified")
		case len(text) > longest:
			r.required(valuePath, fmt.Sprintf("must not exceed %d bytes in length", longest))
		default:
			r.compileError(valuePath, annotation.ValueExpression, compiler.CompileCELExpression(expression.AuditValue(text), inputs, environment.NewExpressions).Error)
		}
		unique(r, keyPath, keys, annotation.Key)
	}
}

func (r *report) compiles(at *field.Path, compiler admissioncel.Compiler, source *expression.Source, inputs admissioncel.OptionalVariableDeclarations) {
	r.compileError(at, source.Text, compiler.CompileCELExpression(source, inputs, environment.NewExpressions).Error)
}

func (r *report) compileError(at *field.Path, text string, err *apiservercel.Error) {
	switch complaint := expression.LaterSyntax(text); {
	case complaint != "":
		r.invalid(at, text, complaint)
	case err == nil:
	case err.Type == apiservercel.ErrorTypeInvalid:
		r.invalid(at, text, err.Detail)
	default:
		r.add(field.InternalError(at, err))
	}
}

// AdmissionPolicyStatus checks a write to the status of a ValidatingAdmissionPolicy.
func AdmissionPolicyStatus(policy, _ *registrationv1.ValidatingAdmissionPolicy) field.ErrorList {
	var r report
	for i, warning := range ptr.Deref(policy.Status.TypeChecking, registrationv1.TypeChecking{}).ExpressionWarnings {
		at := statusPath.Child("typeChecking", "expressionWarnings").Index(i)
		r.present(at.Child("warning"), warning.Warning)
		ref := strings.TrimSpace(warning.FieldRef)
		if err := jsonpath.New("spec").Parse("{" + ref + "}"); r.present(at.Child("fieldRef"), ref) && err != nil {
			r.invalid(at.Child("fieldRef"), ref, "invalid JSONPath: "+err.Error())
		}
	}
	r.conditions(statusPath.Child("conditions"), policy.Status.Conditions)
	return r.errs
}

// AdmissionPolicyBinding checks a ValidatingAdmissionPolicyBinding.
func AdmissionPolicyBinding(binding *registrationv1.ValidatingAdmissionPolicyBinding) field.ErrorList {
	var r report
	spec := &binding.Spec
	r.need(specPath.Child("policyName"), spec.PolicyName, validation.IsDNS1123Subdomain)
	if spec.ParamRef != nil {
		r.paramRef(specPath.Child("paramRef"), spec.ParamRef)
	}
	if spec.MatchResources != nil {
		r.matchResources(specPath.Child("matchResources"), spec.MatchResources)
	}
	at, actions := specPath.Child("validationActions"), seen[registrationv1.ValidationAction]{}
	for i, action := range spec.ValidationActions {
		oneOf(&r, at.Index(i), action, registrationv1.Audit, registrationv1.Deny, registrationv1.Warn)
		unique(&r, at.Index(i), actions, action)
	}
	if len(spec.ValidationActions) == 0 {
		r.required(at, "at least one validation action is required")
	} else if slices.Contains(spec.ValidationActions, registrationv1.Deny) && slices.Contains(spec.ValidationActions, registrationv1.Warn) {
		r.invalid(at, spec.ValidationActions,
			"must not contain both Deny and Warn (repeating the same validation failure information in the API response and headers serves no purpose)")
	}
	return r.errs
}

func (r *report) paramRef(at *field.Path, ref *registrationv1.ParamRef) {
	const both = "name and selector are mutually exclusive"
	r.may(at.Child("name"), ref.Name, content.IsPathSegmentName)
	if ref.Name != "" && ref.Selector != nil {
		r.forbidden(at.Child("name"), both)
	}
	r.selector(at.Child("selector"), ref.Selector)
	if ref.Name != "" && ref.Selector != nil {
		r.forbidden(at.Child("selector"), both)
	} else if ref.Name == "" && ref.Selector == nil {
		r.required(at, "one of name or selector must be specified")
	}
	needOneOf(r, at.Child("parameterNotFoundAction"), ptr.Deref(ref.ParameterNotFoundAction, ""), registrationv1.DenyAction, registrationv1.AllowAction)
}
