package multinode

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/test/internal/fleet"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// A command that ends in & runs a node, which is left running once it says that it is ready.
func TestManual(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fleet.Up(t, filepath.Join(dir, "first"))
	for _, step := range stage.Steps(t, "docs/several-nodes.md") {
		line, background := strings.CutSuffix(step.Command, " &")
		if background {
			line = "exec " + line + " --dns-listen=127.0.0.1:0"
		}
		command, output := stage.Typed(t, filepath.Join(dir, "first"), line), filepath.Join(t.TempDir(), "output")
		file := testkit.Must(os.Create(output))(t)
		command.Dir, command.Stdout, command.Stderr = dir, file, file
		testkit.Check(t, errors.Join(command.Start(), file.Close()))
		printed := func() string { return string(testkit.Must(os.ReadFile(output))(t)) }
		if background {
			t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() }) // it may have left by itself
			testkit.Eventually(t, func() error {
				if !strings.Contains(printed(), "is ready") {
					return fmt.Errorf("$ %s\n%s", line, printed())
				}
				return nil
			})
		} else if err := command.Wait(); err != nil {
			t.Fatalf("$ %s: %v\n%s", line, err, printed())
		}
		if !step.Shows(printed()) {
			t.Errorf("$ %s\nprinted\n%s\nand the page shows\n%s", line, printed(), step.Output)
		}
	}
}
