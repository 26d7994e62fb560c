package podscaling

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/controllers"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const halfOfCPU = "{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}"

func shop(replicas int) stage.App {
	return stage.App{Name: "shop", Spec: fmt.Sprint("replicas: ", replicas), Container: "resources: {requests: {cpu: 200m, memory: 100Mi}}"}
}

func targetRef(kind, name string) string {
	return "{apiVersion: apps/v1, kind: " + kind + ", name: " + name + "}"
}

func horizontal(name, target string, metrics ...string) string {
	return stage.Object("autoscaling/v2", "HorizontalPodAutoscaler", name, "spec: {maxReplicas: 10, scaleTargetRef: "+target+", metrics: ["+strings.Join(metrics, ", ")+"]}")
}

var ofShop = targetRef("Deployment", "shop")

func size(s stage.Stage, name string) int32 {
	return *stage.Get(s, kube.Deployments, name).Spec.Replicas
}

func reasons(s stage.Stage, name string) []string {
	return stage.Each(stage.Get(s, kube.HorizontalPodAutoscalers, name).Status.Conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) string { return c.Reason })
}

func TestPHPApacheScalesOutAndComesBack(t *testing.T) {
	s := stage.New(t)
	s.ApplyRealWorld("php-apache.yaml")
	s.ApplyRealWorld("php-apache-hpa.yaml")
	s.Apply(strings.Replace(stage.App{Name: "php-apache"}.Load("{at: 0s, cpu: 650m}"), "app:", "app.kubernetes.io/name:", 1))
	s.Skip(2 * time.Minute)
	s.Want("under load", size(s, "php-apache"), "7")
	s.WantEvent("php-apache", "SuccessfulRescale: New size: 4; reason: cpu resource utilization (percentage of request) above target")
	status := stage.Get(s, kube.HorizontalPodAutoscalers, "php-apache").Status
	s.Want("status", []any{status.CurrentReplicas, status.DesiredReplicas, *status.CurrentMetrics[0].Resource.Current.AverageUtilization, reasons(s, "php-apache")},
		"[7 7 47 [ReadyForNewScale ValidMetricFound DesiredWithinRange]]")

	stage.Remove(s, kube.Loads, "php-apache")
	s.Skip(4*time.Minute + 45*time.Second)
	s.Want("within the window", []any{size(s, "php-apache"), reasons(s, "php-apache")[0]}, "[7 ScaleDownStabilized]")
	s.Skip(30 * time.Second)
	s.Want("after it", size(s, "php-apache"), "1")
	s.WantEvent("php-apache", "New size: 1; reason: All metrics below target")
}

func TestEveryTypeOfMetricScales(t *testing.T) {
	for name, tc := range map[string]struct{ metric, want string }{
		"Resource":          {"{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 308Mi}}}", "4"},
		"ContainerResource": {"{type: ContainerResource, containerResource: {name: cpu, container: main, target: {type: Utilization, averageUtilization: 100}}}", "3"},
		"Pods":              {"{type: Pods, pods: {metric: {name: requests}, target: {type: AverageValue, averageValue: 20}}}", "5"},
		"Object":            {"{type: Object, object: {describedObject: " + ofShop + ", metric: {name: requests}, target: {type: AverageValue, averageValue: 50}}}", "2"},
		"External":          {"{type: External, external: {metric: {name: requests}, target: {type: AverageValue, averageValue: 17}}}", "6"},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			s.Apply(shop(1).As("Deployment") + shop(1).Load(`{at: 0s, cpu: 550m, memory: 1200Mi, metrics: {requests: "100"}}`) + horizontal("shop", ofShop, tc.metric))
			s.Skip(2 * time.Minute)
			s.Want("replicas\n"+s.EventLog("shop"), size(s, "shop"), tc.want)
		})
	}
}

func TestAutoscalerOfVersionOneScalesAStatefulSetOnItsOwnPeriod(t *testing.T) {
	s := stage.With(t, cluster.Options{ControllerOptions: controllers.Options{HPA: controllers.HPAOptions{SyncPeriod: time.Minute}}})
	s.Apply(shop(1).As("StatefulSet") + shop(1).Load("{at: 0s, cpu: 400m}") +
		stage.Object("autoscaling/v1", "HorizontalPodAutoscaler", "shop", "spec: {maxReplicas: 5, scaleTargetRef: "+targetRef("StatefulSet", "shop")+"}"))
	s.Skip(time.Minute)
	s.Want("before its tick", len(s.Pods("shop")), "1")
	s.Skip(time.Second)
	s.Want("at the default of 80%", len(s.Pods("shop")), "3")
	v1 := kube.NewKind[*autoscalingv1.HorizontalPodAutoscaler](autoscalingv1.SchemeGroupVersion, "HorizontalPodAutoscaler", "horizontalpodautoscalers")
	old := stage.Get(s, v1, "shop")
	s.Want("as version 1 shows it", []any{*old.Status.CurrentCPUUtilizationPercentage, strings.Contains(old.Annotations["autoscaling.alpha.kubernetes.io/conditions"], "SucceededRescale")}, "[200 true]")
}

func TestAutoscalerScalesACustomResource(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "shops.example.com", `spec: {
		group: example.com, scope: Namespaced, names: {kind: Shop, plural: shops}, versions: [{name: v1, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}},
		subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .spec.selector}}}]}`))
	s.Apply(stage.Object("example.com/v1", "Shop", "shop", "spec: {size: 1, selector: app=shop}") + shop(1).Pod("only") + shop(1).Load("{at: 0s, cpu: 280m}") +
		horizontal("shop", "{apiVersion: example.com/v1, kind: Shop, name: shop}", halfOfCPU))
	s.Skip(time.Minute)
	s.Want("its size", stage.Get(s, kube.HorizontalPodAutoscalers, "shop").Status.CurrentReplicas, "3")
}

func TestTroubleShowsAndNeverScalesDown(t *testing.T) {
	const absent = "{type: External, external: {metric: {name: absent}, target: {type: Value, value: 1}}}"
	for name, tc := range map[string]struct{ manifest, reason, event string }{
		"a missing metric": {shop(3).As("Deployment") + horizontal("shop", ofShop, halfOfCPU, absent), "FailedGetExternalMetric", "FailedComputeMetricsReplicas"},
		"no requests":      {stage.App{Name: "shop", Spec: "replicas: 3"}.As("Deployment") + horizontal("shop", ofShop, halfOfCPU), "FailedGetResourceMetric", "missing request for cpu in container main"},
		"two autoscalers":  {shop(3).As("Deployment") + horizontal("shop", ofShop, halfOfCPU) + horizontal("rival", ofShop, halfOfCPU), "AmbiguousSelector", "[rival shop]"},
		"no target":        {shop(3).As("Deployment") + horizontal("shop", targetRef("Deployment", "typo"), halfOfCPU), "FailedGetScale", `"typo" not found`},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			s.Apply(tc.manifest)
			s.Skip(10 * time.Minute)
			s.Want("replicas, and the condition "+tc.reason, []any{size(s, "shop"), slices.Contains(reasons(s, "shop"), tc.reason)}, "[3 true]")
			s.WantEvent("shop", tc.event)
		})
	}
}

func TestRateLimitOutlastsAFailureToReadTheScale(t *testing.T) {
	s := stage.New(t)
	const slowly = "behavior: {scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 600}]}}, "
	s.Apply(shop(1).As("Deployment") + shop(1).Load("{at: 0s, cpu: 900m}") + strings.Replace(horizontal("shop", ofShop, halfOfCPU), "maxReplicas", slowly+"maxReplicas", 1))
	s.Skip(time.Minute)
	s.Apply(stage.ControllersFault("resources: [deployments/scale], times: 1"))
	s.Skip(time.Minute)
	s.WantEvent("shop", "FailedGetScale")
	s.Want("replicas", size(s, "shop"), "2")
}

func TestAutoscalerKeepsToItsBoundsButLeavesZeroAlone(t *testing.T) {
	s := stage.New(t)
	s.Apply(shop(0).As("Deployment") + strings.Replace(horizontal("shop", ofShop, halfOfCPU), "maxReplicas", "minReplicas: 2, maxReplicas", 1))
	for _, sizes := range [][2]int{{0, 0}, {1, 2}, {15, 10}} {
		stage.Change(s, kube.Deployments, "shop", func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(sizes[0])) })
		s.Skip(15 * time.Second)
		s.Want(fmt.Sprint("from ", sizes[0]), size(s, "shop"), fmt.Sprint(sizes[1]))
	}
}

func TestUpstreamsControllerSettlesOnTheSameSizes(t *testing.T) {
	// Upstream runs on the wall clock, so both wait as little as they can.
	ours := stage.With(t, cluster.Options{Nodes: 6, ControllerOptions: controllers.Options{HPA: controllers.HPAOptions{
		SyncPeriod: time.Second, DownscaleStabilization: time.Second, CPUInitializationPeriod: 1, InitialReadinessDelay: 1,
	}}})
	theirs := stage.Stage{Cluster: testkit.StartLive(t, cluster.Options{Nodes: 6, Controllers: "*,-hpa"})}

	// Each metric is at its target when a pod bears 100 of the load. No load is so near a whole number
	// of pods that the way there would matter, but for those that start within the tolerance.
	metrics := []string{
		halfOfCPU,
		"{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 100m}}}",
		"{type: Pods, pods: {metric: {name: NAME}, target: {type: AverageValue, averageValue: 100}}}",
		"{type: External, external: {metric: {name: NAME}, target: {type: AverageValue, averageValue: 100}}}",
	}
	var manifest string
	for i, metric := range metrics {
		for _, load := range []struct{ replicas, demand int }{{1, 260}, {1, 570}, {8, 160}, {5, 30}, {4, 420}, {3, 1500}} {
			app := shop(load.replicas)
			app.Name = fmt.Sprintf("m%d-from-%d-under-%d", i, load.replicas, load.demand)
			metricName := strings.ReplaceAll(app.Name, "-", "_")
			manifest += app.As("Deployment") + app.Load(fmt.Sprintf(`{at: 0s, cpu: %dm, metrics: {%s: "%[1]d"}}`, load.demand, metricName))
			manifest += horizontal(app.Name, targetRef("Deployment", app.Name), strings.ReplaceAll(metric, "NAME", metricName))
		}
	}
	ours.Apply(manifest)
	theirs.Apply(manifest)
	// It starts once the pods run: a workload that it met half started would leave the tolerance for good.
	const flag = "--horizontal-pod-autoscaler-"
	theirs.BorrowController("horizontalpodautoscaling", flag+"sync-period=1s", flag+"downscale-stabilization=1s", flag+"cpu-initialization-period=0", flag+"initial-readiness-delay=0")
	ours.Skip(30 * time.Second)

	settled := func(s stage.Stage) []string {
		return stage.Each(stage.All(s, kube.HorizontalPodAutoscalers), func(h *autoscalingv2.HorizontalPodAutoscaler) string {
			return fmt.Sprintln(h.Name, h.Status.CurrentReplicas, h.Status.DesiredReplicas, reasons(s, h.Name))
		})
	}
	want := settled(ours)
	ours.Want("autoscalers at rest", stage.Count(want, func(line string) bool { return strings.Contains(line, "ReadyForNewScale ValidMetricFound") }), "24")
	testkit.Eventually(t, func() error {
		if got := settled(theirs); !slices.Equal(got, want) {
			return fmt.Errorf("upstream has\n%s\nand we have\n%s", got, want)
		}
		return nil
	})
}

func TestGuide(t *testing.T) { stage.New(t).Follow("docs/autoscaling.md") }
