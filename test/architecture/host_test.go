package architecture

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

// What containers run has files only through package vfs, which has them only through an os.Root.
func TestWhatContainersRunNamesNoWayToTheHost(t *testing.T) {
	refused := regexp.MustCompile(`^(os/exec|os/user|os/signal|plugin|unsafe|mvdan.cc/sh/v3/interp)$`)
	allowed := map[string]*regexp.Regexp{
		"os":       regexp.MustCompile(`^(O_\w+|Err\w+|File|FileMode|Root|LinkError)$`),
		"syscall":  regexp.MustCompile(`^(E[A-Z0-9]+|Errno|O_[A-Z]+|Stat_t)$`),
		"unix":     regexp.MustCompile(`^(Futimes|NsecToTimeval|Timeval)$`),
		"net":      regexp.MustCompile(`^(JoinHostPort|SplitHostPort|ParseIP|IP|IPv4)$`),
		"filepath": regexp.MustCompile(`^$`),
	}
	dials := regexp.MustCompile(`^(http\.(Get|Head|Post\w*|Default\w+|Client|Transport|ListenAndServe\w*|Dir|ServeFile)|dns\.(Client|Exchange\w*|Dial\w*|ClientConfigFromFile)|tls\.(Dial\w*|Listen))$`)
	for _, folder := range []string{"containers", "kernel", "network", "programs", "rootfs", "shell", "toolbox", "vfs"} {
		files := testkit.Must(filepath.Glob(filepath.Join(testkit.Root(t), "kubelet/internal", folder, "*.go")))(t)
		if len(files) == 0 {
			t.Errorf("there is no package %s", folder)
		}
		for _, path := range files {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file := testkit.Must(parser.ParseFile(token.NewFileSet(), path, nil, 0))(t)
			for _, imported := range file.Imports {
				if name := testkit.Must(strconv.Unquote(imported.Path.Value))(t); refused.MatchString(name) {
					t.Errorf("%s imports %s", path, name)
				}
			}
			for node := range ast.Preorder(file) {
				selector, ok := node.(*ast.SelectorExpr)
				if !ok {
					continue
				}
				from, ok := selector.X.(*ast.Ident)
				if !ok || from.Obj != nil {
					continue
				}
				if only, name := allowed[from.Name], from.Name+"."+selector.Sel.Name; only != nil && !only.MatchString(selector.Sel.Name) || dials.MatchString(name) {
					t.Errorf("%s uses %s", path, name)
				}
			}
		}
	}
}
