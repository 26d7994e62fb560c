package stage

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Step is a command in the manual, and the output that the page shows for it.
type Step struct{ Command, Output string }

// Steps returns the commands in a page's console blocks.
func Steps(t testing.TB, page string) (steps []Step) {
	t.Helper()
	text := string(testkit.Must(os.ReadFile(filepath.Join(testkit.Root(t), page)))(t))
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(text, -1) {
		for _, entry := range strings.Split("\n"+block[1], "\n$ ")[1:] {
			command, output, _ := strings.Cut(entry, "\n")
			steps = append(steps, Step{command, output})
		}
	}
	if len(steps) == 0 {
		t.Fatalf("%s has no commands", page)
	}
	return steps
}

// Shows reports whether a command printed what the page says, in which "…" stands for any text.
func (s Step) Shows(printed string) bool {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(squeeze(s.Output)), "…", ".*") + "$").MatchString(squeeze(printed))
}

// Typed prepares a line of shell, as a user would type it in the project's folder.
func Typed(t testing.TB, dataDir, line string) *exec.Cmd {
	t.Helper()
	command := exec.Command(testkit.Program(t, "bash"), "-c", line)
	command.Dir = testkit.Root(t)
	command.Env = testkit.UserEnv(t, "MINIPLANE_DIR="+dataDir, "HOME="+dataDir)
	return command
}

// Follow runs a page of the manual against the cluster.
func (s Stage) Follow(page string) {
	s.T.Helper()
	for _, step := range Steps(s.T, page) {
		printed, err := Typed(s.T, filepath.Dir(s.Kubeconfig()), step.Command).CombinedOutput()
		s.Settle()
		if err != nil || !step.Shows(string(printed)) {
			s.T.Errorf("$ %s\nprinted (error: %v)\n%s\nand %s shows\n%s", step.Command, err, printed, page, step.Output)
		}
	}
}
