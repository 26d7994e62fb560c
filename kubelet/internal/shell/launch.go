// Package shell is the sh, ash and bash of every container, and what finds a program by its name.
//
// Parsing and the expansion of words are mvdan.cc/sh's. Its interpreter is not used, since that has
// goroutines and pipes of the host, and no signals: here every process is one of the kernel's.
package shell

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"k8s.io/utils/lru"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

const (
	statusMisuse       = 2
	statusNotRunnable  = 126
	statusNotFound     = 127
	defaultPath        = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	permissionExecute  = 1
	lookupSteps        = 2
	fileSteps          = 60
	rememberedScripts  = 128
	longestInterpreter = 256
)

// Launcher runs programs by name. It is for the processes of one kernel.
type Launcher struct {
	programs func(name string) kernel.Program
	// scripts lets the replicas of a workload share one syntax tree.
	scripts *lru.Cache
}

// NewLauncher returns a launcher of the shells and of the given programs, which are nil where there is none.
func NewLauncher(programs func(name string) kernel.Program) *Launcher {
	return &Launcher{programs: programs, scripts: lru.New(rememberedScripts)}
}

func isShell(name string) bool {
	return slices.Contains([]string{"sh", "ash", "dash", "bash"}, name)
}

// program returns the program of that name, or nil if it is not simulated.
func (l *Launcher) program(name string) kernel.Program {
	switch {
	case isShell(name):
		return func(p *kernel.Proc) int { return l.runShell(p, name, p.Args[1:]) }
	case slices.Contains([]string{"[", "[[", "echo", "false", "kill", "printf", "pwd", "test", "true"}, name):
		return func(p *kernel.Proc) int {
			s := l.newShell(p, "sh")
			defer s.close()
			s.name, s.standalone = name, true
			return builtin(name)(s, p.Args[1:])
		}
	}
	return l.programs(name)
}

// Find returns the file that a command's name leads to, or an error that is fs.ErrNotExist or fs.ErrPermission.
func Find(p *kernel.Proc, name string) (file string, err error) {
	search, ok := kernel.Lookup(p.Env, "PATH")
	if !ok {
		search = defaultPath
	}
	return find(p, name, search)
}

func find(p *kernel.Proc, name, search string) (file string, err error) {
	if strings.Contains(name, "/") {
		file = p.Path(name)
		return file, checkRunnable(p, file)
	}
	for folder := range strings.SplitSeq(search, ":") {
		file = p.Path(path.Join(folder, name))
		if name != "" && checkRunnable(p, file) == nil {
			return file, nil
		}
	}
	return "", fs.ErrNotExist
}

func checkRunnable(p *kernel.Proc, file string) error {
	p.Work(lookupSteps)
	info, err := p.Box.Files.Stat(file)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return syscall.EACCES
	}
	return p.Box.Files.Access(file, permissionExecute)
}

// SurelyAbsent reports whether a command that was not found is not in the real container either.
func SurelyAbsent(p *kernel.Proc, name string) bool {
	if strings.Contains(name, "/") {
		return !p.Lacks(p.Path(name))
	}
	return !slices.ContainsFunc(strings.Split(p.Getenv("PATH")+":/usr/bin", ":"), func(folder string) bool { return p.Lacks(p.Path(path.Join(folder, name))) })
}

// Launch is a [kernel.Box]'s.
func (l *Launcher) Launch(p *kernel.Proc) (status int) {
	if len(p.Args) == 0 {
		return statusNotFound
	}
	file, err := Find(p, p.Args[0])
	if err == nil {
		return l.runFile(p, file)
	}
	status = statusNotRunnable
	if errors.Is(err, fs.ErrNotExist) {
		status = statusNotFound
		if !SurelyAbsent(p, p.Args[0]) {
			return p.Lack("the program %s", p.Args[0])
		}
	}
	fmt.Fprintf(p.Stderr, "can't execute '%s': %s\n", p.Args[0], cause(err))
	return status
}

func (l *Launcher) runFile(p *kernel.Proc, file string) (status int) {
	name, isProgram := p.Box.Files.Program(file)
	if !isProgram {
		return l.runScriptFile(p, file)
	}
	if program := l.program(name); program != nil {
		return program(p)
	}
	return p.Lack("the program %s", name)
}

func (l *Launcher) runScriptFile(p *kernel.Proc, file string) (status int) {
	interpreter, err := interpreterOf(p, file)
	if err != nil {
		fmt.Fprintf(p.Stderr, "sh: %s: %s\n", p.Args[0], cause(err))
		return statusNotRunnable
	}
	if interpreter == nil {
		return p.Lack("the program %s", file)
	}
	if len(interpreter) == 0 {
		interpreter = []string{"/bin/sh"}
	}
	if strings.Contains(p.Args[0], "/") {
		file = p.Args[0]
	}
	return p.Exec(slices.Concat(interpreter, []string{file}, p.Args[1:])...)
}

// OnlyShellRuns reports whether a file is a script that names no interpreter.
func OnlyShellRuns(p *kernel.Proc, file string) bool {
	if _, isProgram := p.Box.Files.Program(file); isProgram {
		return false
	}
	interpreter, _ := interpreterOf(p, file) // running it will say why not
	return interpreter != nil && len(interpreter) == 0
}

// interpreterOf returns what a script names to run it, which may be nothing, or nil for a file that is no text.
func interpreterOf(p *kernel.Proc, file string) ([]string, error) {
	opened, err := p.Open(file, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	line, _ := bufio.NewReaderSize(io.LimitReader(opened, longestInterpreter), longestInterpreter).ReadString('\n') // the last line need not end
	named, ok := strings.CutPrefix(strings.TrimPrefix(line, "\ufeff"), "#!")
	switch words := strings.Fields(named); {
	case strings.ContainsRune(line, 0):
		return nil, nil
	case ok && len(words) > 0:
		return words, nil
	}
	return []string{}, nil
}

// cause words an error as the C library does.
func cause(err error) string {
	var number syscall.Errno
	switch {
	case errors.As(err, &number):
	case errors.Is(err, fs.ErrNotExist):
		number = syscall.ENOENT
	default:
		return err.Error()
	}
	text := number.Error()
	return strings.ToUpper(text[:1]) + text[1:]
}
