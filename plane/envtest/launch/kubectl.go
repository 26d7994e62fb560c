package launch

import (
	"os"
	"strings"
	"syscall"
)

// The files that an envtest folder has beside the three names, which are links to the first.
const (
	OwnCopy     = "miniplane-envtest"
	MinictlCopy = "minictl-envtest"
)

// becomeKubectl replaces this process with minictl, which is plain kubectl under that name, or with another kubectl.
// miniplane does not hold kubectl itself, since every launch would pay for that.
func becomeKubectl() {
	var candidates []string
	if self, err := os.Executable(); err == nil {
		candidates = append(candidates, strings.TrimSuffix(self, baseName(self))+MinictlCopy)
	}
	for _, name := range []string{Kubectl, "minictl"} {
		for dir := range strings.SplitSeq(os.Getenv("PATH"), ":") {
			if strings.HasPrefix(dir, "/") {
				candidates = append(candidates, dir+"/"+name)
			}
		}
	}
	for _, path := range candidates {
		if !isOurs(path) {
			_ = syscall.Exec(path, os.Args, os.Environ()) // it returns only if there is no such program
		}
	}
	_, _ = os.Stderr.WriteString("miniplane: the envtest folder's kubectl needs minictl or kubectl on the PATH: " +
		"go install github.com/miniplane/miniplane/cmd/minictl@latest\n")
	os.Exit(1)
}

// isOurs reports whether a path leads to the kubectl of an envtest folder, which would only search again.
func isOurs(path string) bool {
	program, err := os.Stat(path)
	if self, _ := os.Executable(); err == nil {
		if own, err := os.Stat(self); err == nil && os.SameFile(own, program) {
			return true
		}
	}
	target, _ := os.Readlink(path) // it may be no link
	return target == OwnCopy
}
