package miniplane

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/miniplane/miniplane/plane"
)

const apiserverPart = "apiserver"

// settings are a control node's, with each part's flags in a set of its own. `up` takes them all,
// and hands a child those of its part.
type settings struct {
	config   plane.Config
	nodes    int
	fromDump string
	sets     map[string]*pflag.FlagSet
}

func newSettings() *settings {
	s := &settings{sets: map[string]*pflag.FlagSet{}}
	set := func(name string) *pflag.FlagSet {
		s.sets[name] = pflag.NewFlagSet(name, pflag.ContinueOnError)
		return s.sets[name]
	}
	c := &s.config
	common, election := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	common.Uint64Var((*uint64)(&c.Seed), "seed", 0, "makes tie-breaks and generated names, but for Events', repeatable (default a random one)")
	c.Election.AddFlags(election)

	server := set(apiserverPart)
	c.APIServer.AddFlags(server)
	server.IntVar(&s.nodes, "nodes", 3, "compute nodes, 0 to 5000; resizes an existing cluster only when it is given")
	server.StringVar(&c.FromSnapshot, "from-snapshot", "", "fill a new data folder from a file that 'minictl snapshot save' wrote")
	server.StringVar(&s.fromDump, "from-dump", "", "start a new cluster as a real one stands in this file, folder or archive")
	server.StringSliceVar(&c.Etcd.Servers, "etcd-servers", nil, "URLs of an existing etcd cluster, to use in place of the embedded one")
	server.StringVar(&c.Etcd.CAFile, "etcd-cafile", "", "certificate authority of that etcd")
	server.StringVar(&c.Etcd.CertFile, "etcd-certfile", "", "client certificate for that etcd")
	server.StringVar(&c.Etcd.KeyFile, "etcd-keyfile", "", "key of that client certificate")
	server.DurationVar(&c.CompactionInterval, "etcd-compaction-interval", 5*time.Minute, "how much history is kept for watches and paged lists")
	server.Int64Var(&c.Quota, "quota-backend-bytes", 8<<30, "most bytes that the embedded etcd may hold")

	c.Scheduler.AddFlags(set(plane.Scheduler))
	c.Controllers.AddFlags(set(plane.Controllers))
	s.sets[plane.Controllers].StringVar(&c.Enabled, "controllers", "*", "which to run, such as '*,-hpa'; scheduler and kubelet count as names")
	c.Kubelet.AddFlags(set(plane.Kubelet))
	for name, flags := range s.sets {
		flags.AddFlagSet(common)
		if name == plane.Scheduler || name == plane.Controllers {
			flags.AddFlagSet(election)
		}
	}
	return s
}

// addTo offers the flags of the named parts, but for those left out.
func (s *settings) addTo(flags *pflag.FlagSet, parts []string, without ...string) {
	for _, part := range parts {
		s.sets[part].VisitAll(func(flag *pflag.Flag) {
			if flags.Lookup(flag.Name) == nil && !slices.Contains(without, flag.Name) {
				flags.AddFlag(flag)
			}
		})
	}
}

var allParts = []string{apiserverPart, plane.Scheduler, plane.Controllers, plane.Kubelet}

// complete returns the configuration that the flags describe.
func (s *settings) complete(p *program) plane.Config {
	s.config.Log = p.log
	if s.sets[apiserverPart].Changed("nodes") {
		s.config.Nodes = &s.nodes
	}
	return s.config
}

// checkDump refuses what can't go with --from-dump.
func (s *settings) checkDump() error {
	for _, name := range []string{"nodes", "from-snapshot", "etcd-servers"} {
		if s.fromDump != "" && s.sets[apiserverPart].Changed(name) {
			return fmt.Errorf("--from-dump starts a new cluster with the dump's nodes and no others, and so can't go with --%s", name)
		}
	}
	return nil
}

// arguments returns those flags of a part that were given.
func (s *settings) arguments(part string) (args []string) {
	s.sets[part].VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			args = append(args, "--"+flag.Name+"="+value)
		}
	})
	return args
}
