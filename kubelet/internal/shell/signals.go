package shell

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// The traps that are no signals.
const (
	trapExit  kernel.Signal = 0
	trapError kernel.Signal = 255
)

// runTraps takes the signals that have been caught. A shell does that between commands, and so only once
// the one in the foreground has ended.
func (s *shell) runTraps() {
	for !s.inTrap && s.p.Signalled() {
		signal, _ := s.p.TakeSignal()
		if action, ok := s.traps[signal]; ok {
			s.runTrap(action)
		} else if s.flow < aborting {
			s.status, s.flow = 128+int(signal), aborting // an interactive shell's SIGINT
		}
	}
}

func (s *shell) runTrap(action string) {
	if action == "" || s.inTrap {
		return
	}
	status, before := s.status, s.flow
	s.flow, s.inTrap = onward, true
	s.runText(action)
	s.inTrap = false
	if s.flow == onward {
		s.status, s.flow = status, before
	}
}

func trap(s *shell, args []string) (status int) {
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) == 0 || args[0] == "-p" {
		for _, signal := range slices.Sorted(maps.Keys(s.traps)) {
			name := "ERR"
			if signal != trapError {
				name = signal.String()
			}
			s.print("trap -- " + quote(s.traps[signal]) + " " + name + "\n")
		}
		return 0
	}
	action, names := args[0], args[1:]
	if _, err := strconv.Atoi(action); err == nil || len(names) == 0 {
		action, names = "-", args
	}
	for _, name := range names {
		signal, ok := kernel.ParseSignal(name)
		switch {
		case name == "ERR" && s.dialect != dash:
			s.setTrap(trapError, action)
		case s.dialect == bash && (name == "DEBUG" || name == "RETURN"):
			return s.lack("trap %s", name)
		case !ok || s.dialect == dash && strings.HasPrefix(name, "SIG"):
			status = s.fail(1, "trap: %s: bad trap", name)
		default:
			s.setTrap(signal, action)
		}
	}
	return status
}

func (s *shell) setTrap(signal kernel.Signal, action string) {
	if s.traps == nil {
		s.traps = map[kernel.Signal]string{}
	}
	s.p.Hold(len(action) - len(s.traps[signal]))
	s.traps[signal] = action
	how := kernel.Catch
	switch action {
	case "-":
		delete(s.traps, signal)
		how = kernel.Default
	case "":
		how = kernel.Ignore
	}
	if signal != trapExit && signal != trapError {
		s.p.Handle(signal, how)
	}
}

func kill(s *shell, args []string) (status int) {
	name := "TERM"
	switch {
	case len(args) > 0 && args[0] == "-l":
		return s.lack("kill -l")
	case len(args) > 1 && (args[0] == "-s" || args[0] == "-n"):
		name, args = args[1], args[2:]
	case len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "--":
		name, args = args[0][1:], args[1:]
	}
	signal, ok := kernel.ParseSignal(name)
	switch {
	case !ok:
		return s.fail(1, "bad signal name '%s'", name)
	case len(args) == 0:
		return s.fail(1, "you need to specify whom to kill")
	case signal.String() == "STOP":
		return s.lack("SIGSTOP")
	}
	for _, target := range args {
		if target == "0" || strings.HasPrefix(target, "-") {
			return s.lack("process groups")
		}
		if p := s.process(target, s.p.Processes()); p != nil && !p.Done() {
			p.Signal(signal)
		} else {
			status = s.fail(1, "can't kill pid %s: No such process", target)
		}
	}
	s.p.Yield()
	return status
}

// process returns the one with a number among some, or a child by its %JOB.
func (s *shell) process(name string, among []*kernel.Proc) *kernel.Proc {
	if job, ok := strings.CutPrefix(name, "%"); ok {
		at, err := strconv.Atoi(job)
		if err != nil {
			at = len(s.children)
		}
		if at < 1 || at > len(s.children) {
			return nil
		}
		return s.children[at-1]
	}
	for _, p := range among {
		if strconv.Itoa(p.PID()) == name {
			return p
		}
	}
	return nil
}

func wait(s *shell, args []string) (status int) {
	if len(args) == 0 {
		for _, child := range s.children {
			if !s.p.AwaitOrSignal(child) {
				return 128 + int(s.p.NextSignal())
			}
		}
		s.children = nil
	}
	for _, name := range args {
		switch child := s.process(name, s.children); {
		case strings.HasPrefix(name, "-"):
			return s.lack("wait %s", name)
		case child == nil:
			status = statusNotFound
		case !s.p.AwaitOrSignal(child):
			return 128 + int(s.p.NextSignal())
		default:
			status = child.Status()
		}
	}
	return status
}

func jobs(s *shell, args []string) int {
	for i, child := range s.children {
		switch {
		case child.Done():
		case slices.Contains(args, "-p"):
			s.print(fmt.Sprintln(child.PID()))
		default:
			s.print(fmt.Sprintf("[%d]+  Running                    %s\n", i+1, strings.Join(child.Args, " ")))
		}
	}
	return 0
}
