package shell

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

const (
	// maxDepth is how deep statements may lie within each other before the stack overflows, and
	// frameBytes what each takes.
	maxDepth   = 2000
	frameBytes = 2 << 10
	// maxEnded is how many children that have exited are kept for wait.
	maxEnded = 256
	// childrenPerYield keeps a loop from starting children faster than they can run.
	childrenPerYield = 16
)

func (s *shell) statements(list []*syntax.Stmt) {
	for _, statement := range list {
		if s.flow != onward {
			return
		}
		s.statement(statement)
	}
}

func (s *shell) statement(statement *syntax.Stmt) {
	if statement.Background {
		s.background(statement)
	} else {
		s.foreground(statement)
	}
	s.runTraps()
}

func (s *shell) background(statement *syntax.Stmt) {
	child := s.subshell(descriptors{inherit(strings.NewReader(""), nil)}, only(statement))
	child.Background = true
	if len(s.children) >= maxEnded {
		s.p.Work(len(s.children) / 16)
		s.children = slices.DeleteFunc(s.children, (*kernel.Proc).Done)
	}
	child.Start()
	s.children, s.lastChild, s.status = append(s.children, child), child.PID(), 0
	if len(s.children)%childrenPerYield == 0 {
		s.p.Yield()
	}
}

func (s *shell) foreground(statement *syntax.Stmt) {
	if s.depth >= maxDepth {
		s.p.Crash(kernel.SIGSEGV)
	}
	s.p.Work(1)
	s.p.Hold(frameBytes)
	s.depth++
	s.line, s.expanded = statement.Pos().Line(), 0
	if statement.Negated {
		s.conditions++
	}
	if call, ok := statement.Cmd.(*syntax.CallExpr); ok {
		s.call(statement, call)
	} else {
		s.redirected(statement.Redirs, func() { s.compound(statement) })
	}
	s.depth--
	s.p.Hold(-frameBytes)
	switch {
	case statement.Negated:
		s.conditions--
		if s.flow == onward {
			s.status = statusOf(s.status != 0)
		}
	case s.status != 0 && s.flow == onward && s.conditions == 0 && failsItself(statement.Cmd):
		s.runTrap(s.traps[trapError])
		if s.errExit {
			s.flow = exiting
		}
	}
}

// failsItself reports whether errexit looks at a command's status, and not only at those within it.
func failsItself(command syntax.Command) bool {
	switch command := command.(type) {
	case *syntax.BinaryCmd:
		return isPipe(command)
	case *syntax.Block, *syntax.IfClause, *syntax.WhileClause, *syntax.ForClause, *syntax.CaseClause:
		return false
	}
	return true
}

func statusOf(holds bool) int {
	if holds {
		return 0
	}
	return 1
}

func (s *shell) compound(statement *syntax.Stmt) {
	switch command := statement.Cmd.(type) {
	case nil:
		s.status = 0
	case *syntax.Block:
		s.statements(command.Stmts)
	case *syntax.Subshell:
		s.status = s.subshell(nil, func(sub *shell) { sub.statements(command.Stmts) }).Run()
	case *syntax.BinaryCmd:
		if isPipe(command) {
			s.pipeline(command)
		} else if s.holds(command.X) == (command.Op == syntax.AndStmt) && s.flow == onward {
			s.statement(command.Y)
		}
	case *syntax.IfClause:
		s.branch(command)
	case *syntax.WhileClause:
		s.while(command)
	case *syntax.ForClause:
		s.forLoop(command)
	case *syntax.CaseClause:
		s.choose(command)
	case *syntax.FuncDecl:
		s.define(command)
	case *syntax.DeclClause:
		s.result(s.declare(command))
	case *syntax.TestClause:
		s.result(s.testClause(command))
	case *syntax.ArithmCmd:
		if s.dialect != bash {
			s.arithmeticAsCommand(command)
			return
		}
		s.result(statusOf(s.arithmetic(command.X) != 0))
	case *syntax.LetClause:
		if s.dialect == dash {
			s.result(s.notFound("let"))
			return
		}
		for _, expression := range command.Exprs {
			s.result(statusOf(s.let(expression) != 0))
		}
	case *syntax.TimeClause:
		s.timed(command)
	default:
		s.lack("the syntax at %s", command.Pos())
	}
}

// arithmeticAsCommand is ((…)) outside bash: a command in two subshells.
func (s *shell) arithmeticAsCommand(command *syntax.ArithmCmd) {
	if word, ok := command.X.(*syntax.Word); ok {
		s.lack("the command ((%s))", word.Lit())
		return
	}
	s.result(s.notFound("((…))"))
}

// result sets a command's status, unless an error on the way has set one.
func (s *shell) result(status int) {
	if s.flow != aborting {
		s.status = status
	}
}

func (s *shell) holds(condition ...*syntax.Stmt) bool {
	s.conditions++
	s.statements(condition)
	s.conditions--
	return s.status == 0
}

func (s *shell) branch(clause *syntax.IfClause) {
	for ; clause != nil && s.flow == onward; clause = clause.Else {
		if len(clause.Cond) == 0 || s.holds(clause.Cond...) {
			s.statements(clause.Then)
			return
		}
	}
	if s.flow == onward {
		s.status = 0
	}
}

// loop runs a body for as long as next says.
func (s *shell) loop(body []*syntax.Stmt, next func() bool) {
	s.loops++
	status := 0
	for s.flow == onward {
		s.p.Work(1)
		more := next()
		if more {
			s.statements(body)
			status = s.status
		}
		if s.flow == breaking || s.flow == continuing {
			s.levels--
			more = s.flow == continuing
			if s.levels == 0 {
				s.flow = onward
			}
		}
		if !more {
			break
		}
	}
	s.loops--
	if s.flow == onward {
		s.status = status
	}
}

func (s *shell) while(clause *syntax.WhileClause) {
	spins := s.idle(clause.Cond) && s.idle(clause.Do)
	s.loop(clause.Do, func() bool {
		more := s.holds(clause.Cond...) != clause.Until
		if more && spins && s.flow == onward {
			s.p.Spin()
		}
		return more
	})
}

// idle reports whether statements do nothing, whenever they are run.
func (s *shell) idle(list []*syntax.Stmt) bool {
	return !s.trace && !s.errExit && !slices.ContainsFunc(list, func(statement *syntax.Stmt) bool {
		call, ok := statement.Cmd.(*syntax.CallExpr)
		if !ok || statement.Background || len(statement.Redirs) > 0 || len(call.Assigns) > 0 || len(call.Args) != 1 {
			return true
		}
		name := call.Args[0].Lit()
		return name != ":" && name != "true" && name != "false" || s.functions[name] != nil
	})
}

func (s *shell) forLoop(clause *syntax.ForClause) {
	switch loop := clause.Loop.(type) {
	case *syntax.WordIter:
		items := s.params
		if loop.InPos.IsValid() {
			items = s.fields(loop.Items...)
		}
		size := sizeOf(items)
		s.p.Hold(size)
		s.loop(clause.Do, func() bool {
			if len(items) == 0 {
				return false
			}
			s.setText(loop.Name.Value, items[0])
			items = items[1:]
			return true
		})
		s.p.Hold(-size)
	case *syntax.CStyleLoop:
		before := loop.Init
		s.loop(clause.Do, func() bool {
			s.expanded = 0
			s.arithmetic(before)
			before = loop.Post
			return loop.Cond == nil || s.arithmetic(loop.Cond) != 0
		})
	}
}

func (s *shell) choose(clause *syntax.CaseClause) {
	subject, falling, chosen := s.literal(clause.Word), false, false
	for _, item := range clause.Items {
		if !falling && !slices.ContainsFunc(item.Patterns, func(word *syntax.Word) bool { return s.matches(subject, word) }) {
			continue
		}
		chosen = len(item.Stmts) > 0
		s.statements(item.Stmts)
		falling = item.Op == syntax.Fallthrough
		if item.Op == syntax.Break {
			break
		}
	}
	if !chosen {
		s.result(0)
	}
}

func (s *shell) define(function *syntax.FuncDecl) {
	if function.Name == nil || function.Body == nil {
		s.abort(statusMisuse, "syntax error: bad function")
		return
	}
	if s.functions == nil {
		s.functions = map[string]*syntax.Stmt{}
	}
	size := func(body *syntax.Stmt) int {
		if body == nil {
			return 0
		}
		return variableBytes + treeBytes*max(int(body.End().Offset())-int(body.Pos().Offset()), 0)
	}
	s.p.Hold(size(function.Body) - size(s.functions[function.Name.Value]))
	s.functions[function.Name.Value], s.status = function.Body, 0
}

func (s *shell) timed(clause *syntax.TimeClause) {
	start := s.p.Elapsed()
	if clause.Stmt != nil {
		s.statement(clause.Stmt)
	}
	took, layout := s.p.Elapsed()-start, "real\t%dm %.2fs\nuser\t0m 0.00s\nsys\t0m 0.00s\n"
	if s.dialect == bash {
		layout = "\nreal\t%dm%.3fs\nuser\t0m0.000s\nsys\t0m0.000s\n"
	}
	_, _ = io.WriteString(s.fds.get(2), fmt.Sprintf(layout, int(took.Minutes()), (took%time.Minute).Seconds())) // as fail
}
