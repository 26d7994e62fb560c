package flows

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// TestMinictl runs each script in testdata against a paused cluster of its own.
func TestMinictl(t *testing.T) {
	t.Parallel()
	bin := testkit.Bin(t)
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		c, err := cluster.Start(t.Context(), cluster.Options{Paused: true, Seed: 1})
		if err != nil {
			return err
		}
		env.Defer(c.Stop)
		env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
		env.Setenv("MINIPLANE_DIR", env.WorkDir)
		file, err := c.Kubeconfig()
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(env.WorkDir, "kubeconfig"), file, 0o600)
	}})
}
