package shell

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxGrowth bounds how many times over one statement can copy what the variables hold, since
	// their size is checked only between statements.
	maxGrowth  = 256
	maxNesting = 500
	// maxBraceWord is the longest word that may have a brace expansion, which counts as braceGrowth.
	maxBraceWord = 128
	braceGrowth  = 32

	// checkpoint is a command that does nothing but pass through checkCall, and exits with its argument.
	checkpoint = "/sbin/checkpoint"
	pipePrefix = "/dev/pipe/"
)

// parse reads a script, refuses what the limits could not stop, and rewrites the rest so that they can.
func parse(text string) (*syntax.File, error) {
	if len(text) > maxScript {
		return nil, fmt.Errorf("%w: the limit on a script is %d KiB", errLimit, maxScript>>10)
	}
	// A script saved on Windows runs as the same script.
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	script, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil, err
	}
	var statements []*syntax.Stmt
	var loops []*syntax.ForClause
	depth := 0
	syntax.Walk(script, func(node syntax.Node) bool {
		if err != nil {
			return false
		}
		switch node := node.(type) {
		case nil:
			depth--
			return true
		case *syntax.Stmt:
			statements = append(statements, node)
		case *syntax.ForClause:
			loops = append(loops, node)
		}
		depth++
		if depth > maxNesting {
			err = errors.New("the script is nested too deeply")
		} else if what := unsupported(node); what != "" {
			err = fmt.Errorf("%s: this shell has no %s", node.Pos(), what)
		}
		return err == nil
	})
	for _, statement := range statements {
		if sum, product := growth(statement); err == nil && max(sum, product) > maxGrowth {
			err = fmt.Errorf("%s: too many expansions in one command", statement.Pos())
		}
	}
	if err != nil {
		return nil, err
	}
	for i, statement := range statements {
		countExpansions(statement)
		rewrite(statement, pipePrefix+strconv.Itoa(i))
	}
	for _, loop := range loops {
		loop.Do = append([]*syntax.Stmt{{Cmd: &syntax.BinaryCmd{Op: syntax.AndStmt, X: checkpointCall(), Y: call(checkpoint, "0")}}}, loop.Do...) // which `set -e` ignores
	}
	return script, nil
}

func unsupported(node syntax.Node) string {
	switch node := node.(type) {
	case *syntax.Stmt:
		if node.Background || node.Coprocess || node.Disown {
			return "background jobs"
		}
	case *syntax.CoprocClause:
		return "background jobs"
	case *syntax.ProcSubst:
		return "process substitution"
	case *syntax.ArrayExpr:
		return "arrays"
	case *syntax.Assign:
		if node.Index != nil {
			return "arrays"
		}
	case *syntax.ForClause:
		if node.Select {
			return "select"
		}
	case *syntax.ParamExp:
		assigns := node.Exp != nil && (node.Exp.Op == syntax.AssignUnset || node.Exp.Op == syntax.AssignUnsetOrNull)
		switch {
		case node.Index != nil:
			return "arrays"
		case assigns && !short(node.Exp.Word), node.Repl != nil && !short(node.Repl.With):
			return "${a:=b} or ${a/x/b} where b is more than a short literal"
		}
	case *syntax.Word:
		if hasBraces(node) && (node.Lit() == "" || len(node.Lit()) > maxBraceWord) {
			return "brace expansion but in a short literal word"
		}
	}
	return ""
}

func short(word *syntax.Word) bool {
	return word == nil || len(word.Parts) == 0 || word.Lit() != "" && len(word.Lit()) <= 32
}

func hasBraces(word *syntax.Word) bool {
	split := *word
	syntax.SplitBraces(&split)
	return slices.ContainsFunc(split.Parts, func(part syntax.WordPart) bool {
		_, braces := part.(*syntax.BraceExp)
		return braces
	})
}

// growth estimates how many copies of the variables a statement's own words can make: side by side,
// and by assignments, which multiply since each sees the one before.
func growth(statement *syntax.Stmt) (sum, product int) {
	product = 1
	var visit func(node syntax.Node) bool
	visit = func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			return node == statement
		case *syntax.Assign:
			if before := sum; node.Value != nil {
				syntax.Walk(node.Value, visit)
				product = min(product*max(sum-before, 1), maxGrowth+1)
			}
			return false
		case *syntax.ParamExp:
			sum++
			if node.Repl != nil {
				sum += braceGrowth
			}
		case *syntax.Word:
			if hasBraces(node) {
				sum += braceGrowth
			}
		}
		return true
	}
	syntax.Walk(statement, visit)
	return sum, product
}

// rewrite has a checkpoint follow each assignment, and runs a pipeline's stages in turn through a
// buffer, which keeps a script on one goroutine.
func rewrite(statement *syntax.Stmt, pipe string) {
	block := func(statements ...*syntax.Stmt) *syntax.Block { return &syntax.Block{Stmts: statements} }
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		if len(command.Assigns) > 0 {
			statement.Cmd = block(&syntax.Stmt{Cmd: command}, checkpointCall())
		}
	case *syntax.DeclClause:
		statement.Cmd = block(&syntax.Stmt{Cmd: command}, checkpointCall())
	case *syntax.BinaryCmd:
		if command.Op != syntax.Pipe && command.Op != syntax.PipeAll {
			return
		}
		into := syntax.RdrOut
		if command.Op == syntax.PipeAll {
			into = syntax.RdrAll
		}
		producer := &syntax.Stmt{Cmd: &syntax.Subshell{Stmts: []*syntax.Stmt{command.X}}, Redirs: []*syntax.Redirect{{Op: into, Word: quoted(pipe)}}}
		statement.Cmd = block(
			&syntax.Stmt{Cmd: &syntax.BinaryCmd{Op: syntax.OrStmt, X: producer, Y: call(checkpoint, "0")}},
			&syntax.Stmt{Cmd: block(command.Y), Redirs: []*syntax.Redirect{{Op: syntax.RdrIn, Word: quoted(pipe)}}},
		)
	}
}

func checkpointCall() *syntax.Stmt {
	status := &syntax.Word{Parts: []syntax.WordPart{quotedParameter("?")}}
	return &syntax.Stmt{Cmd: &syntax.CallExpr{Args: []*syntax.Word{quoted(checkpoint), status}}}
}

// call returns the statement that runs a command with exactly these arguments.
func call(args ...string) *syntax.Stmt {
	command := &syntax.CallExpr{}
	for _, arg := range args {
		command.Args = append(command.Args, quoted(arg))
	}
	return &syntax.Stmt{Cmd: command}
}

func quotedParameter(name string) *syntax.DblQuoted {
	return &syntax.DblQuoted{Parts: []syntax.WordPart{&syntax.ParamExp{Short: true, Param: &syntax.Lit{Value: name}}}}
}

func quoted(text string) *syntax.Word {
	return &syntax.Word{Parts: []syntax.WordPart{&syntax.SglQuoted{Value: text}}}
}
