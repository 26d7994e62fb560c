package launch

import (
	"os"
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
	adopted := parent != 0 && own != os.Getpid() && theirs >= 0 && theirs != own
	go func() {
		for tick := time.Tick(100 * time.Millisecond); !adopted && os.Getppid() == parent; {
			<-tick
		}
		close(orphaned)
	}()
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
