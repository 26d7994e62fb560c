package clients

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestK9sListsPodsAndShowsLogs(t *testing.T) {
	t.Parallel()
	k9s, program, dir := testkit.UpstreamProgram(t, "k9s"), testkit.Program(t, "tmux"), t.TempDir()
	c := testkit.StartLive(t, cluster.Options{})
	c.Apply(web)
	// Without this setting k9s asks the internet for its latest release.
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte("k9s: {skipLatestRevCheck: true}\n"), 0o600))
	socket := filepath.Join(dir, "s")
	tmux := func(args ...string) string {
		command := c.Command(program, append([]string{"-S", socket}, args...)...)
		command.Env = append(command.Env, "K9S_CONFIG_DIR="+dir, "K9S_LOGS_DIR="+dir, "TERM=xterm")
		return string(testkit.Must(command.CombinedOutput())(t))
	}
	shows := func(phrase string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			if screen := tmux("capture-pane", "-p"); !strings.Contains(screen, phrase) {
				return fmt.Errorf("%q is not on the screen:\n%s", phrase, screen)
			}
			return nil
		})
	}
	tmux("new-session", "-d", "-x", "200", "-y", "50", k9s, "--splashless", "--namespace=default", "--command=pods")
	defer func() { _ = exec.Command(program, "-S", socket, "kill-server").Run() }()
	shows("Running")
	tmux("send-keys", "l")
	shows("hello-from-web")
}
