package clusterautoscaler

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/miniplane/miniplane/api/cloud"
)

// settings is Options, checked and parsed.
type settings struct {
	Options
	chain     []expander
	limits    cloud.Limits
	gpuLimits []limit
	// graces is sorted by priority, and never empty.
	graces []grace
}

// A grace is the most seconds that a drain gives pods from a priority upwards.
type grace struct{ priority, seconds int64 }

func (o Options) settings() (s settings, err error) {
	o.setDefaults()
	s.Options = o
	s.ScaleDownDisabled = o.ScaleDownDisabled || !o.scaleDown
	s.StartupTaint = slices.Concat(o.StartupTaint, o.IgnoreTaint)
	var chainErr, coresErr, memoryErr, gpuErr, graceErr error
	s.chain, chainErr = parseChain(o.Expander)
	s.limits.MinCores, s.limits.MaxCores, coresErr = parseRange("cores-total", o.CoresTotal, 1)
	s.limits.MinMemory, s.limits.MaxMemory, memoryErr = parseRange("memory-total", o.MemoryTotal, 1<<30)
	s.gpuLimits, gpuErr = parseGPULimits(o.GPUTotal)
	s.graces, graceErr = parseGraces(o.DrainPriorityConfig, *o.MaxGracefulTerminationSec)
	return s, errors.Join(o.check(), chainErr, coresErr, memoryErr, gpuErr, graceErr)
}

// check reports every value that is out of range, and those that contradict each other.
func (o *Options) check() (err error) {
	need := func(holds bool, flag string, value any, rule string) {
		if !holds {
			err = errors.Join(err, fmt.Errorf("--%s is %v: it must %s", flag, value, rule))
		}
	}
	upTo := func(most float64, flag string, value float64) {
		need(value >= 0 && value <= most, flag, value, fmt.Sprint("be from 0 to ", most))
	}
	atLeast := func(least int, flag string, value int) {
		need(value >= least, flag, value, fmt.Sprint("be at least ", least))
	}
	keys := func(flag string, values []string) {
		for _, key := range values {
			need(len(content.IsLabelKey(key)) == 0, flag, strconv.Quote(key), "be a key alone, such as example.com/name")
		}
	}
	for _, k := range o.periods() {
		need(*k.value >= 0, k.flag, *k.value, "not be negative")
	}
	for _, k := range o.ratios() {
		upTo(1, k.flag, **k.value)
	}
	need(o.ScanInterval >= time.Second, "scan-interval", o.ScanInterval, "be at least 1s")
	upTo(1, "scale-down-utilization-threshold", o.ScaleDownUtilizationThreshold)
	upTo(1, "scale-down-gpu-utilization-threshold", o.ScaleDownGPUUtilizationThreshold)
	upTo(100, "max-total-unready-percentage", *o.MaxTotalUnreadyPercentage)
	atLeast(1, "max-nodes-per-scaleup", o.MaxNodesPerScaleUp)
	atLeast(0, "max-nodes-total", o.MaxNodesTotal)
	atLeast(0, "ok-total-unready-count", *o.OKTotalUnreadyCount)
	atLeast(0, "min-replica-count", o.MinReplicaCount)
	atLeast(1, "max-scale-down-parallelism", o.MaxScaleDownParallelism)
	atLeast(0, "max-drain-parallelism", o.MaxDrainParallelism)
	atLeast(0, "max-bulk-soft-taint-count", *o.MaxBulkSoftTaintCount)
	seconds := *o.MaxGracefulTerminationSec
	need(seconds >= 0 && seconds <= math.MaxInt32, "max-graceful-termination-sec", seconds, fmt.Sprint("be from 0 to ", math.MaxInt32))
	keys("startup-taint", o.StartupTaint)
	keys("ignore-taint", o.IgnoreTaint)
	keys("status-taint", o.StatusTaint)
	keys("balancing-label", o.BalancingLabel)
	keys("balancing-ignore-label", o.BalancingIgnoreLabel)
	need(len(o.BalancingLabel) == 0 || len(o.BalancingIgnoreLabel) == 0, "balancing-label", o.BalancingLabel, "not be given with --balancing-ignore-label")
	need(o.DrainPriorityConfig == "" || seconds == defaultMaxGrace, "max-graceful-termination-sec", seconds, "not be given with --drain-priority-config")
	return err
}

func parseChain(text string) (chain []expander, err error) {
	names := strings.Split(strings.ReplaceAll(text, " ", ""), ",")
	for i, name := range names {
		if expanders[name] == nil || slices.Contains(names[:i], name) {
			return nil, fmt.Errorf("--expander is %q: it must list some of %s, each once", text, strings.Join(expanderNames(), ", "))
		}
		chain = append(chain, expanders[name])
	}
	return chain, nil
}

// parsePair reads two whole numbers with a colon between them.
func parsePair(text string) (first, second int64, ok bool) {
	before, after, _ := strings.Cut(text, ":")
	first, firstErr := strconv.ParseInt(before, 10, 32)
	second, secondErr := strconv.ParseInt(after, 10, 32)
	return first, second, firstErr == nil && secondErr == nil
}

func parseRange(flag, text string, unit int64) (least, most int64, err error) {
	if text == "" {
		return 0, 0, nil
	}
	least, most, ok := parsePair(text)
	if !ok || least < 0 || most < max(least, 1) {
		return 0, 0, fmt.Errorf("--%s is %q: it must be MIN:MAX, such as 0:64", flag, text)
	}
	return least * unit, most * unit, nil
}

func parseGPULimits(entries []string) (limits []limit, err error) {
	for _, entry := range entries {
		kind, bounds, _ := strings.Cut(entry, ":")
		least, most, ok := parsePair(bounds)
		if !ok || kind == "" || least < 0 || most < least {
			return nil, fmt.Errorf("--gpu-total is %q: it must be TYPE:MIN:MAX, such as nvidia-l4:0:16", entry)
		}
		limits = append(limits, gpuLimit(kind, least, most))
	}
	return limits, nil
}

func parseGraces(text string, fallback int) (graces []grace, err error) {
	if text == "" {
		return []grace{{seconds: int64(fallback)}}, nil
	}
	for entry := range strings.SplitSeq(text, ",") {
		priority, seconds, ok := parsePair(entry)
		if !ok || seconds < 0 || slices.ContainsFunc(graces, func(g grace) bool { return g.priority == priority }) {
			return nil, fmt.Errorf("--drain-priority-config is %q: it must list PRIORITY:SECONDS, each priority once, such as 0:60,1000:120", text)
		}
		graces = append(graces, grace{priority, seconds})
	}
	slices.SortFunc(graces, func(a, b grace) int { return cmp.Compare(a.priority, b.priority) })
	return graces, nil
}
