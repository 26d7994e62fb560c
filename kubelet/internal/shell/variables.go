package shell

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// variableBytes is what a variable takes beside its name and value.
const variableBytes = 128

// A variable's list and map are shared with subshells, and so are replaced and never changed.
type variable = expand.Variable

type variables struct {
	// inherited is the process's environment, over which own lies.
	inherited []string
	own       map[string]variable
	// exports is nil until it is needed, and after a change.
	exports []string
	// scopes has, for each function that is running, what its locals hide.
	scopes []map[string]variable
}

func text(value string) variable { return variable{Set: true, Kind: expand.String, Str: value} }

func number(value int) variable { return text(strconv.Itoa(value)) }

func sizeOfVariable(v variable) int {
	size := len(v.Str) + sizeOf(v.List)
	for key, value := range v.Map {
		size += len(key) + len(value) + 2*stringBytes
	}
	return size
}

func (s *shell) get(name string) variable {
	if v, ok := s.special(name); ok {
		return v
	}
	if v, ok := s.own[name]; ok {
		return v
	}
	if value, ok := kernel.Lookup(s.inherited, name); ok {
		v := text(value)
		v.Exported = true
		return v
	}
	return s.preset(name)
}

// special returns the parameters that no script sets.
func (s *shell) special(name string) (_ variable, ok bool) {
	switch name {
	case "?":
		return number(s.status), true
	case "#":
		return number(len(s.params)), true
	case "$":
		return number(s.pid), true
	case "-":
		return text(s.letters()), true
	case "0":
		return text(s.name), true
	case "@", "*":
		return variable{Set: true, Kind: expand.Indexed, List: append([]string{}, s.params...)}, true
	case "!":
		if s.lastChild == 0 {
			return variable{}, true
		}
		return number(s.lastChild), true
	}
	if name == "" || name[0] < '1' || name[0] > '9' {
		return variable{}, false
	}
	if at, err := strconv.Atoi(name); err == nil && at <= len(s.params) {
		return text(s.params[at-1]), true
	}
	return variable{}, true
}

// preset returns the variables that a shell has without being given them.
func (s *shell) preset(name string) variable {
	if user, ok := strings.CutPrefix(name, "HOME "); ok {
		return text("~" + user) // or package expand would ask the host
	}
	switch {
	case name == "PWD":
		return text(s.p.Dir)
	case name == "IFS":
		return text(" \t\n")
	case name == "PATH":
		return text(defaultPath)
	case name == "OPTIND":
		return number(1)
	case name == "PPID":
		return number(s.p.PPID())
	case name == "RANDOM" && s.dialect != dash:
		return number(s.p.Rand().IntN(1 << 15))
	case s.dialect != bash:
	case name == "SECONDS":
		return number(int(s.p.Now().Sub(s.started).Seconds()))
	case name == "EPOCHSECONDS":
		return number(int(s.p.Now().Unix()))
	case name == "UID" || name == "EUID":
		return number(s.p.Box.UID)
	case name == "BASH_SOURCE":
		return text(s.name)
	case name == "BASH_VERSION":
		return text("5.2.0(1)-release")
	}
	return variable{}
}

// store puts a variable in place as it is.
func (s *shell) store(name string, v variable) {
	old, had := s.own[name]
	size := sizeOfVariable(v)
	s.p.Work(size / kernel.BytesPerStep)
	if !had {
		size += len(name) + variableBytes
	}
	s.p.Hold(size - sizeOfVariable(old))
	if s.own == nil {
		s.own = map[string]variable{}
	}
	if _, inherited := kernel.Lookup(s.inherited, name); v.Exported || old.Exported || !had && inherited {
		s.exports = nil
	}
	s.own[name] = v
}

// assign gives a variable a value, and leaves its attributes.
func (s *shell) assign(name string, v variable) {
	old := s.get(name)
	if old.ReadOnly {
		s.abort(s.misuseStatus(), "%s: is read only", name)
		return
	}
	v.Exported, v.ReadOnly = old.Exported || s.allExport, false
	s.store(name, v)
}

func (s *shell) setText(name, value string) { s.assign(name, text(value)) }

func (s *shell) setParams(params []string) {
	s.p.Hold(sizeOf(params) - sizeOf(s.params))
	s.params = params
}

// hide has a variable get its present value back when the innermost scope ends.
func (s *shell) hide(name string) {
	if len(s.scopes) == 0 {
		return // a subshell of a function, which ends before that does
	}
	scope := &s.scopes[len(s.scopes)-1]
	if *scope == nil {
		*scope = map[string]variable{}
	}
	if _, hidden := (*scope)[name]; !hidden {
		(*scope)[name] = s.get(name)
		s.p.Hold(sizeOfVariable((*scope)[name]))
	}
}

// scoped runs f in a scope of its own.
func (s *shell) scoped(f func()) {
	s.scopes = append(s.scopes, nil)
	f()
	scope := s.scopes[len(s.scopes)-1]
	s.scopes = s.scopes[:len(s.scopes)-1]
	for _, name := range slices.Sorted(maps.Keys(scope)) {
		s.p.Hold(-sizeOfVariable(scope[name]))
		s.store(name, scope[name])
	}
}

// names returns those of all variables, in order.
func (s *shell) names() []string {
	names := slices.Collect(maps.Keys(s.own))
	for _, entry := range s.inherited {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	s.p.Work(len(names))
	slices.Sort(names)
	return slices.Compact(names)
}

// environment returns what a child is given.
func (s *shell) environment() []string {
	if s.exports != nil {
		return s.exports
	}
	var own []string
	for name, v := range s.own {
		if v.Exported && v.Set && v.Kind == expand.String {
			own = append(own, name+"="+v.Str)
		}
	}
	slices.Sort(own)
	overridden := func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, ok := s.own[name]
		return ok
	}
	s.exports = s.inherited
	if own != nil || slices.ContainsFunc(s.inherited, overridden) {
		s.exports = append(slices.DeleteFunc(slices.Clone(s.inherited), overridden), own...)
	}
	s.p.Work(len(s.own) + sizeOf(own)/kernel.BytesPerStep)
	return s.exports
}

// list prints the variables that are picked.
func (s *shell) list(prefix string, pick func(variable) bool) (status int) {
	for _, name := range s.names() {
		if v := s.get(name); pick(v) && status == 0 {
			status = s.print(prefix + name + "=" + quote(v.String()) + "\n")
		}
	}
	return status
}

// environ is the shell as package expand sees it.
type environ shell

func (e *environ) Get(name string) variable {
	s := (*shell)(e)
	v := s.get(name)
	if name != "IFS" && name != "PWD" {
		s.countExpansion(v.Str)
		s.p.Work(len(v.List)/64 + len(v.Map)/16)
	}
	return v
}

func (e *environ) Each(f func(string, variable) bool) {
	s := (*shell)(e)
	for _, name := range s.names() {
		if v := s.get(name); v.Set && !f(name, v) {
			return
		}
	}
}

func (e *environ) Set(name string, v variable) error {
	if (*shell)(e).get(name).ReadOnly {
		return fmt.Errorf("%s: is read only", name)
	}
	(*shell)(e).assign(name, v)
	return nil
}
