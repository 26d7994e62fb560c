package clusterautoscaler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/miniplane/miniplane/api/cloud"
)

// Options tunes the cluster autoscaler. Each field is the upstream flag of that name, and its zero
// value gives upstream's default.
type Options struct {
	// Expander is a chain such as "priority,least-waste".
	Expander string

	ScanInterval, NewPodScaleUpDelay, MaxNodeProvisionTime          time.Duration
	ExpendablePodsPriorityCutoff, MaxNodesPerScaleUp, MaxNodesTotal int
	// CoresTotal and MemoryTotal are MIN:MAX, the latter in GiB.
	CoresTotal, MemoryTotal string
	EnforceNodeGroupMinSize bool

	ScaleDownDisabled, IgnoreDaemonSetsUtilization                                bool
	ScaleDownUtilizationThreshold                                                 float64
	ScaleDownUnneededTime, ScaleDownUnreadyTime                                   time.Duration
	ScaleDownDelayAfterAdd, ScaleDownDelayAfterFailure, ScaleDownDelayAfterDelete time.Duration

	// defaulted keeps a zero that a flag has set from being taken for "unset".
	defaulted, scaleDown bool
}

type period struct {
	value    *time.Duration
	flag     string
	fallback time.Duration
	usage    string
}

func (o *Options) periods() []period {
	return []period{
		{&o.ScanInterval, "scan-interval", 10 * time.Second, "how often the cluster autoscaler looks at the cluster"},
		{&o.NewPodScaleUpDelay, "new-pod-scale-up-delay", 0, "how old a pod must be to cause a scale-up"},
		{&o.MaxNodeProvisionTime, "max-node-provision-time", 15 * time.Minute, "how long a node may take to arrive"},
		{&o.ScaleDownUnneededTime, "scale-down-unneeded-time", 10 * time.Minute, "how long a node is unneeded before it is removed"},
		{&o.ScaleDownUnreadyTime, "scale-down-unready-time", 20 * time.Minute, "how long an unready node is unneeded before it is removed"},
		{&o.ScaleDownDelayAfterAdd, "scale-down-delay-after-add", 10 * time.Minute, "how long no node is removed after a scale-up"},
		{&o.ScaleDownDelayAfterFailure, "scale-down-delay-after-failure", 3 * time.Minute, "how long no node is removed after a removal has failed"},
		{&o.ScaleDownDelayAfterDelete, "scale-down-delay-after-delete", 0, "how long no node is removed after another"},
	}
}

func (o *Options) setDefaults() {
	if o.defaulted {
		return
	}
	o.defaulted, o.scaleDown = true, true
	o.Expander = cmp.Or(o.Expander, "least-waste")
	o.ExpendablePodsPriorityCutoff = cmp.Or(o.ExpendablePodsPriorityCutoff, -10)
	o.MaxNodesPerScaleUp = cmp.Or(o.MaxNodesPerScaleUp, 1000)
	o.ScaleDownUtilizationThreshold = cmp.Or(o.ScaleDownUtilizationThreshold, 0.5)
	for _, p := range o.periods() {
		*p.value = cmp.Or(*p.value, p.fallback)
	}
}

// AddFlags adds a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	o.setDefaults()
	flags.StringVar(&o.Expander, "expander", o.Expander, "how the group to grow is chosen: one or a chain of "+strings.Join(expanderNames(), ", "))
	flags.IntVar(&o.ExpendablePodsPriorityCutoff, "expendable-pods-priority-cutoff", o.ExpendablePodsPriorityCutoff, "pods below this priority neither cause a scale-up nor keep a node")
	flags.IntVar(&o.MaxNodesPerScaleUp, "max-nodes-per-scaleup", o.MaxNodesPerScaleUp, "most nodes that one scale-up adds")
	flags.IntVar(&o.MaxNodesTotal, "max-nodes-total", o.MaxNodesTotal, "most nodes that the cluster may grow to; 0 is no limit")
	flags.StringVar(&o.CoresTotal, "cores-total", o.CoresTotal, "MIN:MAX of the cluster's cores")
	flags.StringVar(&o.MemoryTotal, "memory-total", o.MemoryTotal, "MIN:MAX of the cluster's memory, in GiB")
	flags.BoolVar(&o.EnforceNodeGroupMinSize, "enforce-node-group-min-size", o.EnforceNodeGroupMinSize, "grow a group to its minimum though no pod is pending")
	flags.BoolVar(&o.scaleDown, "scale-down-enabled", true, "remove unneeded nodes")
	flags.BoolVar(&o.IgnoreDaemonSetsUtilization, "ignore-daemonsets-utilization", o.IgnoreDaemonSetsUtilization, "leave DaemonSet pods out of a node's utilization")
	flags.Float64Var(&o.ScaleDownUtilizationThreshold, "scale-down-utilization-threshold", o.ScaleDownUtilizationThreshold, "share of a node's CPU and memory up to which it may be removed")
	for _, p := range o.periods() {
		flags.DurationVar(p.value, p.flag, *p.value, p.usage)
	}
}

// settings is Options, checked and parsed.
type settings struct {
	Options
	chain  []expander
	limits cloud.Limits
}

func (o Options) settings() (s settings, err error) {
	o.setDefaults()
	s.Options = o
	s.ScaleDownDisabled = o.ScaleDownDisabled || !o.scaleDown
	for _, p := range o.periods() {
		if *p.value < 0 {
			return s, fmt.Errorf("--%s is %s: it must not be negative", p.flag, *p.value)
		}
	}
	switch {
	case o.ScanInterval < time.Second:
		return s, fmt.Errorf("--scan-interval is %s: it must be at least 1s", o.ScanInterval)
	case !(o.ScaleDownUtilizationThreshold >= 0 && o.ScaleDownUtilizationThreshold <= 1):
		return s, fmt.Errorf("--scale-down-utilization-threshold is %v: it must be from 0 to 1", o.ScaleDownUtilizationThreshold)
	case o.MaxNodesPerScaleUp < 1 || o.MaxNodesTotal < 0:
		return s, errors.New("--max-nodes-per-scaleup must be positive, and --max-nodes-total not negative")
	}
	names := strings.Split(strings.ReplaceAll(o.Expander, " ", ""), ",")
	for i, name := range names {
		if expanders[name] == nil || slices.Contains(names[:i], name) {
			return s, fmt.Errorf("--expander is %q: it must list some of %s, each once", o.Expander, strings.Join(expanderNames(), ", "))
		}
		s.chain = append(s.chain, expanders[name])
	}
	s.limits.MinCores, s.limits.MaxCores, err = parseRange("cores-total", o.CoresTotal, 1)
	if err != nil {
		return s, err
	}
	s.limits.MinMemory, s.limits.MaxMemory, err = parseRange("memory-total", o.MemoryTotal, 1<<30)
	return s, err
}

func parseRange(flag, text string, unit int64) (least, most int64, err error) {
	if text == "" {
		return 0, 0, nil
	}
	from, to, _ := strings.Cut(text, ":")
	least, leastErr := strconv.ParseInt(from, 10, 32)
	most, mostErr := strconv.ParseInt(to, 10, 32)
	if leastErr != nil || mostErr != nil || least < 0 || most < max(least, 1) {
		return 0, 0, fmt.Errorf("--%s is %q: it must be MIN:MAX, such as 0:64", flag, text)
	}
	return least * unit, most * unit, nil
}
