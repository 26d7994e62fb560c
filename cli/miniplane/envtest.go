package miniplane

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/plane/envtest"
)

func (p *program) envtest() *cobra.Command {
	dir := ""
	cmd := &cobra.Command{
		Use: "envtest", GroupID: groupCluster, Args: cobra.NoArgs,
		Short: "Make a folder on which controller-runtime's envtest runs miniplane",
		Long: `Makes a folder with etcd, kube-apiserver and kubectl, and prints its path. A suite that uses envtest runs
on it unchanged. As in envtest there is no node and no controller, unless $MINIPLANE_ENVTEST_CONTROLLERS
names some as --controllers does.`,
		Example: `  KUBEBUILDER_ASSETS=$(miniplane envtest) go test ./...
  KUBEBUILDER_ASSETS=$(miniplane envtest) MINIPLANE_ENVTEST_CONTROLLERS=garbagecollector,namespace go test ./...`,
		RunE: func(*cobra.Command, []string) error {
			made, err := envtest.MakeFolder(dir)
			if err == nil {
				_, err = fmt.Fprintln(p.out, made)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "the folder to fill (default one in the user's cache)")
	return cmd
}
