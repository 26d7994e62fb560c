package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxForesight is how many scripts that run one another are looked into.
const maxForesight = 16

// foresee meets the Lack of a program that a script names before any of it has run. So a container that
// can't be run never waits or fails at an earlier line. What only shows on the way is met there.
func (s *shell) foresee(main *script) {
	f := &foresight{shell: s, defined: map[string]bool{}, left: maxForesight}
	f.script(main)
}

type foresight struct {
	*shell
	defined map[string]bool
	left    int
}

func (f *foresight) script(sc *script) {
	if f.left == 0 || sc == nil {
		return
	}
	f.left--
	var calls []*syntax.CallExpr
	for _, statement := range sc.statements {
		for node := range syntax.Preorder(statement) {
			switch node := node.(type) {
			case *syntax.FuncDecl:
				if node.Name != nil {
					f.defined[node.Name.Value] = true
				}
			case *syntax.CallExpr:
				calls = append(calls, node)
			}
		}
	}
	for _, call := range calls {
		var args []string
		for _, word := range call.Args {
			text, ok := constant(word)
			if !ok {
				break
			}
			args = append(args, text)
		}
		f.command(args)
	}
}

func (f *foresight) command(args []string) {
	for len(args) > 0 && slices.Contains([]string{"exec", "env", "nohup", "timeout"}, args[0]) {
		at := slices.IndexFunc(args[1:], func(arg string) bool { return !strings.Contains(arg, "=") && strings.IndexAny(arg, "-0123456789") != 0 })
		if at < 0 {
			return
		}
		args = args[1+at:]
	}
	if len(args) == 0 || f.defined[args[0]] {
		return
	}
	if len(args) > 1 && (args[0] == "." || args[0] == "source") {
		f.file(args[1])
	}
	if f.builtin(args[0]) != nil {
		return
	}
	file, err := f.find(args[0])
	if err != nil {
		return
	}
	switch name, isProgram := f.p.Box.Files.Program(file); {
	case !isProgram:
		interpreter, _ := interpreterOf(f.p, file) // running it will say why not
		if len(interpreter) == 0 {
			f.file(file)
		} else if f.left > 0 {
			f.left--
			f.command(append(interpreter, file))
		}
	case f.program(name) == nil:
		f.lack("the program %s", name)
	case isShell(name) && len(args) > 2 && strings.HasSuffix(args[1], "c"):
		f.script(f.lookUp(args[2]))
	case isShell(name) && len(args) > 1:
		f.file(args[len(args)-1])
	}
}

func (f *foresight) file(name string) {
	if info, err := f.p.Box.Files.Stat(f.p.Path(name)); err != nil || !info.Mode().IsRegular() || f.p.Box.Files.Access(f.p.Path(name), permissionRead) != nil {
		return
	}
	if text, ok := f.readScript(name); ok {
		f.script(f.lookUp(text))
	}
}
