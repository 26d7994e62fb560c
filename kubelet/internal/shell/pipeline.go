package shell

import (
	"io"
	"strconv"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// pipeBytes is what a pipe counts as, which is less than it can hold since most stay nearly empty.
const pipeBytes = 16 << 10

func isPipe(command *syntax.BinaryCmd) bool {
	return command.Op == syntax.Pipe || command.Op == syntax.PipeAll
}

// A stage is one command of a pipeline.
type stage struct {
	statement *syntax.Stmt
	// withErrors sends its errors down the pipe too.
	withErrors bool
}

func stagesOf(command *syntax.BinaryCmd) []stage {
	side := func(statement *syntax.Stmt) []stage {
		if inner, ok := statement.Cmd.(*syntax.BinaryCmd); ok && isPipe(inner) && len(statement.Redirs) == 0 && !statement.Negated {
			return stagesOf(inner)
		}
		return []stage{{statement: statement}}
	}
	stages := side(command.X)
	stages[len(stages)-1].withErrors = command.Op == syntax.PipeAll
	return append(stages, side(command.Y)...)
}

func (s *shell) newPipe() (readEnd, writeEnd *stream) {
	pipe := s.p.Kernel().NewPipe()
	return &stream{reader: pipe, close: pipe.CloseRead, users: 1}, &stream{writer: pipe, close: pipe.CloseWrite, users: 1}
}

// pipeline runs all stages side by side.
func (s *shell) pipeline(command *syntax.BinaryCmd) {
	stages := stagesOf(command)
	s.p.Hold(len(stages) * pipeBytes)
	var children []*kernel.Proc
	var input *stream
	for i, stage := range stages {
		streams := descriptors{input, nil, nil}
		if i < len(stages)-1 {
			input, streams[1] = s.newPipe()
		}
		if stage.withErrors {
			streams[2] = streams[1].retain()
		}
		child := s.subshell(streams, only(stage.statement))
		child.Start()
		children = append(children, child)
	}
	s.status = 0
	statuses := make([]string, len(children))
	for i, child := range children {
		s.p.Await(child, kernel.Forever)
		statuses[i] = strconv.Itoa(child.Status())
		if !s.pipeFail || child.Status() != 0 {
			s.status = child.Status()
		}
	}
	s.p.Hold(-len(stages) * pipeBytes)
	if s.dialect == bash {
		s.store("PIPESTATUS", variable{Set: true, Kind: expand.Indexed, List: statuses})
	}
}

// startInto starts statements in a subshell, and returns what they write.
func (s *shell) startInto(statements []*syntax.Stmt) (*kernel.Proc, *stream) {
	output, writeEnd := s.newPipe()
	child := s.subshell(descriptors{nil, writeEnd}, func(sub *shell) {
		sub.errExit = sub.errExit && sub.dialect != bash
		if len(statements) == 1 {
			sub.last = statements[0]
		}
		sub.statements(statements)
	})
	child.Start()
	return child, output
}

// substitute is $(…).
func (s *shell) substitute(into io.Writer, substitution *syntax.CmdSubst) error {
	statements := substitution.Stmts
	if len(statements) == 1 && statements[0].Cmd == nil && len(statements[0].Redirs) == 1 && statements[0].Redirs[0].Op == syntax.RdrIn {
		cat := &syntax.Word{Parts: []syntax.WordPart{&syntax.Lit{Value: "cat"}}}
		statements = []*syntax.Stmt{{Cmd: &syntax.CallExpr{Args: []*syntax.Word{cat}}, Redirs: statements[0].Redirs}} // $(<file)
	}
	child, output := s.startInto(statements)
	defer output.release()
	var text []byte
	for chunk := make([]byte, 512); ; {
		n, err := output.Read(chunk)
		s.p.Hold(n)
		text = append(text, chunk[:n]...)
		if err != nil {
			break
		}
	}
	s.p.Await(child, kernel.Forever)
	s.p.Hold(-len(text))
	s.countExpansion(string(text))
	s.status, s.substituted = child.Status(), true
	_, err := into.Write(text)
	return err
}

// substituteProcess is <(…). Only a redirection can open the name that it gives.
func (s *shell) substituteProcess(*syntax.ProcSubst) (string, error) {
	s.lack("process substitution other than after <")
	return "", nil
}
