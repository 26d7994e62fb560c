package controllers

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/pflag"
)

// Options tunes the controllers. The zero value gives upstream's defaults.
type Options struct {
	// Enabled tells which of Names run. Nil means all.
	Enabled func(name string) bool
	// DNSListen is the address of the DNS server. Empty means 127.0.0.1:1053, or a free port if that is taken.
	DNSListen string
	// NodeMonitorGracePeriod is how long a node may be silent before it counts as unreachable.
	NodeMonitorGracePeriod time.Duration
	// TerminatedPodGCThreshold is how many pods that have ended are kept.
	TerminatedPodGCThreshold int
}

const defaultPodThreshold = 12500

// period is an option that is a length of time.
type period struct {
	value    *time.Duration
	flag     string
	fallback time.Duration
	usage    string
}

func (o *Options) periods() []period {
	return []period{
		{&o.NodeMonitorGracePeriod, "node-monitor-grace-period", 50 * time.Second, "how long a node may be silent before it counts as unreachable"},
	}
}

// AddFlags adds a flag for each option but Enabled.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.DNSListen, "dns-listen", o.DNSListen, "address of the DNS server (default 127.0.0.1:1053, or a free port if that is taken)")
	flags.IntVar(&o.TerminatedPodGCThreshold, "terminated-pod-gc-threshold", cmp.Or(o.TerminatedPodGCThreshold, defaultPodThreshold), "how many pods that have ended are kept")
	for _, p := range o.periods() {
		flags.DurationVar(p.value, p.flag, cmp.Or(*p.value, p.fallback), p.usage)
	}
}

// complete fills in the defaults, and refuses what makes no sense.
func (o *Options) complete() error {
	if o.TerminatedPodGCThreshold = cmp.Or(o.TerminatedPodGCThreshold, defaultPodThreshold); o.TerminatedPodGCThreshold < 0 {
		return fmt.Errorf("--terminated-pod-gc-threshold is %d: it must be positive", o.TerminatedPodGCThreshold)
	}
	for _, p := range o.periods() {
		if *p.value = cmp.Or(*p.value, p.fallback); *p.value < time.Second {
			return fmt.Errorf("--%s is %s: it must be at least 1s", p.flag, *p.value)
		}
	}
	return nil
}
