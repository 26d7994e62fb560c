package flows

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

var update = flag.Bool("update", false, "write docs/commands.md anew")

func TestTheAPIPageWorksAsWritten(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "curl")
	s := stage.Start(t, cluster.Options{})
	dir := filepath.Dir(s.Kubeconfig())
	steps := stage.Steps(t, "docs/api.md")
	// Each command has a shell of its own, so the first two, which set the shell up, go before each.
	setUp := steps[0].Command + "; " + steps[1].Command + "; "
	for _, step := range steps[2:] {
		printed, err := stage.Typed(t, dir, setUp+step.Command).CombinedOutput()
		s.Settle()
		if err != nil || !step.Shows(string(printed)) {
			t.Errorf("$ %s\nprinted (error: %v)\n%s\nand the page shows\n%s", step.Command, err, printed, step.Output)
		}
	}
}

var listedCommand = regexp.MustCompile(`(?m)^  ([a-z-]+)  +[A-Z]`)

// reference returns the help of a command, and of those below it.
func reference(t *testing.T, path ...string) string {
	help := string(testkit.Must(exec.Command(filepath.Join(testkit.Bin(t), path[0]), append(path[1:], "--help")...).Output())(t))
	shown := help
	if len(path) > 1 {
		shown = regexp.MustCompile(`(?s)\nGlobal Flags:.*`).ReplaceAllString(help, "")
	}
	page := fmt.Sprintf("\n%s %s\n\n```text\n%s\n```\n", strings.Repeat("#", min(len(path), 2)+1), strings.Join(path, " "), strings.TrimSpace(shown))
	// kubectl's verbs are documented with kubectl.
	_, commands, _ := strings.Cut(regexp.MustCompile(`(?s)\nRead objects:.*`).ReplaceAllString(help, ""), "\nUsage:")
	for _, match := range listedCommand.FindAllStringSubmatch(commands, -1) {
		if match[1] != "help" && match[1] != "completion" {
			page += reference(t, append(path[:len(path):len(path)], match[1])...)
		}
	}
	return page
}

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	file := filepath.Join(testkit.Root(t), "docs/commands.md")
	want := "# Commands\n\nThis page is the programs' own help; `make generate` writes it. For the verbs that minictl shares\nwith kubectl, see `minictl VERB --help`.\n" +
		reference(t, "miniplane") + reference(t, "minictl")
	if *update {
		testkit.Check(t, os.WriteFile(file, []byte(want), 0o644))
	}
	if got, _ := os.ReadFile(file); string(got) != want {
		t.Error("docs/commands.md is stale: run `make generate`")
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	root := testkit.Root(t)
	for _, page := range append(testkit.Must(filepath.Glob(root+"/*.md"))(t), testkit.Must(filepath.Glob(root+"/docs/*.md"))(t)...) {
		prose := regexp.MustCompile("(?s)```go\n.*?```").ReplaceAll(testkit.Must(os.ReadFile(page))(t), nil) // a generic call reads as a link
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[#)]`).FindAllSubmatch(prose, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), string(link[1]))); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
