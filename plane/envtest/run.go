package envtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/miniplane/miniplane/plane/envtest/launch"
)

// Invoked reports whether this process was started as one of the folder's servers.
func Invoked() bool { return launch.Program() == launch.Etcd || launch.Program() == launch.APIServer }

// Run is that server, until a signal or the end of its parent. It returns the exit code.
func Run(args []string, stdout, stderr io.Writer) int {
	var err error
	var dir string
	if launch.Program() == launch.Etcd {
		err = runEtcd(args, stderr)
	} else {
		dir, err = runAPIServer(args, stdout, stderr)
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return 0
	}
	line := fmt.Sprintf("miniplane as %s: %v\n", launch.Program(), err)
	_, _ = io.WriteString(stderr, line) // there is nowhere else to say it
	if isFirstFailure(dir) {
		tellTest(line)
	}
	return 1
}

// isFirstFailure keeps envtest's five tries, which share a folder, from telling of one cause five times.
func isFirstFailure(certDir string) bool {
	return !launch.IsTemporary(certDir) || !errors.Is(os.Mkdir(filepath.Join(certDir, "failed"), 0o700), os.ErrExist)
}

// tellTest puts a line into the output of the process that started this one. envtest drops ours unless it is
// asked not to, and reports only that the program has ended.
func tellTest(line string) {
	out, err := parentsStderr()
	if err != nil {
		return
	}
	defer out.Close()
	theirs, err := out.Stat()
	if own, _ := os.Stderr.Stat(); err == nil && !os.SameFile(own, theirs) {
		_, _ = out.WriteString(line) // it has been said in the usual place too
	}
}
