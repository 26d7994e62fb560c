// Package minictl is the commands of the program of that name: kubectl's, and miniplane's own.
//
// Its Go names are not for other programs, and may change in any release.
package minictl

import (
	"context"
	"errors"
	goflag "flag"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	kubectl "k8s.io/kubectl/pkg/cmd"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"

	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/protocol/version"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// program is what every command shares.
type program struct {
	genericiooptions.IOStreams
	flags   *genericclioptions.ConfigFlags
	factory cmdutil.Factory
	// ages, if set, are those that the running command works out from this machine's clock.
	ages *ages
}

// Main runs the program, and returns its exit code. kubectl's commands end the process themselves
// when they fail.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	// What is set up for real clusters must not reach ours, nor the other way round.
	_, _ = os.Unsetenv("KUBECONFIG"), os.Setenv("KUBERC", "off") // the names are valid
	p := &program{IOStreams: genericiooptions.IOStreams{In: stdin, Out: stdout, ErrOut: stderr}}
	root := p.command()
	root.SetArgs(args)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(stderr, "error:", err)
		return 1
	}
	return 0
}

// group is one heading of the help.
type group struct {
	title    string
	commands []*cobra.Command
}

func (p *program) command() *cobra.Command {
	dir := kubeconfig.DefaultDir()
	p.flags = genericclioptions.NewConfigFlags(true).WithDiscoveryBurst(1000).WithDiscoveryQPS(1000).WithWarningPrinter(p.IOStreams)
	*p.flags.KubeConfig, *p.flags.CacheDir = filepath.Join(dir, kubeconfig.File), filepath.Join(dir, "cache")
	p.flags.WrapConfigFn = p.adapt
	p.factory = cmdutil.NewFactory(p.flags)

	// kubectl's root is only where its commands and flags come from.
	source := kubectl.NewKubectlCommand(kubectl.KubectlOptions{Arguments: []string{"minictl"}, ConfigFlags: p.flags, IOStreams: p.IOStreams})
	borrow := func(names string) (commands []*cobra.Command) {
		for name := range strings.FieldsSeq(names) {
			command := source.Commands()[slices.IndexFunc(source.Commands(), func(c *cobra.Command) bool { return c.Name() == name })]
			source.RemoveCommand(command)
			commands = append(commands, rebrand(command))
		}
		return commands
	}
	root := &cobra.Command{
		Use:   "minictl",
		Short: "Talk to a miniplane cluster",
		Long: `minictl is kubectl for a miniplane cluster, with more commands for what only miniplane can do.
It finds its cluster by --kubeconfig, else in $MINIPLANE_DIR or ~/.miniplane. It never reads
$KUBECONFIG or ~/.kube/config, so it can't reach a production cluster by accident.`,
		Example: `  minictl create deployment web --image=nginx --replicas=3
  minictl trace deployment/web
  minictl node fail node-1 && minictl time skip 10m && minictl get pods -o wide`,
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			if err := p.findCluster(cmd); err != nil {
				return err
			}
			p.ages = agesOf(cmd)
			return source.PersistentPreRunE(cmd, args)
		},
		PersistentPostRunE: source.PersistentPostRunE,
	}
	root.SetOut(p.Out)
	root.SetErr(p.ErrOut)
	adoptFlags(root, source)
	for _, g := range []group{
		{"See what happens, and why:", []*cobra.Command{p.trace(), p.why(), p.ui()}},
		{"Simulate:", []*cobra.Command{p.time(), p.node(), p.dig()}},
		{"Look after the cluster:", []*cobra.Command{p.env(), p.token(), p.members(), p.snapshot()}},
		{"Read objects:", borrow("get describe explain events logs top wait diff api-resources api-versions auth cluster-info")},
		{"Change objects:", borrow("apply create run expose edit patch replace set label annotate delete kustomize certificate")},
		{"Run workloads:", borrow("rollout scale autoscale cordon uncordon drain taint exec attach port-forward proxy debug")},
	} {
		root.AddGroup(&cobra.Group{ID: g.title, Title: g.title})
		for _, command := range g.commands {
			command.GroupID = g.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(p.version(), p.options(root))
	return root
}

// adoptFlags gives root the global flags of kubectl. Help shows only those that everyone needs.
func adoptFlags(root, source *cobra.Command) {
	flags := root.PersistentFlags()
	source.PersistentFlags().VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = flag.Name != "kubeconfig" && flag.Name != "namespace"
		flags.AddFlag(flag)
	})
	flags.Lookup("kubeconfig").Usage, flags.Lookup("kubeconfig").DefValue = "the cluster's kubeconfig", "DIR/kubeconfig"
	flags.Lookup("namespace").Usage = "the namespace to work in ('minictl options' lists more such flags)"
	flags.Lookup("cache-dir").DefValue = "DIR/cache"
	logging := goflag.NewFlagSet("", goflag.ContinueOnError)
	klog.InitFlags(logging)
	flags.AddGoFlag(logging.Lookup("v"))
	flags.Lookup("v").Hidden = true
}

func (p *program) options(root *cobra.Command) *cobra.Command {
	return &cobra.Command{
		Use: "options", Short: "List the flags that every command takes", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			root.PersistentFlags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = false })
			fmt.Fprint(p.Out, root.PersistentFlags().FlagUsages())
		},
	}
}

// kubectlCommand matches where a help text means the program, and not an annotation or a web page.
var kubectlCommand = regexp.MustCompile(`(^|[\s"'(|` + "`" + `])kubectl([\s"'` + "`" + `]|$)`)

func rebrand(command *cobra.Command) *cobra.Command {
	texts := []*string{&command.Use, &command.Short, &command.Long, &command.Example}
	command.Flags().VisitAll(func(flag *pflag.Flag) { texts = append(texts, &flag.Usage) })
	for _, text := range texts {
		if strings.Contains(*text, "kubectl") {
			*text = kubectlCommand.ReplaceAllString(*text, "${1}minictl${2}")
		}
	}
	for _, sub := range command.Commands() {
		rebrand(sub)
	}
	return command
}

// findCluster fails, for a command that needs a cluster, if there is none.
func (p *program) findCluster(cmd *cobra.Command) error {
	if *p.flags.KubeConfig == "" {
		*p.flags.KubeConfig = filepath.Join(kubeconfig.DefaultDir(), kubeconfig.File)
	}
	if cmd.Flags().Changed("kubeconfig") && !cmd.Flags().Changed("cache-dir") {
		*p.flags.CacheDir = filepath.Join(filepath.Dir(*p.flags.KubeConfig), "cache")
	}
	for cmd.HasParent() && cmd.Parent().HasParent() {
		cmd = cmd.Parent()
	}
	if cmd.GroupID == "" || cmd.Name() == "kustomize" {
		return nil
	}
	config, servers, err := kubeconfig.Load(*p.flags.KubeConfig)
	if err != nil || *p.flags.APIServer != "" || *p.flags.Context != "" || slices.ContainsFunc(append(servers, config.Host), listening) {
		return err
	}
	return fmt.Errorf("no cluster is running at %s, where %s points: start it with `miniplane up`", config.Host, *p.flags.KubeConfig)
}

// listening is false only if a server is known to be down.
func listening(server string) bool {
	address, err := url.Parse(server)
	if err != nil || address.Port() == "" {
		return true
	}
	connection, err := net.DialTimeout("tcp", address.Host, time.Second)
	if err == nil {
		defer connection.Close()
	}
	return !errors.Is(err, syscall.ECONNREFUSED)
}

// adapt makes a client move to another apiserver when its own is down, and gives its ages by the cluster's clock.
func (p *program) adapt(config *rest.Config) *rest.Config {
	config.QPS, config.UserAgent = -1, "minictl/"+version.Miniplane()
	if _, servers, err := kubeconfig.Load(*p.flags.KubeConfig); err == nil && *p.flags.APIServer == "" {
		config.Wrap(kubeconfig.NewFailover(config.Host, servers).Wrap)
	}
	if p.ages != nil {
		config.Wrap(p.ages.byClockOf(config))
	}
	return config
}

// action is one of our own commands at work. Ctrl-C ends its context.
type action func(ctx context.Context, client *kube.Client, args []string) error

func (p *program) run(do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		config, err := p.factory.ToRESTConfig()
		if err != nil {
			return err
		}
		client, err := kube.NewClient(config)
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return do(ctx, client, args)
	}
}
