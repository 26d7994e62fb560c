package miniplane

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/cli/internal/shellword"
	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/plane"
	"github.com/miniplane/miniplane/sim"
)

func (p *program) up() *cobra.Command {
	s, processes := newSettings(), false
	cmd := &cobra.Command{
		Use: "up", GroupID: groupCluster, Args: cobra.NoArgs,
		Short: "Run a cluster in the foreground",
		Long:  "Runs a cluster until Ctrl-C. DIR/kubeconfig is written once it is ready to run pods.\nStarted again on the same folder, the cluster goes on where it stopped.",
		Example: `  miniplane up
  miniplane up --ephemeral --nodes 1000
  miniplane up --ephemeral --from-dump support-bundle.tar.gz
  miniplane up --processes --controllers '*,-hpa'`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config := s.complete(p)
			if processes {
				return p.runProcesses(cmd.Context(), config, s)
			}
			return p.runControl(cmd.Context(), config, s, func(c *plane.Control) { p.welcome(c.Server.URL(), config) })
		},
	}
	flags := cmd.Flags()
	dataDirFlag(flags, &s.config.DataDir)
	flags.BoolVar(&s.config.Ephemeral, "ephemeral", false, "keep the cluster in a temporary folder, without fsync, until it stops")
	flags.BoolVar(&processes, "processes", false, "run apiserver, scheduler, controllers and kubelet as child processes")
	s.addTo(flags, allParts)
	return cmd
}

func (p *program) runControl(ctx context.Context, config plane.Config, s *settings, ready func(*plane.Control)) (err error) {
	status, started := p.statusLine(), func(*plane.Control) error { return nil }
	if err = s.checkDump(); err == nil && s.fromDump != "" {
		started, err = sim.StartAs(ctx, &config, s.fromDump, status.show, status.say)
	}
	if err != nil {
		return err
	}
	control, err := plane.Start(ctx, config)
	status.clear()
	if err != nil {
		return err
	}
	defer control.Stop()
	if err := errors.Join(started(control), control.Announce()); err != nil {
		return err
	}
	ready(control)
	return p.ended(control.Wait(ctx))
}

// welcome says what is running, and what to type next.
func (p *program) welcome(server string, config plane.Config) {
	data, minictl := config.DataDir, "minictl"
	if config.Ephemeral {
		data = "temporary: gone when this stops"
	}
	file := filepath.Join(config.DataDir, kubeconfig.File)
	if config.DataDir != kubeconfig.DefaultDir() {
		minictl += " --kubeconfig " + shellword.Quote(file)
	}
	fmt.Fprintf(p.out, `The cluster is ready. Ctrl-C stops it.
  API         %s
  kubeconfig  %s
  data        %s

In another terminal:
  %[4]s create deployment web --image=nginx --replicas=3
  %[4]s trace deployment/web
  eval "$(%[4]s env)"    # for kubectl, helm and curl
`, server, file, data, minictl)
}
