// Package tutorials takes a learner's steps through the topics of Kubernetes's best-known lessons, with
// upstream's kubectl. Each lesson is a transcript in testdata, in which "…" stands for any text.
package tutorials

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// timed are the lessons that look at exact moments, and so have a paused clock. The others have one that
// runs, as a learner's does, since `kubectl run -i` and `attach` wait for a script by the wall.
var timed = []string{"configmaps", "init", "probes"}

func start(t *testing.T, paused bool) stage.Stage {
	t.Parallel()
	return stage.Stage{Cluster: testkit.StartLive(t, cluster.Options{Paused: paused})}
}

func TestTheFirstLessonWorksAsWritten(t *testing.T) { start(t, false).Follow("docs/first-lesson.md") }

func TestEachLessonGivesWhatItShows(t *testing.T) {
	t.Parallel()
	kubectl := testkit.UpstreamProgram(t, "kubectl")
	for _, lesson := range testkit.Must(filepath.Glob("testdata/*.md"))(t) {
		name := strings.TrimSuffix(filepath.Base(lesson), ".md")
		t.Run(name, func(t *testing.T) {
			s := start(t, slices.Contains(timed, name))
			path := strings.Join([]string{filepath.Dir(kubectl), testkit.Bin(t), os.Getenv("PATH")}, string(os.PathListSeparator))
			for _, step := range stage.Steps(t, filepath.Join("test/tutorials", lesson)) {
				s.Settle()
				command := stage.Typed(t, filepath.Dir(s.Kubeconfig()), step.Command)
				command.Dir, command.Env = "testdata", append(command.Env, "PATH="+path, "KUBECONFIG="+s.Kubeconfig())
				if printed, err := command.CombinedOutput(); err != nil || !step.Shows(string(printed)) {
					t.Fatalf("$ %s\nprinted (error: %v)\n%s\nand the lesson shows\n%s", step.Command, err, printed, step.Output)
				}
			}
		})
	}
}
