package shell

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

const (
	maxScript  = 128 << 10
	maxNesting = 200
	// treeBytes is about what a byte of a script takes once it is parsed.
	treeBytes = 16
	// longestRemembered is the longest script whose tree is kept for others.
	longestRemembered = 16 << 10
)

// A script is the statements of a text, up to the line on which it fails to parse, if it does.
type script struct {
	statements []*syntax.Stmt
	failure    error
	// lack is what it needs that is not simulated.
	lack string
}

type scriptKey struct {
	text    string
	dialect dialect
}

// parse returns a script, or nil if it has reported one that can't be run here.
func (s *shell) parse(text string) *script {
	parsed := s.lookUp(text)
	if parsed.lack != "" {
		s.lack("%s", parsed.lack)
		return nil
	}
	return parsed
}

func (s *shell) lookUp(text string) *script {
	if len(text) > maxScript {
		return &script{lack: fmt.Sprintf("a script of more than %d KiB", maxScript>>10)}
	}
	s.p.Work(10 + len(text)/8) // even if it is remembered, so that no container's pace depends on another's
	key := scriptKey{text, s.dialect}
	if known, ok := s.scripts.Get(key); ok {
		return known.(*script)
	}
	parsed := parse(text, s.dialect)
	if len(text) <= longestRemembered {
		s.scripts.Add(key, parsed)
	}
	return parsed
}

func parse(text string, d dialect) *script {
	// A script saved on Windows runs as the same script.
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	parsed := &script{}
	var failedLine uint
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(text)) {
		if err == nil {
			parsed.statements = append(parsed.statements, statement)
			continue
		}
		var failure syntax.ParseError
		// The parser takes every "((" for arithmetic and wants UTF-8, where real shells make do.
		if !errors.As(err, &failure) || !failure.Incomplete && (strings.Contains(text, "((") || !utf8.ValidString(text)) {
			return &script{lack: "the syntax at " + err.Error()}
		}
		parsed.failure, failedLine = err, failure.Pos.Line()
		break
	}
	for i, statement := range parsed.statements {
		if parsed.failure != nil && statement.End().Line() >= failedLine {
			parsed.statements = parsed.statements[:i]
			break
		}
		if err := parsed.prepare(statement, d); err != nil {
			parsed.failure, parsed.statements = err, parsed.statements[:i]
			break
		}
	}
	return parsed
}

// prepare fits a statement to a dialect, or returns why that has no such syntax.
func (sc *script) prepare(statement *syntax.Stmt, d dialect) (failure error) {
	depth := 0
	documents := map[*syntax.Word]bool{}
	syntax.Walk(statement, func(node syntax.Node) bool {
		if node == nil {
			depth--
			return true
		}
		if what := unsimulated(node); what != "" {
			sc.lack = what
		} else if depth >= maxNesting {
			sc.lack = "a script that is nested so deeply"
		}
		if what := bashism(node, d); what != "" {
			failure = fmt.Errorf("%s: unexpected %s", node.Pos(), what)
		}
		if sc.lack != "" || failure != nil {
			return false
		}
		depth++
		switch node := node.(type) {
		case *syntax.Redirect:
			documents[node.Hdoc] = true
		case *syntax.Word:
			if d == dash {
				dropDollarQuotes(node)
			}
			if !documents[node] {
				quoteLiterals(node, d != bash)
			}
		}
		return true
	})
	return failure
}

func unsimulated(node syntax.Node) string {
	switch node := node.(type) {
	case *syntax.CoprocClause:
		return "coproc"
	case *syntax.ExtGlob:
		return "extended patterns"
	case *syntax.ForClause:
		if node.Select {
			return "select"
		}
	case *syntax.ProcSubst:
		if node.Op != syntax.CmdIn {
			return "process substitution for output"
		}
	}
	return ""
}

// bashism names the syntax that a dialect refuses.
func bashism(node syntax.Node, d dialect) string {
	if d == bash {
		return ""
	}
	switch node := node.(type) {
	case *syntax.ArrayExpr, *syntax.CStyleLoop:
		return `"("`
	case *syntax.Redirect:
		if node.Op == syntax.WordHdoc {
			return "redirection"
		}
	case *syntax.FuncDecl:
		if d == dash && node.RsrvWord {
			return `"function"`
		}
	case *syntax.ProcSubst:
		if d == dash {
			return `"("`
		}
	case *syntax.ParamExp:
		if node.Index != nil || node.Excl || node.Exp != nil && strings.ContainsAny(node.Exp.Op.String(), "^,@") || d == dash && (node.Repl != nil || node.Slice != nil) {
			return "bad substitution"
		}
	}
	return ""
}

// dropDollarQuotes reads $'…' as dash does.
func dropDollarQuotes(word *syntax.Word) {
	for _, part := range word.Parts {
		if quoted, ok := part.(*syntax.SglQuoted); ok && quoted.Dollar {
			quoted.Dollar, quoted.Value = false, "$"+quoted.Value
		}
	}
}

// quoteLiterals turns a word's escapes into quotes, since package expand leaves them in a value. It can
// do the same to braces, which only bash expands.
func quoteLiterals(word *syntax.Word, braces bool) {
	special := `\`
	if braces {
		special = `\{`
	}
	var parts []syntax.WordPart
	for _, part := range word.Parts {
		literal, ok := part.(*syntax.Lit)
		if !ok || !strings.ContainsAny(literal.Value, special) {
			parts = append(parts, part)
			continue
		}
		at, end := literal.Pos(), literal.End()
		for rest := literal.Value; rest != ""; {
			plain := strings.IndexAny(rest, special)
			if plain < 0 {
				plain = len(rest)
			}
			if plain > 0 {
				parts, rest = append(parts, &syntax.Lit{ValuePos: at, ValueEnd: end, Value: rest[:plain]}), rest[plain:]
				continue
			}
			if len(rest) > 1 && rest[0] == '\\' {
				rest = rest[1:]
			}
			_, size := utf8.DecodeRuneInString(rest)
			parts, rest = append(parts, &syntax.SglQuoted{Left: at, Right: end, Value: rest[:size]}), rest[size:]
		}
	}
	word.Parts = parts
}

// constant returns a word's text if it has no expansion.
func constant(word *syntax.Word) (text string, ok bool) { return constantParts(word.Parts) }

func constantParts(parts []syntax.WordPart) (text string, ok bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text += part.Value
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			inner, ok := constantParts(part.Parts)
			if !ok {
				return "", false
			}
			text += inner
		default:
			return "", false
		}
	}
	return text, true
}
