package hpa

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/miniplane/miniplane/controllers/internal/metrics"
)

var (
	noon     = time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)
	defaults = Settings{DownscaleStabilization: 5 * time.Minute, CPUInitializationPeriod: 5 * time.Minute, InitialReadinessDelay: 30 * time.Second, Tolerance: 0.1}
)

// The usage of pods that have no sample.
const (
	missing = -1
	pending = -2
)

// running returns a workload of old, ready pods that request 500m each, and their samples.
func running(current int32, usage ...int64) (workload, map[string]metrics.Sample) {
	w, samples := workload{Settings: defaults, now: noon, current: current, existing: current}, map[string]metrics.Sample{}
	start := metav1.NewTime(noon.Add(-time.Hour))
	for i, value := range usage {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{requesting("main", "500m")}},
			Status: corev1.PodStatus{
				Phase: corev1.PodRunning, StartTime: &start,
				Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: start}},
			},
		}
		w.pods = append(w.pods, pod)
		if value == pending {
			pod.Status.Phase = corev1.PodPending
		} else if value != missing {
			samples[pod.Name] = metrics.Sample{Value: value, At: noon, Window: 15 * time.Second}
		}
	}
	return w, samples
}

func requesting(name, cpu string) corev1.Container {
	return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}}
}

func each(n int, usage int64, more ...int64) []int64 {
	return append(slices.Repeat([]int64{usage}, n), more...)
}

func halfOfRequest(w workload, samples map[string]metrics.Sample) (int32, error) {
	requests, err := w.requests(corev1.ResourceCPU, "")
	if err != nil {
		return 0, err
	}
	replicas, _, err := w.perPod(podMetric{samples: samples, cpu: true, target: 50, requests: requests})
	return replicas, err
}

func TestUtilizationProposals(t *testing.T) {
	for name, tc := range map[string]struct {
		current int32
		usage   []int64
		want    int32
	}{
		"HC2 just within tolerance above":        {10, each(10, 279), 10},
		"HC2 just outside it":                    {10, each(10, 280), 12},
		"HC2 just within tolerance below":        {10, each(10, 225), 10},
		"HC2 just outside it below":              {10, each(10, 220), 9},
		"HC3 one busy pod":                       {1, each(1, 2000), 8},
		"HC4 pending pods hold back growth":      {4, each(2, 400, pending, pending), 4},
		"HC5 missing pods count as busy":         {6, each(4, 50, missing, missing), 5},
		"HC6 a surge is not taken for growth":    {4, each(4, 150, missing), 4},
		"HC10 floating point":                    {25, each(25, 70), 8},
		"missing pods count as unused in growth": {4, each(3, 1000, missing), 12},
		"pending pods stay out of a shrinking":   {4, each(3, 50, pending), 1},
		"too few pods are not taken for shrink":  {8, each(2, 600, missing), 8},
	} {
		if got, err := halfOfRequest(running(tc.current, tc.usage...)); got != tc.want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, tc.want)
		}
	}
}

func TestWhichPodsCount(t *testing.T) {
	// Two pods at the target and a third far above it: 6 if the third counts, and 3 if it does not.
	born := func(age, readinessAge time.Duration, ready corev1.ConditionStatus) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.Status.StartTime = new(metav1.NewTime(noon.Add(-age)))
			p.Status.Conditions[0].Status, p.Status.Conditions[0].LastTransitionTime = ready, metav1.NewTime(noon.Add(-readinessAge))
		}
	}
	for name, tc := range map[string]struct {
		change func(*corev1.Pod)
		want   int32
	}{
		"terminating":                    {func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }, 3},
		"failed":                         {func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }, 3},
		"without a start time":           {func(p *corev1.Pod) { p.Status.StartTime = nil }, 3},
		"young and unready":              {born(time.Minute, time.Minute, corev1.ConditionFalse), 3},
		"young, ready within the window": {born(time.Minute, 14*time.Second, corev1.ConditionTrue), 3},
		"young, ready before it":         {born(time.Minute, 15*time.Second, corev1.ConditionTrue), 6},
		"old and never ready":            {born(time.Hour, time.Hour, corev1.ConditionFalse), 3},
		"old and lately unready":         {born(time.Hour, time.Minute, corev1.ConditionFalse), 6},
	} {
		w, samples := running(3, 250, 250, 1000)
		tc.change(w.pods[2])
		if got, err := halfOfRequest(w, samples); got != tc.want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, tc.want)
		}
	}
	if _, err := halfOfRequest(running(2, missing, pending)); err == nil {
		t.Error("a metric of which no pod counts does not fail")
	}
}

func TestRequestsOfAPod(t *testing.T) {
	w, _ := running(1, 0)
	spec, sidecar := &w.pods[0].Spec, requesting("sidecar", "100m")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	spec.InitContainers = []corev1.Container{requesting("init", "9"), sidecar}
	check := func(container, want string) {
		t.Helper()
		if requests, err := w.requests(corev1.ResourceCPU, container); fmt.Sprint(requests, err) != want {
			t.Errorf("got %v, %v; want %s", requests, err, want)
		}
	}
	check("", "map[0:600] <nil>")
	check("sidecar", "map[0:100] <nil>")
	spec.Containers = append(spec.Containers, corev1.Container{Name: "bare"})
	check("", "map[] missing request for cpu in container bare of Pod 0")
	spec.Resources = new(requesting("", "2").Resources)
	check("", "map[0:2000] <nil>")
}

func TestPodWithAPartialSampleIsMissing(t *testing.T) {
	cpu := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	samples := metrics.SamplesOf([]metricsv1beta1.PodMetrics{
		{ObjectMeta: metav1.ObjectMeta{Name: "whole"}, Containers: []metricsv1beta1.ContainerMetrics{{Usage: cpu}, {Usage: cpu}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "partial"}, Containers: []metricsv1beta1.ContainerMetrics{{Usage: cpu}, {}}},
	}, corev1.ResourceCPU, "")
	if len(samples) != 1 || samples["whole"].Value != 200 {
		t.Errorf("got %v", samples)
	}
}

func TestValueProposals(t *testing.T) {
	w, samples := running(4, each(4, 500)...)
	if got, _, _ := w.perPod(podMetric{samples: samples, target: 200}); got != 10 {
		t.Errorf("HC1, an average value: got %d, want 10", got)
	}
	if got, _ := w.shared(210_000, 30_000); got != 7 {
		t.Errorf("HC8, a shared value: got %d, want 7", got)
	}
	w, _ = running(5, each(4, 0, pending)...)
	if got, _ := w.total(3_000_000, 2_000_000); got != 6 {
		t.Errorf("HC8, a total value: got %d, want 6", got)
	}
}

// evaluate runs an autoscaler of 1 to 100 replicas, and tells the size and the conditions' reasons.
func evaluate(m *memory, behavior *autoscalingv2.HorizontalPodAutoscalerBehavior, after time.Duration, current int32, proposals ...int32) string {
	d := &decision{spec: autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: 100, Behavior: behavior}, now: noon.Add(after)}
	var all []proposal
	for _, replicas := range proposals {
		all = append(all, proposal{replicas: replicas})
		if replicas == missing {
			all[len(all)-1] = proposal{failure: "FailedGetExternalMetric", err: errNoMetrics}
		}
	}
	if needsMetrics := d.begin(current); needsMetrics {
		d.followMetrics(all, m, defaults.DownscaleStabilization)
	}
	m.changes = append(m.changes, timestamped{d.now, d.desired - current})
	told := fmt.Sprint(d.desired)
	for _, c := range d.status.Conditions {
		told += " " + c.Reason
	}
	return strings.NewReplacer(" ReadyForNewScale", "", " ValidMetricFound", "", " DesiredWithinRange", "", " SucceededGetScale", "").Replace(told)
}

func TestDecisions(t *testing.T) {
	type behavior = autoscalingv2.HorizontalPodAutoscalerBehavior
	down := func(choice autoscalingv2.ScalingPolicySelect) *behavior {
		return &behavior{ScaleDown: &autoscalingv2.HPAScalingRules{SelectPolicy: &choice, StabilizationWindowSeconds: new(int32(0)), Policies: []autoscalingv2.HPAScalingPolicy{
			{Type: autoscalingv2.PodsScalingPolicy, Value: 3, PeriodSeconds: 60}, {Type: autoscalingv2.PercentScalingPolicy, Value: 20, PeriodSeconds: 60},
		}}}
	}
	type sync struct {
		seconds   time.Duration
		current   int32
		proposals []int32
		want      string
	}
	for name, tc := range map[string]struct {
		behavior *behavior
		syncs    []sync
	}{
		"HC1 at most doubles":       {nil, []sync{{0, 4, []int32{10}, "8 ScaleUpLimit"}, {15, 8, []int32{10}, "10"}}},
		"HC3 without behavior":      {nil, []sync{{0, 1, []int32{8}, "4 ScaleUpLimit"}}},
		"HC3 with an empty one":     {&behavior{}, []sync{{0, 1, []int32{8}, "5 ScaleUpLimit"}, {5, 5, []int32{8}, "5 ScaleUpLimit"}, {15, 5, []int32{8}, "8"}}},
		"HC7 a failed metric":       {nil, []sync{{0, 6, []int32{missing, 2}, "6 FailedGetExternalMetric"}, {15, 6, []int32{missing, 9}, "9"}}},
		"all metrics fail":          {nil, []sync{{0, 6, []int32{missing}, "6 FailedGetExternalMetric"}}},
		"the largest proposal wins": {nil, []sync{{0, 6, []int32{2, 7, 5}, "7"}}},
		"HC9 Max":                   {down(autoscalingv2.MaxChangePolicySelect), []sync{{0, 50, []int32{10}, "40 ScaleDownLimit"}, {59, 40, []int32{10}, "40 ScaleDownLimit"}, {60, 40, []int32{10}, "32 ScaleDownLimit"}}},
		"HC9 Min":                   {down(autoscalingv2.MinChangePolicySelect), []sync{{0, 50, []int32{10}, "47 ScaleDownLimit"}}},
		"HC9 Disabled":              {down(autoscalingv2.DisabledPolicySelect), []sync{{0, 50, []int32{10}, "50 ScaleDownLimit"}}},
		"the window holds":          {nil, []sync{{0, 8, []int32{8}, "8"}, {300, 8, []int32{2}, "8 ScaleDownStabilized"}, {315, 8, []int32{0}, "2 ScaleDownStabilized"}, {615, 2, []int32{0}, "1 TooFewReplicas"}}},
		"a scale-up window": {&behavior{ScaleUp: &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(60))}},
			[]sync{{0, 2, []int32{2}, "2"}, {45, 2, []int32{5}, "2 ScaleUpStabilized"}, {60, 2, []int32{6}, "5 ScaleUpStabilized"}}},
		"the maximum wins a tie": {nil, []sync{{0, 50, []int32{500}, "100 TooManyReplicas"}}},
		"scaled to zero":         {nil, []sync{{0, 0, []int32{5}, "0 ScalingDisabled"}}},
		"above the maximum":      {nil, []sync{{0, 500, []int32{1}, "100"}}},
	} {
		m := &memory{}
		for _, s := range tc.syncs {
			if got := evaluate(m, tc.behavior, s.seconds*time.Second, s.current, s.proposals...); got != s.want {
				t.Errorf("%s, after %d s: got %q, want %q", name, s.seconds, got, s.want)
			}
		}
	}
}
