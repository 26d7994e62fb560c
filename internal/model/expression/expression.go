// Package expression is CEL as Kubernetes 1.34 has it, for admission policies and match conditions.
//
// Importing it also holds every other user of upstream's CEL libraries in the process to 1.34, such as
// the rules of CustomResourceDefinitions: a function that came later does not compile.
package expression

import (
	"sync"

	"github.com/google/cel-go/cel"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/util/compatibility"
	basecompatibility "k8s.io/component-base/compatibility"

	"github.com/miniplane/miniplane/internal/protocol/version"
)

// The libraries take no version as an argument: they look up one setting of the whole process, which
// starts as their own. A real 1.34 takes a new expression only if 1.33, to which it might be rolled
// back, could run it too.
func init() {
	release, _ := compatibility.DefaultComponentGlobalsRegistry.ComponentGlobalsOrRegister(
		basecompatibility.DefaultKubeComponent, compatibility.DefaultBuildEffectiveVersion(), nil)
	release.SetMinCompatibilityVersion(utilversion.MustParse(version.Kubernetes).SubtractMinor(1))
}

// Environments returns the functions that expressions may call, without any variables.
func Environments() *environment.EnvSet {
	return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
}

// Compiler returns the compiler for expressions that have no `variables`. It is built on first use.
var Compiler = sync.OnceValue(func() admissioncel.Compiler { return admissioncel.NewCompiler(Environments()) })

// NewComposer returns a compiler for the expressions of one policy, which keeps its variables.
func NewComposer() *admissioncel.CompositedCompiler {
	composer, err := admissioncel.NewCompositedCompiler(Environments())
	if err != nil {
		panic("the CEL libraries contradict each other: " + err.Error())
	}
	return composer
}

// Source is the text of an expression, and the types that it may give.
type Source struct {
	// Name is set for a variable.
	Name, Text string
	Types      []*cel.Type
}

// Condition is an expression that says yes or no.
func Condition(text string) *Source { return &Source{Text: text, Types: []*cel.Type{cel.BoolType}} }

// Message is an expression that words a refusal.
func Message(text string) *Source { return &Source{Text: text, Types: []*cel.Type{cel.StringType}} }

// AuditValue is an expression that gives an audit annotation, or null for none.
func AuditValue(text string) *Source {
	return &Source{Text: text, Types: []*cel.Type{cel.StringType, cel.NullType}}
}

// Variable is an expression that others refer to by its name.
func Variable(name, text string) *Source {
	return &Source{Name: name, Text: text, Types: []*cel.Type{cel.AnyType, cel.DynType}}
}

// GetName implements admissioncel.NamedExpressionAccessor.
func (s *Source) GetName() string { return s.Name }

// GetExpression implements admissioncel.ExpressionAccessor.
func (s *Source) GetExpression() string { return s.Text }

// ReturnTypes implements admissioncel.ExpressionAccessor.
func (s *Source) ReturnTypes() []*cel.Type { return s.Types }
