package liveness

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
)

const tooLarge = `resources: {requests: {cpu: "1000"}}`

func TestPodsThatAreLostAtOnceAreRemadeEverMoreSlowly(t *testing.T) {
	t.Parallel()
	const briefly = "nodeSelector: {kubernetes.io/hostname: node-1}, tolerations: [{key: out, operator: Exists, effect: NoExecute, tolerationSeconds: 0}]"
	ignoring := "podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}"
	for name, manifest := range map[string]string{
		"a Deployment that its node refuses":    stage.App{Name: "a", PodSpec: "nodeName: node-2", Container: tooLarge}.As("Deployment"),
		"a StatefulSet that its node refuses":   stage.App{Name: "a", PodSpec: "nodeName: node-2", Container: tooLarge}.As("StatefulSet"),
		"a Deployment on a tainted node":        stage.App{Name: "a", PodSpec: "nodeName: node-1"}.As("Deployment"),
		"a StatefulSet on a tainted node":       stage.App{Name: "a", PodSpec: "nodeName: node-1"}.As("StatefulSet"),
		"a Deployment that tolerates for 0s":    stage.App{Name: "a", PodSpec: briefly}.As("Deployment"),
		"a ReplicaSet of 50 that does the same": stage.App{Name: "a", Spec: "replicas: 50", PodSpec: briefly}.As("ReplicaSet"),
		"a DaemonSet that does the same":        stage.App{Name: "a", PodSpec: briefly}.As("DaemonSet"),
		"a Job that ignores its evictions":      stage.App{Name: "a", Spec: ignoring, PodSpec: briefly}.Job(),
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			s.Taint("node-1", "out", corev1.TaintEffectNoExecute)
			writes := s.RecordPods()
			s.Apply(manifest)
			s.Skip(6 * time.Hour)
			made := stage.Count(writes.Take(), func(w stage.Write[*corev1.Pod]) bool { return w.Type == watch.Added })
			if made < 10 || made > 1500 {
				t.Errorf("%d pods were made in six hours", made)
			}
		})
	}
}

func TestABackOffEndsAsSoonAsAPodCanLive(t *testing.T) {
	t.Parallel()
	hog := stage.App{Name: "hog", PodSpec: "nodeName: node-1", Container: `resources: {requests: {cpu: "6"}}`}
	app := hog
	app.Name = "a"
	for name, tc := range map[string]struct{ cause, cure func(stage.Stage) }{
		"the taint goes": {
			func(s stage.Stage) { s.Taint("node-1", "out", corev1.TaintEffectNoExecute) },
			func(s stage.Stage) {
				stage.Change(s, kube.Nodes, "node-1", func(n *corev1.Node) { n.Spec.Taints = nil })
			},
		},
		"room is freed": {
			func(s stage.Stage) { s.Apply(hog.As("Deployment")) },
			func(s stage.Stage) { stage.Remove(s, kube.Deployments, "hog") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			tc.cause(s)
			s.Apply(app.As("ReplicaSet"))
			s.Skip(90 * time.Minute)
			s.WantEvent("a", "BackOff: Back-off creating pods")
			s.Want("ready before", stage.Count(s.Pods("a"), stage.Ready), "0")
			tc.cure(s)
			s.Want("ready after", stage.Count(s.Pods("a"), stage.Ready), "1")
		})
	}
}

func TestAPodThatLeavesNoNodeEndsNoBackOff(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "a", PodSpec: "nodeName: node-1", Container: tooLarge}.As("Deployment") +
		stage.App{Name: "nowhere", PodSpec: "nodeName: no-such-node"}.As("Deployment"))
	s.Skip(2 * time.Hour)
	if made := len(s.Pods("a")); made < 10 || made > 30 {
		t.Errorf("%d pods were made in two hours", made)
	}
}

func TestPodsThatAUserDeletesAreAlwaysReplacedAtOnce(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "a"}.As("StatefulSet"))
	for i := range 80 {
		stage.Remove(s, kube.Pods, "a-0")
		s.Want(fmt.Sprint("ready after deletion ", i), stage.Count(s.Pods("a"), stage.Ready), "1")
	}
}

func TestALongRolloutIsNotTakenForALoop(t *testing.T) {
	s := stage.New(t)
	for _, image := range []string{"a", "b"} {
		one := stage.App{Name: "one", Image: image, Spec: "replicas: 100, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}"}
		s.Apply(one.As("Deployment") + one.Service("ports: [{port: 80}]") + stage.App{Name: "two", Image: image, Spec: "replicas: 100"}.As("StatefulSet"))
		for _, app := range []string{"one", "two"} {
			s.Want(app+" on "+image, stage.Count(s.Pods(app), func(p *corev1.Pod) bool { return stage.Ready(p) && stage.Image(p) == image }), "100")
		}
	}
}

func TestAControllerThatAWebhookFightsIsSlowedDown(t *testing.T) {
	var log stage.ErrorLog
	s := stage.With(t, cluster.Options{Logger: log.Logger()})
	s.Apply(stage.App{Name: "a"}.As("Deployment"))
	var calls atomic.Int64
	s.Apply(mutating(t, "operations: [UPDATE], apiGroups: [apps], resources: [replicasets]", func(*http.Request) string {
		return fmt.Sprintf(`[{"op":"add","path":"/spec/replicas","value":1},{"op":"add","path":"/metadata/annotations/seen","value":"%d"}]`, calls.Add(1))
	}))
	s.Apply(stage.App{Name: "a", Spec: "replicas: 2"}.As("Deployment"))
	s.Skip(time.Hour)
	log.Want(t, "never comes to rest", "default/a")
	if calls.Load() > 2000 {
		t.Errorf("the webhook was called %d times in an hour", calls.Load())
	}

	stage.Remove(s, kube.MutatingWebhookConfigurations, "hook")
	s.Skip(10 * time.Minute)
	s.Want("pods once the webhook is gone", len(s.Pods("a")), "2")
}

func TestARevisionThatAWebhookRewritesIsNotMadeWithoutEnd(t *testing.T) {
	var log stage.ErrorLog
	s := stage.With(t, cluster.Options{Logger: log.Logger()})
	s.Apply(mutating(t, "operations: [CREATE], apiGroups: [apps], resources: [controllerrevisions]", func(*http.Request) string {
		return `[{"op":"add","path":"/data/spec/template/spec/containers/0/image","value":"other"}]`
	}))
	s.Apply(stage.App{Name: "a"}.As("StatefulSet"))
	s.Skip(time.Minute)
	log.Want(t, "default/a", "admission changes the template")

	stage.Remove(s, kube.MutatingWebhookConfigurations, "hook")
	s.Skip(10 * time.Minute)
	s.Want("images once the webhook is gone", stage.Each(s.Pods("a"), stage.Image), "[a]")
}

func TestAJobWhosePodsTakeNoTimeTakesSome(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "few", Simulate: "run-for=0s", Spec: "completions: 50"}.Job())
	s.Want("the successes of a short Job", stage.Get(s, kube.Jobs, "few").Status.Succeeded, "50")
	s.Apply(stage.App{Name: "endless", Simulate: "run-for=0s", Spec: "completions: 2000000000, parallelism: 50"}.Job())
	s.Skip(3 * time.Second)
	s.Want("the successes of an endless one", stage.Get(s, kube.Jobs, "endless").Status.Succeeded, "1200")
}
