package launch

import (
	"os"
	"slices"
	"strings"
	"time"
)

var orphaned = make(chan struct{})

// Orphaned closes once the process that started this one has ended.
func Orphaned() <-chan struct{} { return orphaned }

// watchParent polls. Linux could send a signal instead, but does so when the parent's thread ends, and macOS can't.
func watchParent() {
	parent := os.Getppid()
	own, theirs := sessionOf(os.Getpid()), sessionOf(parent)
	// A process begins in its parent's session, so a parent in another has only adopted this one.
	adopted := parent != 0 && own != os.Getpid() && theirs >= 0 && theirs != own || parent == 1 && isPlainInit() && startedByEnvtest()
	go func() {
		for tick := time.Tick(100 * time.Millisecond); !adopted && os.Getppid() == parent; {
			<-tick
		}
		close(orphaned)
	}()
}

// isPlainInit reports whether process 1 has one thread, as a container's shell has and no Go test.
func isPlainInit() bool {
	threads, _ := os.ReadDir("/proc/1/task") // where there is none, sessions tell
	return len(threads) == 1
}

func startedByEnvtest() bool {
	return slices.ContainsFunc(os.Args, func(arg string) bool {
		_, value, _ := strings.Cut(arg, "=")
		return IsTemporary(value)
	})
}

// IsTemporary reports whether envtest has made a folder for one run. One that a suite chose has another name or place.
func IsTemporary(dir string) bool {
	number, ok := strings.CutPrefix(dir, strings.TrimSuffix(os.TempDir(), "/")+"/k8s_test_framework_")
	return ok && number != "" && strings.Trim(number, "0123456789") == ""
}

// Sweep removes a folder that envtest would have removed, had its process lived.
func Sweep(dir string) {
	if IsTemporary(dir) {
		_ = os.RemoveAll(dir) // nobody is left to tell
	}
}
