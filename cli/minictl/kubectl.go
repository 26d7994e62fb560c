package minictl

import (
	goflag "flag"

	"k8s.io/klog/v2"
	kubectl "k8s.io/kubectl/pkg/cmd"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
)

// Kubectl is the program under the name kubectl, as in an envtest folder: kubectl itself, with all of
// its commands and its own ways of finding a cluster.
func Kubectl() {
	root := kubectl.NewDefaultKubectlCommand()
	logging := goflag.NewFlagSet("", goflag.ContinueOnError)
	klog.InitFlags(logging)
	root.PersistentFlags().AddGoFlag(logging.Lookup("v"))
	root.SilenceErrors, root.SilenceUsage = true, true
	cmdutil.CheckErr(root.Execute())
}
