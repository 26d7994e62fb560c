package podscaling

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func vertical(name, spec string) string {
	return stage.Object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", name, "spec: {targetRef: "+ofShop+", "+spec+"}")
}

func mode(name string) string { return `updatePolicy: {updateMode: "` + name + `"}` }

// hungry is two pods that use 500m each, and ask for 200m.
func hungry() stage.App {
	return stage.App{Name: "shop", Spec: "replicas: 2", Simulate: "cpu=500m", Container: "resources: {requests: {cpu: 200m, memory: 100Mi}, limits: {cpu: 600m}}"}
}

func requests(s stage.Stage) []string {
	return slices.Sorted(slices.Values(stage.Each(s.Pods("shop"), func(pod *corev1.Pod) string { return pod.Spec.Containers[0].Resources.Requests.Cpu().String() })))
}

func recommendation(s stage.Stage, name string) vpav1.RecommendedContainerResources {
	return stage.Get(s, kube.VerticalPodAutoscalers, name).Status.Recommendation.ContainerRecommendations[0]
}

func conditions(s stage.Stage, name string) []string {
	return stage.Each(stage.Get(s, kube.VerticalPodAutoscalers, name).Status.Conditions, func(c vpav1.VerticalPodAutoscalerCondition) string { return string(c.Type) + "=" + string(c.Status) })
}

func survivors(s stage.Stage, before []*corev1.Pod) int {
	return stage.Count(before, func(pod *corev1.Pod) bool { return stage.Exists(s, kube.Pods, pod.Name) })
}

func TestUpdateModes(t *testing.T) {
	for name, want := range map[string]string{ // the requests, the first pods that are left, and what a new pod asks for
		"Off":               "[[200m 200m] 2 [200m 200m 200m]]",
		"Initial":           "[[200m 200m] 2 [200m 200m 587m]]",
		"Recreate":          "[[587m 587m] 0 [587m 587m 587m]]",
		"Auto":              "[[587m 587m] 0 [587m 587m 587m]]",
		"InPlaceOrRecreate": "[[587m 587m] 2 [587m 587m 587m]]",
		"InPlace":           "[[587m 587m] 2 [587m 587m 587m]]",
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			s.Apply(hungry().As("Deployment") + vertical("shop", mode(name)))
			first := s.Pods("shop")
			s.Skip(10 * time.Minute)
			got := []any{requests(s), survivors(s, first)}
			stage.Change(s, kube.Deployments, "shop", func(d *appsv1.Deployment) { *d.Spec.Replicas++ })
			s.Want("pods", append(got, requests(s)), want)
			s.Want("the template", stage.Get(s, kube.Deployments, "shop").Spec.Template.Spec.Containers[0].Resources.Requests.Cpu(), "200m")
			if strings.HasPrefix(name, "InPlace") {
				pod := s.Pod(first[0].Name)
				s.Want("resized", []any{pod.Annotations["vpaInPlaceUpdated"], pod.Status.ContainerStatuses[0].Resources.Limits.Cpu()}, "[true 1761m]")
			}
		})
	}
}

func TestEvictionsComeOneAtATimeAndWithinTheBudget(t *testing.T) {
	s := stage.New(t)
	s.Apply(hungry().As("Deployment") + hungry().Budget("minAvailable: 2") + vertical("shop", ""))
	first := s.Pods("shop")
	s.Skip(10 * time.Minute)
	s.Want("under a budget", survivors(s, first), "2")
	stage.Remove(s, kube.PodDisruptionBudgets, "shop")
	s.Skip(time.Minute)
	s.Want("after one pass", requests(s), "[200m 587m]")
	s.Skip(time.Minute)
	pod := s.Pods("shop")[0]
	s.Want("what admission did", []string{pod.Annotations["vpaUpdates"], pod.Annotations["vpaObservedContainers"], pod.Spec.Containers[0].Resources.Limits.Cpu().String()},
		"[Pod resources updated by shop: container 0: cpu request, memory request, cpu limit main 1761m]")
	s.WantEvent(first[0].Name, "EvictedByVPA")
	s.WantEvent("shop", "EvictedPod")
}

func TestEvictionRateLimitSpacesDisruptionsOut(t *testing.T) {
	for name, tc := range map[string]struct {
		limit float64
		burst int
		mode  string
		want  string // the seconds from the first disruption to each
	}{
		"no limit":           {0, 0, "Recreate", "[0 0 0 60 60 60]"},
		"within a pass":      {0.1, 1, "Recreate", "[0 10 20 60 70 80]"},
		"with a burst":       {0.1, 2, "Recreate", "[0 0 10 60 60 70]"},
		"slower than passes": {0.01, 1, "Recreate", "[0 100 200 300 400 500]"},
		"in place":           {0.1, 1, "InPlace", "[0 10 20 60 70 80]"},
	} {
		t.Run(name, func(t *testing.T) {
			options := cluster.Options{Nodes: 1}
			options.ControllerOptions.VPA.EvictionRateLimit, options.ControllerOptions.VPA.EvictionRateBurst = tc.limit, tc.burst
			s, app := stage.With(t, options), hungry()
			app.Spec = "replicas: 6"
			s.Apply(app.As("Deployment") + vertical("shop", mode("Off")))
			s.Skip(10 * time.Minute)
			s.Apply(vertical("shop", mode(tc.mode)))
			s.Skip(10 * time.Minute)
			var seconds []int64
			for _, event := range stage.All(s, kube.Events) {
				if strings.HasSuffix(event.Reason, "ByVPA") {
					seconds = append(seconds, event.FirstTimestamp.Unix())
				}
			}
			slices.Sort(seconds)
			s.Want("disruptions", stage.Each(seconds, func(at int64) int64 { return at - seconds[0] }), tc.want)
		})
	}
}

func TestAnEvictionThatWaitsItsTurnIsDroppedWhenUpdatesAreSwitchedOff(t *testing.T) {
	options := cluster.Options{Nodes: 1}
	options.ControllerOptions.VPA.EvictionRateLimit, options.ControllerOptions.VPA.EvictionTolerance = 0.02, 1
	s := stage.With(t, options)
	s.Apply(hungry().As("Deployment") + vertical("shop", mode("Off")))
	first := s.Pods("shop")
	s.Skip(10 * time.Minute)
	s.Apply(vertical("shop", mode("Recreate")))
	for i := 0; i < 6 && survivors(s, first) == 2; i++ {
		s.Skip(10 * time.Second)
	}
	s.Apply(vertical("shop", mode("Off")))
	s.Skip(5 * time.Minute)
	s.Want("first pods left", survivors(s, first), "1")
}

func TestReplacementsFitALimitRangeOfTypePod(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.Object("v1", "LimitRange", "pods", "spec: {limits: [{type: Pod, max: {cpu: 900m}}]}") + hungry().As("Deployment") + vertical("shop", ""))
	s.Skip(10 * time.Minute)
	fitted := s.Pods("shop")
	s.Skip(30 * time.Minute)
	s.Want("requests, and the fitted pods that are left", []any{requests(s), survivors(s, fitted)}, "[[300m 300m] 2]")
}

func TestResizeThatIsRejectedFallsBackToEviction(t *testing.T) {
	for name, want := range map[string]string{"InPlaceOrRecreate": "0", "InPlace": "2"} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			s.Apply(stage.App{Name: "shop", Spec: "replicas: 2"}.As("Deployment") + vertical("shop", mode(name))) // requests would change their QoS class
			first := s.Pods("shop")
			s.Skip(5 * time.Minute)
			s.Want("first pods left", survivors(s, first), want)
		})
	}
}

func TestWebhookIsRegisteredOnlyWhileNeeded(t *testing.T) {
	s := stage.New(t)
	registered := func() int { return len(stage.All(s, kube.MutatingWebhookConfigurations)) }
	s.Want("at first", registered(), "0")
	s.Apply(hungry().As("Deployment") + vertical("shop", mode("Off")))
	stage.Remove(s, kube.MutatingWebhookConfigurations, "miniplane-vpa")
	s.Want("with an autoscaler, even after a deletion", registered(), "1")
	s.Skip(2 * time.Minute)
	stage.Remove(s, kube.VerticalPodAutoscalers, "shop")
	s.Want("without one, and checkpoints", []any{registered(), stage.Names(stage.All(s, kube.VerticalPodAutoscalerCheckpoints))}, "[0 [shop-main]]")
	s.Skip(10 * time.Minute)
	s.Want("checkpoints after the sweep", len(stage.All(s, kube.VerticalPodAutoscalerCheckpoints)), "0")
}

func TestOldestAutoscalerGovernsAndOthersExplainThemselves(t *testing.T) {
	s := stage.New(t)
	s.Apply(hungry().As("Deployment") + vertical("z-older", "resourcePolicy: {containerPolicies: [{containerName: main, maxAllowed: {cpu: 400m}}]}"))
	s.Skip(time.Second)
	ofSet := targetRef("ReplicaSet", stage.All(s, kube.ReplicaSets)[0].Name)
	s.Apply(vertical("newer", "") + vertical("foreign", "recommenders: [{name: other}]") + strings.Replace(vertical("low", ""), ofShop, ofSet, 1))
	s.Skip(10 * time.Minute)
	s.Want("requests", requests(s), "[400m 400m]")
	s.Want("conditions", [][]string{conditions(s, "newer"), conditions(s, "foreign"), conditions(s, "low")},
		"[[RecommendationProvided=True] [] [ConfigUnsupported=True NoPodsMatched=True RecommendationProvided=False]]")

	stage.Remove(s, kube.VerticalPodAutoscalers, "z-older")
	stage.Change(s, kube.VerticalPodAutoscalers, "foreign", func(a *vpav1.VerticalPodAutoscaler) {
		one := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
		a.Status.Recommendation = &vpav1.RecommendedPodResources{ContainerRecommendations: []vpav1.RecommendedContainerResources{{ContainerName: "main", Target: one, LowerBound: one}}}
	}, "status")
	s.Skip(3 * time.Minute)
	s.Want("under another recommender's status", requests(s), "[1 1]")
}

func TestPodsThatRunOutOfMemoryGetMoreUntilTheyLive(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "shop", Spec: "replicas: 2", Simulate: "memory=600Mi", Container: "resources: {requests: {cpu: 25m}, limits: {memory: 300Mi}}"}
	s.Apply(vertical("shop", "") + app.As("Deployment"))
	s.Skip(20 * time.Minute)
	for _, pod := range s.Pods("shop") {
		limit := pod.Spec.Containers[0].Resources.Limits.Memory().Value() >> 20
		s.Want(fmt.Sprintf("ready, without restarts, under a fair limit (%dMi)", limit), []any{stage.Ready(pod), pod.Status.ContainerStatuses[0].RestartCount, limit >= 600 && limit < 1100}, "[true 0 true]")
	}
}

func TestKillCountsThoughItsPodIsGoneByTheNextPass(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "shop", Container: "resources: {limits: {memory: 300Mi}}"}
	s.Apply(app.As("Deployment") + vertical("shop", mode("Off")+", resourcePolicy: {containerPolicies: [{containerName: main, oomBumpUpRatio: 3}]}"))
	s.Skip(10 * time.Second)
	s.Simulate(s.Pods("shop")[0].Name, "memory", "1Gi")
	s.Skip(10 * time.Second)
	stage.Remove(s, kube.Pods, s.Pods("shop")[0].Name)
	s.Skip(time.Minute)
	target := recommendation(s, "shop").Target
	s.Want("the target covers three times the request", target.Memory().Value() > 900<<20, "true")
}

func TestStrictRequestsCoverABurstyLoadAndSurviveARestart(t *testing.T) {
	options := cluster.Options{Nodes: 1, DataDir: t.TempDir()}
	s := stage.With(t, options)
	// Two minutes in thirty are busy: too few for the default profile to mind.
	load := stage.Object("miniplane.dev/v1", "Load", "shop", `spec: {selector: {matchLabels: {app: shop}}, repeatEvery: 30m,
		points: [{at: 0s, cpu: 400m}, {at: 20m, cpu: 400m}, {at: 20m1s, cpu: 2}, {at: 22m, cpu: 2}, {at: 22m1s, cpu: 400m}]}`)
	s.Apply(shop(2).As("Deployment") + load + vertical("strict", "recommenders: [{name: strict}]") + vertical("usual", mode("Off")))
	s.Skip(time.Hour)
	targets := func() []string {
		return stage.Each([]string{"strict", "usual"}, func(name string) string { return new(recommendation(s, name).UncappedTarget).Cpu().String() })
	}
	s.Want("targets", targets(), "[1070m 247m]")

	s.Cluster.Cluster.Stop()
	s = stage.Start(t, options)
	for range 30 {
		s.Skip(time.Minute)
		used := testkit.Must(kube.JSON[metricsv1beta1.PodMetricsList](t.Context(), s.Client, kube.Request{Path: "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods"}))(t)
		s.Want("pods over 95% of their requests, of", []int{stage.Count(used.Items, func(pod metricsv1beta1.PodMetrics) bool {
			return 100*pod.Containers[0].Usage.Cpu().MilliValue() > 95*s.Pod(pod.Name).Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		}), len(used.Items)}, "[0 2]")
		s.Want("targets after a restart", targets(), "[1070m 247m]")
	}
}

func TestUpstreamsDefinitionsDoNoHarm(t *testing.T) {
	s := stage.New(t)
	s.Apply(hungry().As("Deployment") + vertical("shop", ""))
	s.ApplyRealWorld("vpa-crds.yaml")
	s.Kubectl("delete", "-f", testkit.Manifest(t, "vpa-crds.yaml"))
	s.Skip(10 * time.Minute)
	s.Want("requests", requests(s), "[587m 587m]")
}

func TestSenselessAutoscalersAreRefused(t *testing.T) {
	s := stage.New(t)
	for spec, field := range map[string]string{
		mode("Sometimes"):                                     "updateMode",
		"updatePolicy: {minReplicas: 0}":                      "minReplicas",
		"recommenders: [{name: default}, {name: strict}]":     "recommenders",
		"resourcePolicy: {containerPolicies: [{mode: Auto}]}": "containerName",
		"resourcePolicy: {containerPolicies: [{containerName: a, minAllowed: {cpu: 2}, maxAllowed: {cpu: 1}}]}": "Allowed",
	} {
		s.WantRefusal(vertical("bad", spec), field)
	}
	s.WantRefusal(stage.Object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "bad", "spec: {}"), "targetRef")
	s.WantRefusal(strings.Replace(horizontal("bad", ofShop), "maxReplicas", "minReplicas: 11, maxReplicas", 1), "maxReplicas")
}
