// Package version says which miniplane this is, and which Kubernetes it stands in for.
package version

import (
	"runtime"
	"runtime/debug"

	"k8s.io/apimachinery/pkg/version"
)

// Kubernetes is the release whose behaviour miniplane follows.
const Kubernetes = "v1.34.3"

// release is set by the linker in `make dist`.
var release string

// Miniplane returns this build's version: the release, or else what the Go tools recorded.
func Miniplane() string {
	if release != "" {
		return release
	}
	const module = "github.com/miniplane/miniplane"
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(build.Deps, &build.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}

// API returns the answer to /version.
func API() version.Info {
	return version.Info{
		Major: "1", Minor: "34", GitVersion: Kubernetes + "+miniplane", GitTreeState: "clean",
		EmulationMajor: "1", EmulationMinor: "34", MinCompatibilityMajor: "1", MinCompatibilityMinor: "33",
		GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
}
