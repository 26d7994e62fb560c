package policystatus

import (
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/version"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/miniplane/miniplane/internal/model/expression"
)

// check returns a warning for each validation and message expression that does not fit one of the kinds.
func check(spec *registrationv1.ValidatingAdmissionPolicySpec, objects []objectType, params *apiservercel.DeclType) (warnings []registrationv1.ExpressionWarning, err error) {
	checkers := make([]*checker, len(objects))
	for i, object := range objects {
		if checkers[i], err = newChecker(spec.Variables, object.declared, params); err != nil {
			return nil, err
		}
	}
	look := func(index int, field, text string) {
		var findings []string
		for i, c := range checkers {
			if _, issues := c.env.Compile(text); issues != nil {
				findings = append(findings, fmt.Sprintf("%v: %s\n", objects[i].kind, issues))
			}
		}
		if findings != nil {
			warnings = append(warnings, registrationv1.ExpressionWarning{
				FieldRef: fmt.Sprintf("spec.validations[%d].%s", index, field), Warning: strings.Join(findings, "\n"),
			})
		}
	}
	for i, validation := range spec.Validations {
		look(i, "expression", validation.Expression)
		if validation.MessageExpression != "" {
			look(i, "messageExpression", validation.MessageExpression)
		}
	}
	return warnings, nil
}

// checker compiles with the types of one kind, where admission has objects of any type.
type checker struct{ env *cel.Env }

func newChecker(variables []registrationv1.Variable, object, params *apiservercel.DeclType) (*checker, error) {
	request, namespace := admissioncel.BuildRequestType(), admissioncel.BuildNamespaceType()
	inputs := environment.VersionedOptions{
		IntroducedVersion: version.MajorMinor(1, 0),
		DeclTypes:         []*apiservercel.DeclType{object, request, namespace},
		EnvOptions: []cel.EnvOption{
			cel.Variable(admissioncel.ObjectVarName, object.CelType()), cel.Variable(admissioncel.OldObjectVarName, object.CelType()),
			cel.Variable(admissioncel.RequestVarName, request.CelType()), cel.Variable(admissioncel.NamespaceVarName, namespace.CelType()),
			cel.Variable(admissioncel.AuthorizerVarName, library.AuthorizerType),
		},
	}
	if params != nil {
		inputs.DeclTypes = append(inputs.DeclTypes, params)
		inputs.EnvOptions = append(inputs.EnvOptions, cel.Variable(admissioncel.ParamsVarName, params.CelType()))
	}
	typed, err := expression.Environments().Extend(inputs)
	if err != nil {
		return nil, err
	}
	composer, err := admissioncel.NewCompositedCompilerForTypeChecking(typed)
	if err != nil {
		return nil, err
	}
	c := &checker{}
	if c.env, err = composer.Env(environment.StoredExpressions); err != nil {
		return nil, err
	}
	composer.Compiler = c
	for _, variable := range variables {
		composer.CompileAndStoreVariable(expression.Variable(variable.Name, variable.Expression), admissioncel.OptionalVariableDeclarations{}, environment.StoredExpressions)
	}
	return c, nil
}

// CompileCELExpression tells the composer of a variable's type. One that does not compile has any.
func (c *checker) CompileCELExpression(source admissioncel.ExpressionAccessor, _ admissioncel.OptionalVariableDeclarations, _ environment.Type) admissioncel.CompilationResult {
	compiled, issues := c.env.Compile(source.GetExpression())
	if issues != nil {
		return admissioncel.CompilationResult{}
	}
	return admissioncel.CompilationResult{OutputType: compiled.OutputType()}
}
