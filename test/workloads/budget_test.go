package workloads

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// allowance tells a budget's expected, desired and healthy pods, its disruptions and its reason.
func allowance(s stage.Stage) []any {
	status := stage.Get(s, kube.PodDisruptionBudgets, "web").Status
	return []any{status.ExpectedPods, status.DesiredHealthy, status.CurrentHealthy, status.DisruptionsAllowed, status.Conditions[0].Reason}
}

func TestBudgetArithmetic(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "web", Spec: "replicas: 5"}
	s.Apply(app.Budget("maxUnavailable: 1"))
	s.Want("without pods", allowance(s), "[0 0 0 0 InsufficientPods]")
	s.Apply(app.As("Deployment"))
	s.Simulate(s.Pods("web")[0].Name, "ready", "false")
	s.Skip(time.Minute)
	for spec, want := range map[string]string{
		"minAvailable: 2":     "[5 2 4 2 SufficientPods]",
		"minAvailable: 50%":   "[5 3 4 1 SufficientPods]",
		"maxUnavailable: 1":   "[5 4 4 0 InsufficientPods]",
		"maxUnavailable: 30%": "[5 3 4 1 SufficientPods]",
		"maxUnavailable: 9":   "[5 0 4 4 SufficientPods]",
	} {
		s.Apply(app.Budget(spec))
		s.Want(spec, allowance(s), want)
	}
	s.WantRefusal(app.Budget("minAvailable: 1, maxUnavailable: 1"), "cannot be both set")
	s.Apply(stage.Object("policy/v1", "PodDisruptionBudget", "web", "spec: {selector: {}, minAvailable: 1}"))
	s.Want("an empty selector", allowance(s), "[5 1 4 3 SufficientPods]")
	s.Apply(stage.Object("policy/v1", "PodDisruptionBudget", "web", "spec: {minAvailable: 1}"))
	s.Want("no selector", allowance(s), "[0 1 0 0 InsufficientPods]")
}

func TestBudgetFollowsAScaleThatNoPodFollows(t *testing.T) {
	s := stage.With(t, cluster.Options{Controllers: "*,-replicaset"})
	app := stage.App{Name: "web"}
	s.Apply(app.As("ReplicaSet") + app.Pod("a") + app.Budget("maxUnavailable: 1"))
	stage.Change(s, kube.Pods, "a", func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{kube.ReplicaSets.ControllerRef(stage.Get(s, kube.ReplicaSets, "web"))}
	})
	for _, replicas := range []int{3, 5} {
		app.Spec = fmt.Sprint("replicas: ", replicas)
		s.Apply(app.As("ReplicaSet"))
		s.Want("expected pods", allowance(s)[0], fmt.Sprint(replicas))
	}
}

func TestBudgetFailsSafeForAControllerWithoutAScale(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "web"}
	s.Apply(app.As("DaemonSet") + app.Budget("maxUnavailable: 1"))
	s.Want("allowance", allowance(s)[3:], "[0 SyncFailed]")
}

func TestEvictionSpendsTheBudget(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "web", Spec: "replicas: 3", Simulate: "ready-after=30s stop-after=5s"}
	s.Apply(app.As("Deployment") + app.Budget("maxUnavailable: 1"))
	s.Skip(time.Minute)
	pods := stage.Names(s.Pods("web"))
	testkit.Check(t, s.Evict(pods[0]))
	s.Want("why it goes", disruption(s.Pod(pods[0])), "EvictionByEvictionAPI")
	s.WantError(s.Evict(pods[1]), "would violate the pod's disruption budget")
	s.Skip(time.Minute)
	testkit.Check(t, s.Evict(pods[1]))

	s.Apply(strings.Replace(app.Budget("minAvailable: 0"), "name: web", "name: second", 1))
	s.WantError(s.Evict(pods[2]), "more than one PodDisruptionBudget")
}

func TestEvictionThatNeverDeletesIsForgottenAfterTwoMinutes(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "web"}
	s.Apply(app.Pod("a") + app.Pod("b") + app.Budget("minAvailable: 1"))
	stage.Change(s, kube.PodDisruptionBudgets, "web", func(b *policyv1.PodDisruptionBudget) {
		b.Status.DisruptedPods = map[string]metav1.Time{"a": metav1.NewTime(s.Now())}
	}, "status")
	s.Skip(119 * time.Second)
	s.Want("allowance", allowance(s), "[2 1 1 0 InsufficientPods]")
	s.Skip(time.Second)
	s.Want("allowance", allowance(s), "[2 1 2 1 SufficientPods]")
}

func disruption(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.DisruptionTarget {
			return c.Reason
		}
	}
	return "none"
}
