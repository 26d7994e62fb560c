// Package miniplane is the commands of the program of that name.
//
// Its Go names are not for other programs, and may change in any release.
package miniplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/protocol/version"
	"github.com/miniplane/miniplane/plane"
	"github.com/miniplane/miniplane/plane/envtest"
)

// program is what every command shares.
type program struct {
	in       io.Reader
	out, err io.Writer
	log      *slog.Logger

	verbosity int
	logJSON   bool
	// supervised is set in a child of `up --processes`.
	supervised bool
}

// errReported ends the program with a failure that has been explained already.
var errReported = errors.New("reported")

// Main runs the program, and returns its exit code.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if envtest.Invoked() {
		manageMemory(context.Background(), tightRoom)
		return envtest.Run(args, stdout, stderr)
	}
	p := &program{in: stdin, out: stdout, err: stderr}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	manageMemory(ctx, room)
	root := p.command()
	root.SetArgs(args)
	switch err := root.ExecuteContext(ctx); {
	case err == nil, errors.Is(err, context.Canceled), ctx.Err() != nil && errors.Is(err, context.Cause(ctx)):
		return 0
	case !errors.Is(err, errReported):
		fmt.Fprintln(stderr, "miniplane:", err)
	}
	return 1
}

const (
	groupCluster = "cluster"
	groupParts   = "parts"
)

func (p *program) command() *cobra.Command {
	root := &cobra.Command{
		Use:   "miniplane",
		Short: "A whole Kubernetes control plane, with simulated nodes",
		Long: `miniplane is a whole Kubernetes control plane in one program. Its nodes are simulated, and no
container runs; all else behaves as in Kubernetes ` + version.Kubernetes + `.`,
		Example: `  miniplane up                  # in one terminal
  minictl get nodes             # in another`,
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRun: func(cmd *cobra.Command, _ []string) { p.setUp(cmd) },
	}
	root.SetOut(p.out)
	root.SetErr(p.err)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see `%s --help`", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.IntVarP(&p.verbosity, "v", "v", 0, "how much to log: 0 warnings, 1 what happens, 2 every retry")
	flags.BoolVar(&p.logJSON, "log-json", false, "log in JSON")
	flags.BoolVar(&p.supervised, "supervised", false, "report readiness on file 3, and end when standard input does")
	hide(flags, "supervised")

	root.AddGroup(&cobra.Group{ID: groupCluster, Title: "Run a cluster:"}, &cobra.Group{ID: groupParts, Title: "Run one part:"})
	root.AddCommand(p.up(), p.sim(), p.dump(), p.whatif(), p.envtest(), p.join(), p.leave(), p.apiserver(), p.part(plane.Scheduler), p.part(plane.Controllers), p.part(plane.Kubelet), p.probe())
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			fmt.Fprintf(p.out, "miniplane %s (Kubernetes %s)\n", version.Miniplane(), version.Kubernetes)
		},
	})
	return root
}

func (p *program) setUp(cmd *cobra.Command) {
	options := &slog.HandlerOptions{Level: slog.LevelWarn - slog.Level(4*p.verbosity)}
	p.log = slog.New(slog.NewTextHandler(p.err, options))
	if p.logJSON {
		p.log = slog.New(slog.NewJSONHandler(p.err, options))
	}
	klog.SetSlogLogger(p.log)
	if p.supervised {
		ctx, stop := context.WithCancel(cmd.Context())
		cmd.SetContext(ctx)
		go func() {
			_, _ = io.Copy(io.Discard, p.in) // however it ends, the parent has gone
			stop()
		}()
	}
}

// ready tells the user that something runs or, in a child, tells the parent.
func (p *program) ready(format string, args ...any) {
	if !p.supervised {
		fmt.Fprintf(p.out, format+"\n", args...)
		return
	}
	parent := os.NewFile(3, "readiness")
	defer parent.Close()
	fmt.Fprintln(parent, "ready")
}

// ended turns a node's removal, which a person asked for, into a plain goodbye.
func (p *program) ended(err error) error {
	if errors.Is(err, plane.ErrRemoved) {
		fmt.Fprintln(p.out, "This node has been taken out of its cluster.")
		return nil
	}
	return err
}

// interrupted keeps a command that was cut short from passing for one that has succeeded.
func interrupted(cmd *cobra.Command, so string, err error) error {
	if cmd.Context().Err() != nil {
		return errors.New("interrupted, so " + so)
	}
	return err
}

func dataDirFlag(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "data-dir", kubeconfig.DefaultDir(), "folder for the cluster's data and its kubeconfig")
	flags.Lookup("data-dir").DefValue = "$MINIPLANE_DIR, else ~/.miniplane"
}

func hide(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Hidden = true
	}
}
