package expression

import (
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/parser"
)

// LaterSyntax returns 1.34's complaint about an expression that quotes a field's name in backticks, or
// else "". The library has since come to take those, and has no option against them.
func LaterSyntax(text string) string {
	if !strings.Contains(text, "`") {
		return ""
	}
	strict, _ := parser.NewParser(parser.EnableOptionalSyntax(true), parser.EnableIdentEscapeSyntax(false)) // these options can't fail
	_, faults := strict.Parse(common.NewTextSource(text))
	if complaint := faults.ToDisplayString(); strings.Contains(complaint, "unsupported syntax: '`'") {
		return "compilation failed: " + complaint
	}
	return ""
}
