package shell

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

// The interpreter expands a command's words before any handler sees them, and a byte that is split into
// words takes about a hundred in memory. So a script is rewritten to open two devices on the way, which
// count what is about to be expanded. Redirections leave $? and `set -e` alone, as commands would not.
const (
	// variablesDevice goes on with "NAME WEIGHT " for each variable, a slash, and the arguments' text.
	variablesDevice = "/dev/expands/"
	// outputDevice goes on with a weight, and takes the output of a command substitution.
	outputDevice = "/dev/substitutes/"

	// What a byte counts as.
	splitWeight  = 128
	outputWeight = 16
	quotedWeight = 4

	// The names under which the arguments are counted, and all variables.
	arguments, allVariables = "@", "!"
)

// countExpansions has a statement count its own expansions.
func countExpansions(statement *syntax.Stmt) {
	var weights strings.Builder
	_, copies := growth(statement)
	usesArguments := false
	var visit func(weight int, settled bool) func(syntax.Node) bool
	visit = func(weight int, settled bool) func(syntax.Node) bool {
		return func(node syntax.Node) bool {
			switch node := node.(type) {
			case *syntax.Stmt:
				return node == statement
			case *syntax.DblQuoted, *syntax.Assign, *syntax.Redirect:
				if !settled {
					syntax.Walk(node, visit(quotedWeight, true))
					return false
				}
			case *syntax.CmdSubst:
				countOutput(node, max(weight, outputWeight))
				return false
			case *syntax.ParamExp:
				if !settled { // quotes within it do not keep its result from being split
					syntax.Walk(node, visit(weight, true))
					return false
				}
				for _, name := range sourcesOf(node) {
					usesArguments = usesArguments || name == arguments
					fmt.Fprintf(&weights, "%s %d ", name, copies*weightOf(node, weight))
				}
			}
			return true
		}
	}
	syntax.Walk(statement, visit(splitWeight, false))
	if weights.Len() == 0 {
		return
	}
	device := quoted(variablesDevice + weights.String() + "/")
	if usesArguments {
		device.Parts = append(device.Parts, quotedParameter(arguments))
	}
	statement.Redirs = append([]*syntax.Redirect{{Op: syntax.RdrOut, N: &syntax.Lit{Value: "2"}, Word: device}}, statement.Redirs...)
}

// sourcesOf returns the names of what an expansion may copy.
func sourcesOf(p *syntax.ParamExp) []string {
	switch {
	case p.Excl || p.Param == nil:
		return []string{allVariables, arguments}
	case p.Length:
		return nil
	case syntax.ValidName(p.Param.Value):
		return []string{p.Param.Value}
	case strings.ContainsAny(p.Param.Value, "@*123456789"):
		return []string{arguments}
	}
	return nil
}

func weightOf(p *syntax.ParamExp, weight int) int {
	if p.Param != nil && p.Param.Value == arguments {
		weight = splitWeight // in quotes too
	}
	if p.Repl != nil && p.Repl.With != nil {
		weight *= max(1, len(p.Repl.With.Lit()))
	}
	return weight
}

func countOutput(substitution *syntax.CmdSubst, weight int) {
	if len(substitution.Stmts) == 0 {
		return
	}
	if only := substitution.Stmts[0]; len(substitution.Stmts) == 1 && only.Cmd == nil && len(only.Redirs) == 1 && only.Redirs[0].Op == syntax.RdrIn {
		only.Cmd = call("/bin/cat").Cmd // $(<file)
	}
	substitution.Stmts = []*syntax.Stmt{{
		Cmd:    &syntax.Block{Stmts: substitution.Stmts},
		Redirs: []*syntax.Redirect{{Op: syntax.RdrOut, Word: quoted(outputDevice + strconv.Itoa(weight))}},
	}}
}

// openCountingDevice opens one of the two devices. It returns nil for any other name.
func (s *session) openCountingDevice(ctx context.Context, name string) (io.ReadWriteCloser, error) {
	streams := interp.HandlerCtx(ctx)
	if weight, ok := strings.CutPrefix(name, outputDevice); ok {
		return writeOnly(&metered{streams.Stdout, &s.limits, &s.expanded, number(weight)}, nil), nil
	}
	request, ok := strings.CutPrefix(name, variablesDevice)
	if !ok {
		return nil, nil
	}
	weights, argumentText, _ := strings.Cut(request, "/")
	cost := 0
	for pairs := strings.Fields(weights); len(pairs) >= 2; pairs = pairs[2:] {
		size := len(streams.Env.Get(pairs[0]).Str)
		switch pairs[0] {
		case arguments:
			size = len(argumentText)
		case allVariables:
			size = sizeOf(streams.Env)
		}
		cost += size * number(pairs[1])
	}
	if cost <= maxVariables {
		cost = 0 // a loop may do this any number of times, and calls can't nest deeply enough for it to add up
	}
	return writeOnly(streams.Stderr, nil), s.spend(&s.expanded, cost)
}

// number reads a weight. A script can name the devices itself, and must gain nothing by that.
func number(text string) int {
	n, _ := strconv.ParseUint(text, 10, 24)
	return int(n)
}

func sizeOf(variables expand.Environ) (size int) {
	variables.Each(func(name string, v expand.Variable) bool {
		size += len(name) + len(v.Str)
		return true
	})
	return size
}
