package controllers

import (
	"errors"
	"math"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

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
	// NodeEvictionRate is how many failed nodes of a healthy zone begin to lose their pods in a second.
	NodeEvictionRate float64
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

	TargetCPUPercentile, TargetMemoryPercentile                                     float64
	RecommendationLowerBoundCPUPercentile, RecommendationLowerBoundMemoryPercentile float64
	RecommendationUpperBoundCPUPercentile, RecommendationUpperBoundMemoryPercentile float64
	RecommendationMarginFraction                                                    float64
	PodRecommendationMinCPUMillicores, PodRecommendationMinMemoryMB                 float64
	ContainerRecommendationMaxAllowedCPU, ContainerRecommendationMaxAllowedMemory   resource.Quantity
	RoundCPUMillicores, RoundMemoryBytes                                            int
	CPUIntegerPostProcessorEnabled                                                  bool
	ConfidenceIntervalCPU, ConfidenceIntervalMemory                                 time.Duration
	CPUHistogramDecayHalfLife, MemoryHistogramDecayHalfLife                         time.Duration
	MemoryAggregationIntervalCount                                                  int
	InRecommendationBoundsEvictionLifetimeThreshold                                 time.Duration
}

func (o *Options) tunables() []tunable {
	const (
		ofHPA = "horizontal-pod-autoscaler-"
		// The least amounts of the options that may be none.
		noTime  = time.Nanosecond
		nothing = math.SmallestNonzeroFloat64
		// The most of what is multiplied, so that nothing overflows.
		year = 365 * 24 * time.Hour
	)
	share := func(value *float64, flag string, fallback float64, usage string) tunable {
		return number(value, flag, fallback, nothing, usage).upTo(1)
	}
	h, v := &o.HPA, &o.VPA
	return []tunable{
		duration(&o.NodeMonitorGracePeriod, "node-monitor-grace-period", 50*time.Second, time.Second, "how long a node may be silent before it counts as unreachable"),
		number(&o.NodeEvictionRate, "node-eviction-rate", 0.1, 1e-6, "how many failed nodes of a healthy zone begin to lose their pods in a second").upTo(1e6),
		count(&o.TerminatedPodGCThreshold, "terminated-pod-gc-threshold", 12500, "how many pods that have ended are kept"),

		duration(&h.SyncPeriod, ofHPA+"sync-period", 15*time.Second, time.Second, "how often each HPA is evaluated"),
		duration(&h.DownscaleStabilization, ofHPA+"downscale-stabilization", 5*time.Minute, noTime, "how long an HPA holds on to its highest proposal"),
		duration(&h.CPUInitializationPeriod, ofHPA+"cpu-initialization-period", 5*time.Minute, noTime, "how long after a pod's start its CPU use may be doubted"),
		duration(&h.InitialReadinessDelay, ofHPA+"initial-readiness-delay", 30*time.Second, noTime, "how long after its start a pod that is unready counts as never ready"),
		number(&h.Tolerance, ofHPA+"tolerance", 0.1, nothing, "how far a metric may be from its target, as a share, before an HPA acts"),
		count(&h.Workers, "concurrent-"+ofHPA+"syncs", 5, "how many HPAs are evaluated at once"),

		duration(&v.RecommenderInterval, "recommender-interval", time.Minute, time.Second, "how often the VPA samples usage"),
		duration(&v.UpdaterInterval, "updater-interval", time.Minute, time.Second, "how often the VPA looks for pods to update"),
		duration(&v.MemoryAggregationInterval, "memory-aggregation-interval", 24*time.Hour, time.Minute, "the window of which the VPA keeps one memory peak").upTo(year),
		duration(&v.EvictAfterOOMThreshold, "evict-after-oom-threshold", 10*time.Minute, noTime, "the VPA updates a pod that runs out of memory within this time"),
		number(&v.OOMBumpUpRatio, "oom-bump-up-ratio", 1.2, 1, "the factor by which the VPA raises memory after a kill").upTo(1000),
		number(&v.OOMMinBumpUpBytes, "oom-min-bump-up-bytes", 100<<20, nothing, "the least by which the VPA raises memory after a kill").upTo(1e14),
		number(&v.PodUpdateThreshold, "pod-update-threshold", 0.1, nothing, "the change, as a share, for which the VPA updates a long-lived pod"),
		share(&v.EvictionTolerance, "eviction-tolerance", 0.5, "the share of a controller's pods that the VPA may disrupt at once"),
		number(&v.EvictionRateLimit, "eviction-rate-limit", -1, -1, "how many pods the VPA may disrupt in a second; 0 or -1 for any number"),
		count(&v.EvictionRateBurst, "eviction-rate-burst", 1, "how many pods the VPA may disrupt at once under that limit"),
		count(&v.MinReplicas, "min-replicas", 2, "the fewest live pods of which the VPA disrupts any"),
		duration(&v.InRecommendationBoundsEvictionLifetimeThreshold, "in-recommendation-bounds-eviction-lifetime-threshold", 12*time.Hour, noTime, "the age from which the VPA updates a pod that is within the bounds"),

		share(&v.TargetCPUPercentile, "target-cpu-percentile", 0.9, "the percentile of CPU use, as a share, behind the VPA's target"),
		share(&v.TargetMemoryPercentile, "target-memory-percentile", 0.9, "the percentile of memory peaks, as a share, behind the VPA's target"),
		share(&v.RecommendationLowerBoundCPUPercentile, "recommendation-lower-bound-cpu-percentile", 0.5, "the percentile of CPU use behind the VPA's lower bound"),
		share(&v.RecommendationLowerBoundMemoryPercentile, "recommendation-lower-bound-memory-percentile", 0.5, "the percentile of memory peaks behind the VPA's lower bound"),
		share(&v.RecommendationUpperBoundCPUPercentile, "recommendation-upper-bound-cpu-percentile", 0.95, "the percentile of CPU use behind the VPA's upper bound"),
		share(&v.RecommendationUpperBoundMemoryPercentile, "recommendation-upper-bound-memory-percentile", 0.95, "the percentile of memory peaks behind the VPA's upper bound"),
		number(&v.RecommendationMarginFraction, "recommendation-margin-fraction", 0.15, nothing, "the share that the VPA adds to each percentile"),
		number(&v.PodRecommendationMinCPUMillicores, "pod-recommendation-min-cpu-millicores", 25, nothing, "the least CPU that the VPA recommends for a pod").upTo(1e8),
		number(&v.PodRecommendationMinMemoryMB, "pod-recommendation-min-memory-mb", 250, nothing, "the least memory, in MiB, that the VPA recommends for a pod").upTo(1e8),
		ceiling{&v.ContainerRecommendationMaxAllowedCPU, "container-recommendation-max-allowed-cpu", "the most CPU that the VPA recommends for a container without maxAllowed"},
		ceiling{&v.ContainerRecommendationMaxAllowedMemory, "container-recommendation-max-allowed-memory", "the most memory that the VPA recommends for a container without maxAllowed"},
		count(&v.RoundCPUMillicores, "round-cpu-millicores", 1, "the VPA rounds CPU up to a multiple of this").upTo(math.MaxInt32),
		count(&v.RoundMemoryBytes, "round-memory-bytes", 1, "the VPA rounds memory up to a multiple of this").upTo(math.MaxInt / 2),
		duration(&v.ConfidenceIntervalCPU, "confidence-interval-cpu", 24*time.Hour, time.Second, "the history after which the VPA's upper bound for CPU is down to twice its percentile"),
		duration(&v.ConfidenceIntervalMemory, "confidence-interval-memory", 24*time.Hour, time.Second, "the history after which the VPA's upper bound for memory is down to twice its percentile"),
		duration(&v.CPUHistogramDecayHalfLife, "cpu-histogram-decay-half-life", 24*time.Hour, time.Second, "the time in which a CPU sample loses half of its weight for the VPA").upTo(year),
		duration(&v.MemoryHistogramDecayHalfLife, "memory-histogram-decay-half-life", 24*time.Hour, time.Second, "the time in which a memory peak loses half of its weight for the VPA").upTo(year),
		count(&v.MemoryAggregationIntervalCount, "memory-aggregation-interval-count", 8, "how many windows the VPA keeps a history that gets no samples, and the strict profile looks back"),
	}
}

// AddFlags adds a flag for each option but CloudProvider.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	o.ClusterAutoscaler.AddFlags(flags)
	flags.StringVar(&o.DNSListen, "dns-listen", o.DNSListen, "address of the DNS server (default 127.0.0.1:1053, or a free port if that is taken)")
	flags.BoolVar(&o.VPA.CPUIntegerPostProcessorEnabled, "cpu-integer-post-processor-enabled", o.VPA.CPUIntegerPostProcessorEnabled,
		"let a VPA's annotation vpa-post-processor.kubernetes.io/CONTAINER_integerCPU ask for whole cores")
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
