// Package launch is what miniplane does under the names in an envtest folder before the rest of the
// program is initialised, which takes most of a launch's time and half of its memory.
//
// Go initialises a package as soon as those that it imports are ready, in the order of their paths. So
// this one must import only the few that everything else waits for too: not even net or fmt.
//
// Its Go names are not for other programs, and may change in any release.
package launch

import (
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// The programs of an envtest folder.
const (
	Etcd      = "etcd"
	APIServer = "kube-apiserver"
	Kubectl   = "kubectl"
)

// envtest looks for flags at the starts of these lines. It must find --unsafe-no-fsync, and not --insecure-port.
var help = map[string]string{
	Etcd: `This is miniplane in the place of etcd, for envtest. It takes etcd's flags, such as:

  --data-dir            the folder of the objects
  --listen-client-urls  where clients reach it
  --unsafe-no-fsync     give up durability for speed
`,
	APIServer: `This is miniplane in the place of kube-apiserver, for envtest. It takes the flags of Kubernetes 1.34,
and ends with the name of any that would change answers and that it can't honour. docs/envtest.md lists them.

  MINIPLANE_ENVTEST_CONTROLLERS  the controllers to run, as for miniplane up --controllers (default none)
  MINIPLANE_ENVTEST_IGNORE       flags, feature gates and admission plugins to pass over, by name
`,
}

// Program returns the name under which this process was started.
func Program() string { return baseName(os.Args[0]) }

func baseName(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

func init() {
	if len(os.Args) == 0 {
		return
	}
	switch name, args := Program(), os.Args[1:]; name {
	case Kubectl:
		becomeKubectl()
	case Etcd, APIServer:
		if slices.ContainsFunc(args, func(arg string) bool { return arg == "--help" || arg == "-help" || arg == "-h" }) {
			_, _ = os.Stdout.WriteString(help[name]) // there is nowhere else to say it
			os.Exit(0)
		}
		signal.Ignore(syscall.SIGPIPE) // the reader of our output may be the test that has died
		watchParent()
		if name == Etcd {
			serveFront(args)
		}
	}
}
