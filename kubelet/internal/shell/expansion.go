package shell

import (
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

const (
	// Package expand takes about fieldBytes for each word that it splits off. One command's words may take
	// maxExpansion, beyond which the container is out of memory.
	fieldBytes   = 100
	maxExpansion = 64 << 20
	// maxMatchWork bounds a text's length times its pattern's, since nothing can interrupt a match.
	maxMatchWork = 1 << 26
	// stringBytes is what a string in a list takes beside its text.
	stringBytes       = 16
	patternSteps      = 10
	matchBytesPerStep = 8
)

func sizeOf(texts []string) (size int) {
	for _, text := range texts {
		size += len(text) + stringBytes
	}
	return size
}

// countExpansion counts a text that is about to be copied, and perhaps split.
func (s *shell) countExpansion(text string) {
	if !s.splits {
		s.spend(len(text))
		return
	}
	fields := len(text) / 2
	if ifs, own := s.own["IFS"]; !own || len(ifs.Str) <= 3 && strings.Trim(ifs.Str, " \t\n") == "" {
		fields = min(fields, strings.Count(text, " ")+strings.Count(text, "\n")+strings.Count(text, "\t"))
	}
	s.spend(len(text) + fields*fieldBytes)
}

func (s *shell) spend(bytes int) {
	s.expanded += bytes
	if s.expanded > maxExpansion {
		s.p.Hold(s.expanded)
	}
	if bytes >= kernel.BytesPerStep {
		s.p.Work(bytes / kernel.BytesPerStep)
	}
}

// config returns what expands the given nodes, once it has looked for what would take too much to.
func (s *shell) config(nodes ...syntax.Node) *expand.Config {
	config := &expand.Config{
		Env: (*environ)(s), CmdSubst: s.substitute, ProcSubst: s.substituteProcess,
		NoUnset: s.noUnset, NullGlob: s.nullGlob, DotGlob: s.dotGlob,
	}
	if !s.noGlob {
		config.ReadDir2 = s.readDir
	}
	for _, node := range nodes {
		s.checkPatterns(node)
	}
	return config
}

func (s *shell) checkPatterns(root syntax.Node) {
	for node := range syntax.Preorder(root) {
		if arithmetic, ok := node.(*syntax.ArithmExp); ok {
			s.checkNumbers(arithmetic.X)
		}
		parameter, ok := node.(*syntax.ParamExp)
		if !ok || parameter.Param == nil {
			continue
		}
		var wanted, with *syntax.Word
		switch {
		case parameter.Repl != nil:
			wanted, with = parameter.Repl.Orig, parameter.Repl.With
		case parameter.Exp != nil && strings.ContainsAny(parameter.Exp.Op.String(), "#%^,"):
			wanted = parameter.Exp.Word
		default:
			continue
		}
		size := sizeOfVariable(s.get(parameter.Param.Value))
		s.checkMatch(size, s.estimate(wanted))
		if with != nil && parameter.Repl.All {
			s.spend(size * s.estimate(with))
		}
	}
}

// checkNumbers refuses such as 08, which package expand would take for 0.
func (s *shell) checkNumbers(expression syntax.ArithmExpr) {
	switch e := expression.(type) {
	case *syntax.BinaryArithm:
		s.checkNumbers(e.X)
		s.checkNumbers(e.Y)
	case *syntax.ParenArithm:
		s.checkNumbers(e.X)
	case *syntax.Word:
		number := e.Lit()
		if parameter, ok := e.Parts[0].(*syntax.ParamExp); ok && len(e.Parts) == 1 && parameter.Param != nil && parameter.Exp == nil && !parameter.Length {
			number = parameter.Param.Value
		}
		if v, own := s.own[number]; own {
			number = v.Str
		}
		if strings.HasPrefix(number, "0") && strings.ContainsAny(number, "89") && strings.Trim(number, "0123456789") == "" {
			s.abort(s.misuseStatus(), "arithmetic syntax error: %s is no octal number", number)
		}
	}
}

// estimate returns about how long a word can become.
func (s *shell) estimate(word *syntax.Word) (size int) {
	const outputBytes = 1 << 10
	if word == nil {
		return 0
	}
	for node := range syntax.Preorder(word) {
		switch node := node.(type) {
		case *syntax.Lit:
			size += len(node.Value)
		case *syntax.SglQuoted:
			size += len(node.Value)
		case *syntax.CmdSubst:
			size += outputBytes
		case *syntax.ParamExp:
			if node.Param != nil {
				size += sizeOfVariable(s.get(node.Param.Value))
			}
		}
	}
	return size
}

func (s *shell) checkMatch(textBytes, patternBytes int) {
	if textBytes*patternBytes > maxMatchWork {
		s.lack("a pattern of %d bytes on a text of %d", patternBytes, textBytes)
		s.p.Crash(kernel.SIGKILL)
	}
	s.p.Work(patternSteps + patternBytes + textBytes*patternBytes/matchBytesPerStep)
}

func (s *shell) readDir(name string) ([]fs.DirEntry, error) {
	s.p.Work(fileSteps)
	entries, err := s.p.Box.Files.ReadDir(s.p.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		_, err = s.stat(s.p.Path(name), true)
	}
	s.spend(len(entries) * (fieldBytes + len(name)))
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return entries, err
}

func (s *shell) expansionFailed(err error) {
	var unset expand.UnsetParameterError
	switch {
	case err == nil:
	case s.dialect == bash && errors.As(err, &unset):
		s.abort(statusNotFound, "%v", err)
	case errors.As(err, &unset) && (unset.Message == "unbound variable" || unset.Message == ""):
		s.abort(statusMisuse, "%s: parameter not set", unset.Node.Param.Value)
	default:
		s.abort(s.misuseStatus(), "%v", err)
	}
}

// plain returns a word that needs no expansion.
func plain(word *syntax.Word) (text string, ok bool) {
	if len(word.Parts) != 1 {
		return "", false
	}
	switch part := word.Parts[0].(type) {
	case *syntax.Lit:
		return part.Value, part.Value == "[" || !strings.ContainsAny(part.Value, "*?[~{")
	case *syntax.SglQuoted:
		return part.Value, !part.Dollar
	}
	return "", false
}

// fields expands words as a command's are.
func (s *shell) fields(words ...*syntax.Word) []string {
	fields := make([]string, 0, len(words))
	for _, word := range words {
		if text, ok := plain(word); ok {
			fields = append(fields, text)
		} else if s.flow == onward {
			fields = s.appendFields(fields, word)
		}
	}
	return fields
}

func (s *shell) appendFields(fields []string, word *syntax.Word) []string {
	s.p.Work(2)
	s.splits = slices.ContainsFunc(word.Parts, func(part syntax.WordPart) bool {
		_, quoted := part.(*syntax.DblQuoted)
		_, literal := part.(*syntax.Lit)
		return !quoted && !literal
	})
	defer func() { s.splits = false }()
	for field, err := range expand.FieldsSeq(s.config(word), word) {
		if err != nil && strings.HasPrefix(err.Error(), "brace expansion") {
			s.lack("so long a brace expansion")
		}
		s.expansionFailed(err)
		s.spend(len(field) + stringBytes)
		fields = append(fields, field)
	}
	return fields
}

// literal expands a word as an assignment's is. It may be nil.
func (s *shell) literal(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	if text, ok := plain(word); ok {
		return text
	}
	s.p.Work(2)
	text, err := expand.Literal(s.config(word), word)
	s.expansionFailed(err)
	return text
}

func (s *shell) document(r *syntax.Redirect) (text string) {
	if r.Hdoc == nil {
		return ""
	}
	if _, unquoted := r.Word.Parts[0].(*syntax.Lit); unquoted && len(r.Word.Parts) == 1 {
		var err error
		text, err = expand.Document(s.config(r.Hdoc), r.Hdoc)
		s.expansionFailed(err)
	} else {
		text = r.Hdoc.Lit()
	}
	s.spend(len(text))
	if r.Op != syntax.DashHdoc {
		return text
	}
	var trimmed strings.Builder
	for line := range strings.Lines(text) {
		trimmed.WriteString(strings.TrimLeft(line, "\t"))
	}
	return trimmed.String()
}

// arithmetic evaluates an expression, which may be nil.
func (s *shell) arithmetic(expression syntax.ArithmExpr) int {
	if expression == nil {
		return 0
	}
	s.p.Work(2)
	value, err := expand.Arithm(s.config(expression), expression)
	s.expansionFailed(err)
	return value
}

// let is arithmetic for an expression that may be in quotes.
func (s *shell) let(expression syntax.ArithmExpr) int {
	if word, ok := expression.(*syntax.Word); ok {
		return s.calculate(s.literal(word))
	}
	return s.arithmetic(expression)
}

func (s *shell) calculate(text string) int {
	if strings.TrimSpace(text) == "" {
		return 0
	}
	if parsed := s.parse("((" + text + "))"); parsed != nil && len(parsed.statements) == 1 {
		if command, ok := parsed.statements[0].Cmd.(*syntax.ArithmCmd); ok {
			return s.arithmetic(command.X)
		}
	}
	s.abort(statusMisuse, "arithmetic syntax error")
	return 0
}

// matches reports whether a text fits a pattern, as in case.
func (s *shell) matches(text string, word *syntax.Word) bool {
	if wanted, ok := plain(word); ok {
		return text == wanted
	}
	wanted, err := expand.Pattern(s.config(word), word)
	s.expansionFailed(err)
	s.checkMatch(len(text), len(wanted))
	expression, err := pattern.Regexp(wanted, pattern.EntireString)
	if err != nil {
		return text == wanted
	}
	matched, _ := regexp.MatchString(expression, text) // what does not compile matches nothing
	return matched
}
