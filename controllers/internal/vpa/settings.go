package vpa

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/miniplane/miniplane/controllers/internal/vpa/usage"
	"github.com/miniplane/miniplane/internal/model/advice"
)

// Settings are upstream's flags.
type Settings struct {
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

// retention says how a container's history is kept. Its policy wins over the flags.
func (s *Settings) retention(a *autoscaler, container string) usage.Retention {
	r := usage.Retention{
		Window: s.MemoryAggregationInterval, Windows: s.MemoryAggregationIntervalCount,
		CPUHalfLife: s.CPUHistogramDecayHalfLife, MemoryHalfLife: s.MemoryHistogramDecayHalfLife,
	}
	p := advice.PolicyFor(a, container)
	if seconds := p.MemoryAggregationIntervalSeconds; seconds != nil && *seconds > 0 {
		r.Window = time.Duration(*seconds) * time.Second
	}
	if count := p.MemoryAggregationIntervalCount; count != nil && *count > 0 {
		r.Windows = int(*count)
	}
	return r
}

// policy returns a container's policy, with the flags' maximum for each resource for which it has none.
func (s *Settings) policy(a *autoscaler, container string) advice.Policy {
	p := advice.PolicyFor(a, container)
	most := corev1.ResourceList{corev1.ResourceCPU: s.ContainerRecommendationMaxAllowedCPU, corev1.ResourceMemory: s.ContainerRecommendationMaxAllowedMemory}
	maps.Copy(most, p.MaxAllowed)
	p.MaxAllowed = most
	return p
}

// recommendation is that for one of so many containers of a pod, which share its floors.
func (s *Settings) recommendation(a *autoscaler, container string, containers int, h *usage.History, profile usage.Profile) vpav1.RecommendedContainerResources {
	cpu, memory := h.Estimate(profile, usage.Tuning{
		CPU: usage.ResourceTuning{
			Lower: s.RecommendationLowerBoundCPUPercentile, Target: s.TargetCPUPercentile, Upper: s.RecommendationUpperBoundCPUPercentile,
			ConfidenceInterval: s.ConfidenceIntervalCPU,
		},
		Memory: usage.ResourceTuning{
			Lower: s.RecommendationLowerBoundMemoryPercentile, Target: s.TargetMemoryPercentile, Upper: s.RecommendationUpperBoundMemoryPercentile,
			ConfidenceInterval: s.ConfidenceIntervalMemory,
		},
		Margin: s.RecommendationMarginFraction,
	})
	cpuShape := advice.Shape{Least: int64(s.PodRecommendationMinCPUMillicores) / int64(containers), Steps: []int64{int64(s.RoundCPUMillicores)}}
	memoryShape := advice.Shape{Least: int64(s.PodRecommendationMinMemoryMB*(1<<20)) / int64(containers), Steps: []int64{int64(s.RoundMemoryBytes)}}
	if s.CPUIntegerPostProcessorEnabled && a.Annotations["vpa-post-processor.kubernetes.io/"+container+"_integerCPU"] == "true" {
		cpuShape.Steps = append(cpuShape.Steps, 1000)
	}
	return s.policy(a, container).Recommendation(container, cpu, memory, cpuShape, memoryShape)
}
