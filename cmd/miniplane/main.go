// Command miniplane runs a Kubernetes control plane, whole or one part at a time.
package main

import (
	"os"

	"github.com/miniplane/miniplane/cli/miniplane"
)

func main() { os.Exit(miniplane.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
