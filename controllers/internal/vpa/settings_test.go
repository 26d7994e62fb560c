package vpa

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/miniplane/miniplane/controllers/internal/vpa/usage"
	"github.com/miniplane/miniplane/internal/model/advice"
)

const day = 24 * time.Hour

// usual returns upstream's defaults.
func usual() *Settings {
	return &Settings{
		PodUpdateThreshold: 0.1, EvictAfterOOMThreshold: 10 * time.Minute, InRecommendationBoundsEvictionLifetimeThreshold: 12 * time.Hour,
		MemoryAggregationInterval: day, MemoryAggregationIntervalCount: 8, CPUHistogramDecayHalfLife: day, MemoryHistogramDecayHalfLife: day,
		TargetCPUPercentile: 0.9, RecommendationLowerBoundCPUPercentile: 0.5, RecommendationUpperBoundCPUPercentile: 0.95, ConfidenceIntervalCPU: day,
		TargetMemoryPercentile: 0.9, RecommendationLowerBoundMemoryPercentile: 0.5, RecommendationUpperBoundMemoryPercentile: 0.95, ConfidenceIntervalMemory: day,
		RecommendationMarginFraction: 0.15, PodRecommendationMinCPUMillicores: 25, PodRecommendationMinMemoryMB: 250, RoundCPUMillicores: 1, RoundMemoryBytes: 1,
	}
}

func steady(millicores, memory int64) *usage.History {
	h := usage.New(usual().retention(recommending(), "main"))
	h.Add("pod", noon, millicores, memory)
	return h
}

// A day of use: 1000m and 1Gi in its first half, and 200m and 500Mi in the other, with a memory peak for each hour.
func TestEachSettingMovesTheRecommendation(t *testing.T) {
	const (
		usualCPU, usualMemory = "246m 1168m 2336m", "598 1181 2362"
		integer               = "vpa-post-processor.kubernetes.io/main_integerCPU"
	)
	for name, tc := range map[string]struct {
		change      func(*Settings, *autoscaler)
		cpu, memory string // lower bound, target and upper bound; memory in MiB
	}{
		"defaults":      {func(*Settings, *autoscaler) {}, usualCPU, usualMemory},
		"CPU target":    {func(s *Settings, _ *autoscaler) { s.TargetCPUPercentile = 0.5 }, "246m 247m 2336m", usualMemory},
		"CPU lower":     {func(s *Settings, _ *autoscaler) { s.RecommendationLowerBoundCPUPercentile = 1 }, "1165m 1168m 2336m", usualMemory},
		"CPU upper":     {func(s *Settings, _ *autoscaler) { s.RecommendationUpperBoundCPUPercentile = 0.5 }, "246m 1168m 494m", usualMemory},
		"memory target": {func(s *Settings, _ *autoscaler) { s.TargetMemoryPercentile = 0.5 }, usualCPU, "598 599 2362"},
		"memory lower":  {func(s *Settings, _ *autoscaler) { s.RecommendationLowerBoundMemoryPercentile = 0.9 }, usualCPU, "1178 1181 2362"},
		"memory upper":  {func(s *Settings, _ *autoscaler) { s.RecommendationUpperBoundMemoryPercentile = 0.5 }, usualCPU, "598 1181 1199"},
		"no margin":     {func(s *Settings, _ *autoscaler) { s.RecommendationMarginFraction = 0 }, "214m 1016m 2032m", "520 1027 2054"},
		"floors": {func(s *Settings, _ *autoscaler) {
			s.PodRecommendationMinCPUMillicores, s.PodRecommendationMinMemoryMB = 1500, 1000
		}, "1500m 1500m 2336m", "1000 1181 2362"},
		"rounding":          {func(s *Settings, _ *autoscaler) { s.RoundCPUMillicores, s.RoundMemoryBytes = 100, 512<<20 }, "300m 1200m 2400m", "1024 1536 2560"},
		"CPU confidence":    {func(s *Settings, _ *autoscaler) { s.ConfidenceIntervalCPU = 6 * time.Hour }, "246m 1168m 1460m", usualMemory},
		"memory confidence": {func(s *Settings, _ *autoscaler) { s.ConfidenceIntervalMemory = 6 * time.Hour }, usualCPU, "599 1181 1476"},
		"CPU half-life":     {func(s *Settings, _ *autoscaler) { s.CPUHistogramDecayHalfLife = time.Hour }, "246m 247m 494m", usualMemory},
		"memory half-life":  {func(s *Settings, _ *autoscaler) { s.MemoryHistogramDecayHalfLife = time.Second }, usualCPU, "598 599 1199"},
		"a policy's maximum wins over the flag's": {func(s *Settings, a *autoscaler) {
			s.ContainerRecommendationMaxAllowedCPU, s.ContainerRecommendationMaxAllowedMemory = resource.MustParse("500m"), resource.MustParse("1Gi")
			a.Spec.ResourcePolicy.ContainerPolicies = []vpav1.ContainerResourcePolicy{{ContainerName: "*", MaxAllowed: cpu("2")}}
		}, "246m 1168m 2", "598 1024 1024"},
		"whole cores": {func(s *Settings, a *autoscaler) {
			s.CPUIntegerPostProcessorEnabled, a.Annotations = true, map[string]string{integer: "true"}
		}, "1 2 3", usualMemory},
		"whole cores need the flag": {func(_ *Settings, a *autoscaler) { a.Annotations = map[string]string{integer: "true"} }, usualCPU, usualMemory},
	} {
		s, a := usual(), recommending()
		s.MemoryAggregationInterval = time.Hour
		tc.change(s, a)
		h := usage.New(s.retention(a, "main"))
		for i := range 1441 {
			millicores, memory := int64(1000), int64(1<<30)
			if i >= 720 {
				millicores, memory = 200, 500<<20
			}
			h.Add("pod", noon.Add(time.Duration(i)*time.Minute), millicores, memory)
		}
		r := s.recommendation(a, "main", 1, h, usage.Default)
		mi := func(list corev1.ResourceList) int64 { return list.Memory().Value() >> 20 }
		gotCPU, gotMemory := fmt.Sprint(r.LowerBound.Cpu(), r.Target.Cpu(), r.UpperBound.Cpu()), fmt.Sprint(mi(r.LowerBound), mi(r.Target), mi(r.UpperBound))
		if gotCPU != tc.cpu || gotMemory != tc.memory {
			t.Errorf("%s: got %s and %s, want %s and %s", name, gotCPU, gotMemory, tc.cpu, tc.memory)
		}
	}
}

func TestAPolicySaysHowLongItsHistoryIsKept(t *testing.T) {
	a := recommending(vpav1.ContainerResourcePolicy{ContainerName: "main", MemoryAggregationIntervalSeconds: new(int32(60)), MemoryAggregationIntervalCount: new(int64(3))})
	h := usage.New(usual().retention(a, "main"))
	h.Add("pod", noon, 1, 1)
	exists := func(string) bool { return true }
	if !h.Expire(noon.Add(179*time.Second), exists) || h.Expire(noon.Add(3*time.Minute), exists) {
		t.Error("it does not last three windows of a minute")
	}
}

func TestAPodWithinTheBoundsIsUpdatedFromTheAgeThatIsSet(t *testing.T) {
	pod, s := podWith("500m", ""), usual()
	pod.Status.StartTime = new(metav1.NewTime(noon))
	s.InRecommendationBoundsEvictionLifetimeThreshold = time.Hour
	for age, want := range map[time.Duration]bool{59 * time.Minute: false, time.Hour: true} {
		if got := measure(pod, advice.For(recommending(), pod, nil)).qualifies(vpav1.PodUpdatePolicy{}, *s, noon.Add(age)); got != want {
			t.Errorf("at %s: got %v", age, got)
		}
	}
}

func TestAnInjectedContainerIsNoReasonToEvict(t *testing.T) {
	for observed, want := range map[string]bool{"other": false, "other, main": true} {
		pod := podWith("100m", "")
		pod.Annotations = map[string]string{"vpaObservedContainers": observed}
		if got := measure(pod, advice.For(recommending(), pod, nil)).qualifies(vpav1.PodUpdatePolicy{}, *usual(), noon); got != want {
			t.Errorf("the webhook saw %q: got %v", observed, got)
		}
	}
}
