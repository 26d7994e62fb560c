package controllers

import (
	"errors"
	"math"
	"time"

	"github.com/spf13/pflag"

	"github.com/miniplane/miniplane/api/cloud"
	"github.com/miniplane/miniplane/controllers/internal/clusterautoscaler"
)

// ClusterAutoscalerOptions has a field for each of the cluster autoscaler's flags, such as Expander
// and ScaleDownUnneededTime. The zero value gives upstream's defaults.
type ClusterAutoscalerOptions = clusterautoscaler.Options

// Options tunes the controllers. A field that is zero takes upstream's default, so where "none" is
// meant, give the least amount above zero.
type Options struct {
	// DNSListen is the address of the DNS server. Empty means 127.0.0.1:1053, or a free port if that is taken.
	DNSListen string
	// NodeMonitorGracePeriod is how long a node may be silent before it counts as unreachable.
	NodeMonitorGracePeriod time.Duration
	// TerminatedPodGCThreshold is how many pods that have ended are kept.
	TerminatedPodGCThreshold int
	// CloudProvider is where the cluster autoscaler gets nodes. Nil means the NodeGroups.
	CloudProvider cloud.CloudProvider
	// ClusterAutoscaler tunes the cluster autoscaler.
	ClusterAutoscaler ClusterAutoscalerOptions

	HPA HPAOptions
	VPA VPAOptions
}

// HPAOptions tunes the HorizontalPodAutoscaler. Each field is the flag of like name.
type HPAOptions struct {
	SyncPeriod, DownscaleStabilization             time.Duration
	CPUInitializationPeriod, InitialReadinessDelay time.Duration
	Tolerance                                      float64
	Workers                                        int
}

// VPAOptions tunes the VerticalPodAutoscaler. Each field is the flag of like name.
type VPAOptions struct {
	RecommenderInterval, UpdaterInterval time.Duration
	MemoryAggregationInterval            time.Duration
	EvictAfterOOMThreshold               time.Duration
	OOMBumpUpRatio, OOMMinBumpUpBytes    float64
	PodUpdateThreshold                   float64
	EvictionTolerance, EvictionRateLimit float64
	EvictionRateBurst                    int
	MinReplicas                          int
}

func (o *Options) tunables() []tunable {
	const (
		ofHPA = "horizontal-pod-autoscaler-"
		// The least amounts of the options that may be none.
		noTime  = time.Nanosecond
		nothing = math.SmallestNonzeroFloat64
	)
	h, v := &o.HPA, &o.VPA
	return []tunable{
		duration(&o.NodeMonitorGracePeriod, "node-monitor-grace-period", 50*time.Second, time.Second, "how long a node may be silent before it counts as unreachable"),
		count(&o.TerminatedPodGCThreshold, "terminated-pod-gc-threshold", 12500, "how many pods that have ended are kept"),

		duration(&h.SyncPeriod, ofHPA+"sync-period", 15*time.Second, time.Second, "how often each HPA is evaluated"),
		duration(&h.DownscaleStabilization, ofHPA+"downscale-stabilization", 5*time.Minute, noTime, "how long an HPA holds on to its highest proposal"),
		duration(&h.CPUInitializationPeriod, ofHPA+"cpu-initialization-period", 5*time.Minute, noTime, "how long after a pod's start its CPU use may be doubted"),
		duration(&h.InitialReadinessDelay, ofHPA+"initial-readiness-delay", 30*time.Second, noTime, "how long after its start a pod that is unready counts as never ready"),
		number(&h.Tolerance, ofHPA+"tolerance", 0.1, nothing, "how far a metric may be from its target, as a share, before an HPA acts"),
		count(&h.Workers, "concurrent-"+ofHPA+"syncs", 5, "how many HPAs are evaluated at once"),

		duration(&v.RecommenderInterval, "recommender-interval", time.Minute, time.Second, "how often the VPA samples usage"),
		duration(&v.UpdaterInterval, "updater-interval", time.Minute, time.Second, "how often the VPA looks for pods to update"),
		duration(&v.MemoryAggregationInterval, "memory-aggregation-interval", 24*time.Hour, time.Minute, "the window of which the VPA keeps one memory peak"),
		duration(&v.EvictAfterOOMThreshold, "evict-after-oom-threshold", 10*time.Minute, noTime, "the VPA updates a pod that runs out of memory within this time"),
		number(&v.OOMBumpUpRatio, "oom-bump-up-ratio", 1.2, 1, "the factor by which the VPA raises memory after a kill"),
		number(&v.OOMMinBumpUpBytes, "oom-min-bump-up-bytes", 100<<20, nothing, "the least by which the VPA raises memory after a kill"),
		number(&v.PodUpdateThreshold, "pod-update-threshold", 0.1, nothing, "the change, as a share, for which the VPA updates a long-lived pod"),
		number(&v.EvictionTolerance, "eviction-tolerance", 0.5, nothing, "the share of a controller's pods that the VPA may disrupt at once"),
		number(&v.EvictionRateLimit, "eviction-rate-limit", -1, -1, "how many pods the VPA may disrupt in a second; 0 or -1 for any number"),
		count(&v.EvictionRateBurst, "eviction-rate-burst", 1, "how many pods the VPA may disrupt at once under that limit"),
		count(&v.MinReplicas, "min-replicas", 2, "the fewest live pods of which the VPA disrupts any"),
	}
}

// AddFlags adds a flag for each option but CloudProvider.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	o.ClusterAutoscaler.AddFlags(flags)
	flags.StringVar(&o.DNSListen, "dns-listen", o.DNSListen, "address of the DNS server (default 127.0.0.1:1053, or a free port if that is taken)")
	for _, t := range o.tunables() {
		t.addFlag(flags)
	}
}

// complete fills in the defaults, and refuses what makes no sense.
func (o *Options) complete() (err error) {
	for _, t := range o.tunables() {
		err = errors.Join(err, t.complete())
	}
	return err
}
