// Package architecture tests that docs/architecture.md is true of the code, and what the modules require.
package architecture

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

func read(t *testing.T, path string) string {
	return string(testkit.Must(os.ReadFile(filepath.Join(testkit.Root(t), path)))(t))
}

func TestTheMapHasEveryFolder(t *testing.T) {
	_, theMap, _ := strings.Cut(read(t, "docs/architecture.md"), "\n## The code\n")
	sources := []string{".go", ".js", ".yaml", ".yml", ".sh"}
	seen := map[string]bool{".": true}
	testkit.Check(t, fs.WalkDir(os.DirFS(testkit.Root(t)), ".", func(path string, entry fs.DirEntry, err error) error {
		switch folder := filepath.Dir(path); {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (entry.Name()[0] == '.' || slices.Contains([]string{"testdata", "bin", "dist", "node_modules"}, entry.Name())):
			return fs.SkipDir
		case slices.Contains(sources, filepath.Ext(path)) && !seen[folder]:
			seen[folder] = true
			if !strings.Contains(theMap, "](../"+folder+")") {
				t.Errorf("the map in docs/architecture.md has no link to ../%s", folder)
			}
		}
		return nil
	}))
	if !seen["internal/runtime/kube"] {
		t.Errorf("found only %v", seen)
	}
}

func TestEachLinkToANameLeadsToTheFileThatDeclaresIt(t *testing.T) {
	links := regexp.MustCompile("\\[`(\\w+)`\\]\\(\\.\\./([^)]+\\.go)\\)").FindAllStringSubmatch(read(t, "docs/architecture.md"), -1)
	if len(links) == 0 {
		t.Fatal("there are no such links")
	}
	for _, link := range links {
		name, path := link[1], link[2]
		declared := false
		ast.Inspect(testkit.Must(parser.ParseFile(token.NewFileSet(), path, read(t, path), 0))(t), func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				declared = declared || node.Name.Name == name
				return false
			case *ast.ValueSpec:
				declared = declared || node.Names[0].Name == name
			case *ast.TypeSpec:
				declared = declared || node.Name.Name == name
			}
			return true
		})
		if !declared {
			t.Errorf("%s does not declare %s", path, name)
		}
	}
}

func TestTheManualListsTheAdmissionPluginsInTheirOrder(t *testing.T) {
	names := func(pattern, text string) (names []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
		return names
	}
	_, section, _ := strings.Cut(read(t, "docs/extending.md"), "\n## Admission\n")
	section, _, _ = strings.Cut(section, "\n## ")
	listed, want := names("(?m)^\\| `(\\w+)`", section), names(`(?m)^\t\{"(\w+)",`, read(t, "apiserver/internal/admission/plugins.go"))
	if len(want) == 0 || !slices.Equal(listed, want) {
		t.Errorf("docs/extending.md has %v\nand plugins.go %v", listed, want)
	}
}

// goMod returns what a module requires, and how many modules it replaces.
func goMod(t *testing.T, module string) (versions map[string]string, replaced int) {
	var file struct {
		Require, Replace []struct{ Path, Version string }
	}
	command := exec.CommandContext(t.Context(), "go", "-C", filepath.Join(testkit.Root(t), module), "mod", "edit", "-json")
	testkit.Check(t, json.Unmarshal(testkit.Must(command.Output())(t), &file))
	versions = map[string]string{}
	for _, required := range file.Require {
		versions[required.Path] = required.Version
	}
	return versions, len(file.Replace)
}

func TestUsersAreNotBoundToWhatOnlyOurTestsImport(t *testing.T) {
	root, replaced := goMod(t, ".")
	if replaced > 0 {
		t.Error("go.mod has a replace line, which `go install` refuses")
	}
	tests, _ := goMod(t, "test")
	sums := read(t, "go.sum") // which has every module that can raise a version of the user's
	for _, heavy := range []string{"sigs.k8s.io/controller-runtime", "github.com/chromedp/chromedp", "github.com/anishathalye/porcupine"} {
		if tests[heavy] == "" || root[heavy] != "" || strings.Contains(sums, heavy+" ") {
			t.Errorf("%s should be in test/go.mod, and not in go.mod or go.sum", heavy)
		}
	}
}

func TestTheOtherModulesTestTheVersionsThatUsersGet(t *testing.T) {
	root, _ := goMod(t, ".")
	for _, module := range []string{"test", "examples/operator"} {
		versions, _ := goMod(t, module)
		for path, version := range versions {
			if want := root[path]; want != "" && version != want {
				t.Errorf("%s/go.mod has %s %s, and go.mod %s", module, path, version, want)
			}
		}
	}
}
