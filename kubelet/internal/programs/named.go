// Package programs has the programs of a toolbox, but for the shell and those that use the network.
package programs

import "github.com/miniplane/miniplane/kubelet/internal/kernel"

// Named returns a program, or nil if there is none of that name.
func Named(string) kernel.Program { return nil }
