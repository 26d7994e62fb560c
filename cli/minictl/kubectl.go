package minictl

import (
	"encoding/json"
	goflag "flag"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	kubectl "k8s.io/kubectl/pkg/cmd"
	"k8s.io/kubectl/pkg/cmd/plugin"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	versioncmd "k8s.io/kubectl/pkg/cmd/version"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/protocol/version"
)

// Kubectl is the program under the name kubectl, as in an envtest folder: kubectl itself, with all of
// its commands and its own ways of finding a cluster.
func Kubectl() {
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	flags := genericclioptions.NewConfigFlags(true).WithDeprecatedPasswordFlag().WithDiscoveryBurst(300).WithDiscoveryQPS(50).WithWarningPrinter(streams)
	root := kubectl.NewDefaultKubectlCommandWithArgs(kubectl.KubectlOptions{
		PluginHandler: kubectl.NewDefaultPluginHandler(plugin.ValidPluginFilenamePrefixes), Arguments: os.Args, ConfigFlags: flags, IOStreams: streams,
	})
	// kubectl's own version is set when Kubernetes is linked, and without one its command fails.
	command, _, err := root.Find([]string{"version"})
	cmdutil.CheckErr(err)
	command.Run = func(command *cobra.Command, _ []string) { cmdutil.CheckErr(printVersions(command, flags)) }

	logging := goflag.NewFlagSet("", goflag.ContinueOnError)
	klog.InitFlags(logging)
	root.PersistentFlags().AddGoFlag(logging.Lookup("v"))
	root.SilenceErrors, root.SilenceUsage = true, true
	cmdutil.CheckErr(root.Execute())
}

// printVersions prints the client's even if the server does not answer.
func printVersions(command *cobra.Command, flags *genericclioptions.ConfigFlags) (unreached error) {
	versions := versioncmd.Version{ClientVersion: new(version.API())}
	if !cmdutil.GetFlagBool(command, "client") {
		client, err := flags.ToDiscoveryClient()
		if unreached = err; err == nil {
			versions.ServerVersion, unreached = client.ServerVersion()
		}
	}
	var text []byte
	var err error
	switch format := cmdutil.GetFlagString(command, "output"); format {
	case "":
		text = []byte("Client Version: " + versions.ClientVersion.GitVersion)
		if versions.ServerVersion != nil {
			text = append(text, "\nServer Version: "+versions.ServerVersion.GitVersion...)
		}
	case "json":
		text, err = json.MarshalIndent(versions, "", "  ")
	case "yaml":
		text, err = yaml.Marshal(versions)
	default:
		err = fmt.Errorf("--output must be 'yaml' or 'json', and is %q", format)
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(command.OutOrStdout(), string(text))
	return unreached
}
