package minictl

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/cli/internal/shellword"
	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/outfile"
)

func (p *program) env() *cobra.Command {
	return &cobra.Command{
		Use: "env", Short: "Print shell exports that point kubectl, helm, curl and dig at the cluster", Args: cobra.NoArgs,
		Example: `  eval "$(minictl env)"
  kubectl get nodes
  curl --cacert "$MINIPLANE_CACERT" -H "Authorization: Bearer $MINIPLANE_TOKEN" "$MINIPLANE_SERVER/version"`,
		RunE: p.run(func(ctx context.Context, client *kube.Client, _ []string) error {
			file, err := filepath.Abs(*p.flags.KubeConfig)
			if err != nil {
				return err
			}
			config, _, err := kubeconfig.Load(file)
			if err != nil {
				return err
			}
			certificate, err := saveAuthority(file, config.CAData)
			if err != nil {
				return err
			}
			dnsServer, _ := dnsAddress(ctx, client) // a cluster may have none
			for _, variable := range [][2]string{
				{"KUBECONFIG", file}, {"MINIPLANE_SERVER", config.Host}, {"MINIPLANE_TOKEN", config.BearerToken},
				{"MINIPLANE_CACERT", certificate}, {"MINIPLANE_DNS", dnsServer},
			} {
				fmt.Fprintf(p.Out, "export %s=%s\n", variable[0], shellword.Quote(variable[1]))
			}
			return nil
		}),
	}
}

// saveAuthority puts the certificate that a kubeconfig holds inline in a file beside it, as curl
// wants it, and returns that file's path.
func saveAuthority(kubeconfigPath string, certificate []byte) (path string, err error) {
	const heading = "# Written by minictl env.\n" // PEM allows text before a block
	kind := outfile.Kind{Name: "certificate from `minictl env`", Mode: 0o600, Is: outfile.Mentions(heading)}
	path = kubeconfigPath + ".crt"
	if kind.Check(path) != nil {
		path = kubeconfigPath + ".miniplane.crt"
	}
	text := append([]byte(heading), certificate...)
	if saved, _ := os.ReadFile(path); bytes.Equal(saved, text) { // nothing does not match
		return path, nil
	}
	return path, kind.Write(path, func(file io.Writer) error {
		_, err := file.Write(text)
		return err
	})
}
