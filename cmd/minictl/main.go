// Command minictl is kubectl for a miniplane cluster, with commands for its trace, its clock and its nodes.
package main

import (
	"os"
	"path/filepath"

	"github.com/miniplane/miniplane/cli/minictl"
)

func main() {
	if filepath.Base(os.Args[0]) == "kubectl" {
		minictl.Kubectl()
		return
	}
	os.Exit(minictl.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
