// Package insight tests what a trace tells, what `minictl why` says and what `minictl ui` shows.
package insight

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func given(t *testing.T, manifests ...string) *testkit.Cluster {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	c.Apply(strings.Join(manifests, "\n---\n"))
	return c
}

// says checks that the answer has the phrases, in order, and returns it.
func says[T kube.Object](c *testkit.Cluster, kind kube.Kind[T], key string, phrases ...string) string {
	c.T.Helper()
	namespace, name, _ := strings.Cut(key, "/")
	answer := c.Minictl("why", kind.GroupResource().String()+"/"+name, "--namespace="+namespace, "--scores")
	rest := answer
	for _, phrase := range phrases {
		var ok bool
		if _, rest, ok = strings.Cut(rest, phrase); !ok {
			c.T.Fatalf("%q is not where it should be in:\n%s", phrase, answer)
		}
	}
	c.T.Log("\n" + answer)
	return answer
}

func TestAHealthyObjectGetsOneLineAndAPlacementItsScores(t *testing.T) {
	c := given(t, stage.App{Name: "web"}.As("Deployment"), stage.App{Name: "a"}.Pod("lone"))
	if answer := says(c, kube.Deployments, "default/web", "1 of 1 pods available"); strings.Count(answer, "\n") != 1 {
		t.Errorf("got %q", answer)
	}
	says(c, kube.Pods, "default/lone", "is Ready on node-", "NodeResourcesFit")
}

func TestPendingPodsAreFollowedToANodeGroupAtItsMaximum(t *testing.T) {
	c := given(t, stage.App{Name: "shop", Spec: "replicas: 5", Container: "resources: {requests: {cpu: 10}}"}.As("Deployment"),
		stage.Object("miniplane.dev/v1", "NodeGroup", "large", "spec: {autoscaling: {min: 0, max: 3}, template: {capacity: {cpu: 16}}}"))
	c.Skip(5 * time.Minute)
	says(c, kube.Deployments, "default/shop", "3 of 5 pods available", "2 of 5 pods are Pending", "has 10 cpu free",
		"TaintToleration", "control-1", "Insufficient cpu", "nodegroup/large is at its maximum of 3", "fix: raise")
}

func TestAPodIsFollowedToItsUnboundClaim(t *testing.T) {
	c := given(t, stage.App{Name: "a", PodSpec: "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"}.Pod("db"),
		stage.Object("v1", "PersistentVolumeClaim", "data", "spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}"))
	says(c, kube.Pods, "default/db", "persistentvolumeclaim/data is Pending", "storageclass/fast does not exist")
}

func TestAMissingSecretIsNamed(t *testing.T) {
	c := given(t, stage.App{Name: "a", Container: "envFrom: [{secretRef: {name: keys}}]"}.Pod("env"), stage.App{Name: "a", PodSpec: "volumes: [{name: v, secret: {secretName: tls}}]", Container: "volumeMounts: [{name: v, mountPath: /v}]"}.Pod("mount"))
	says(c, kube.Pods, "default/env", "secret/keys, which does not exist", "minictl create")
	says(c, kube.Pods, "default/mount", "secret/tls, which does not exist")
}

func TestACrashLoopGivesItsExitCode(t *testing.T) {
	c := given(t, stage.App{Name: "a", Simulate: "run-for=1s exit-code=3"}.Pod("crash"), stage.App{Name: "a", Simulate: "memory=1Gi", Container: "resources: {limits: {memory: 1Mi}}"}.Pod("oom"))
	c.Skip(time.Minute)
	says(c, kube.Pods, "default/crash", "keeps crashing", "exit code 3")
	says(c, kube.Pods, "default/oom", "OOMKilled", "memory limit")
}

func TestAStalledRolloutIsFollowedToItsImage(t *testing.T) {
	c := given(t, stage.App{Name: "web", Spec: "replicas: 2"}.As("Deployment"))
	testkit.Edit(c, kube.Deployments, "default", "web", func(d *appsv1.Deployment) {
		d.Spec.Template.Annotations = map[string]string{miniplanev1.AnnotationImagePull: "fail"}
	})
	c.Skip(11 * time.Minute)
	says(c, kube.Deployments, "default/web", "has stalled with 1 of 2", "can't get the image a", "rollout undo")
}

func TestAStatefulSetWaitsForAnOrdinal(t *testing.T) {
	c := given(t, stage.App{Name: "db", Spec: "replicas: 3", Simulate: "ready=false"}.As("StatefulSet"))
	c.Skip(time.Minute)
	says(c, kube.StatefulSets, "default/db", "waits for ordinal 0", "pod/db-0 is NotReady", "probe failed")
}

func TestAStatefulSetWaitsForALostNode(t *testing.T) {
	c := given(t, stage.App{Name: "db"}.As("StatefulSet"))
	node := testkit.Get(c, kube.Pods, "default", "db-0").Spec.NodeName
	testkit.Edit(c, kube.Nodes, "", node, func(n *corev1.Node) {
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, miniplanev1.AnnotationFault, "partition")
	})
	c.Skip(10 * time.Minute)
	says(c, kube.StatefulSets, "default/db", "until the old pod has gone", "node/"+node+" is not ready", "partition", "minictl node recover")
}

func autoscaler(name string) string {
	return stage.Object("autoscaling/v2", "HorizontalPodAutoscaler", name, "spec: {maxReplicas: 4, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "+name+"}}")
}

func TestAnAutoscalerSaysWhyItIsNotScaling(t *testing.T) {
	busy := stage.App{Name: "busy", Container: "resources: {requests: {cpu: 100m}}"}
	c := given(t, stage.App{Name: "bare"}.As("Deployment"), autoscaler("bare"), autoscaler("none"), busy.As("Deployment"), autoscaler("busy"), busy.Load("{at: 0s, cpu: 5}"))
	c.Skip(10 * time.Minute)
	says(c, kube.HorizontalPodAutoscalers, "default/bare", "is not scaling", "missing request", "give every container")
	says(c, kube.HorizontalPodAutoscalers, "default/none", "create deployment/none")
	says(c, kube.HorizontalPodAutoscalers, "default/busy", "more than its maximum of 4")
}

func TestABlockedDrainIsFollowedToItsBudget(t *testing.T) {
	app := stage.App{Name: "web"}
	c := given(t, app.As("Deployment"), app.Budget("minAvailable: 1"))
	node := testkit.List(c, kube.Pods, "default", "")[0].Spec.NodeName
	testkit.Edit(c, kube.Nodes, "", node, func(n *corev1.Node) { n.Spec.Unschedulable = true })
	says(c, kube.Nodes, "/"+node, "1 pod left to drain", "can't be evicted", "poddisruptionbudget/web needs 1 healthy pod, and has 1")
}

func TestMissingPodsAreFollowedToAQuota(t *testing.T) {
	c := given(t, stage.Object("v1", "ResourceQuota", "team", "spec: {hard: {pods: 1}}"), stage.App{Name: "web", Spec: "replicas: 2"}.As("Deployment"))
	says(c, kube.Deployments, "default/web", "1 of 2", "exceeded quota: team", "raise resourcequota/team")
	says(c, kube.ResourceQuotas, "default/team", "pods: 1 of 1")
}

func TestAQuotaIsFoundByWhatThePodsWouldUse(t *testing.T) {
	quota := func(name, hard string) string {
		return stage.Object("v1", "ResourceQuota", name, "spec: {hard: {"+hard+"}}")
	}
	c := given(t, quota("a-roomy", "pods: 9"), quota("cpu", "requests.cpu: 1"), quota("disks", "persistentvolumeclaims: 0"),
		stage.Object("v1", "LimitRange", "a", "spec: {limits: [{type: Container, default: {cpu: 2}}]}"),
		stage.App{Name: "defaulted"}.As("Deployment"),
		stage.App{Name: "limited", Container: "resources: {limits: {cpu: 1500m}}"}.Job(),
		stage.App{Name: "db", Container: "resources: {limits: {cpu: 1m}}",
			Spec: "volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}]"}.As("StatefulSet"),
		stage.App{Name: "other", Container: "resources: {limits: {cpu: 1m}}", PodSpec: "priorityClassName: none"}.As("Deployment"))
	says(c, kube.Deployments, "default/defaulted", "raise resourcequota/cpu")
	says(c, kube.Jobs, "default/limited", "raise resourcequota/cpu")
	says(c, kube.StatefulSets, "default/db", "raise resourcequota/disks")
	if answer := says(c, kube.Deployments, "default/other", "no PriorityClass"); strings.Contains(answer, "resourcequota") {
		t.Errorf("a quota with room is blamed:\n%s", answer)
	}
}

func TestAForegroundDeletionWaitsForItsOwnPodsAndNotTheirNamesakes(t *testing.T) {
	c := given(t, stage.App{Name: "web"}.As("Deployment"), stage.App{Name: "other"}.Pod("web-other"))
	for _, pod := range testkit.List(c, kube.Pods, "default", "") {
		testkit.Edit(c, kube.Pods, "default", pod.Name, func(pod *corev1.Pod) { pod.Finalizers = []string{"a.io/b"} })
	}
	testkit.Delete(c, kube.Pods, "default", "web-other", metav1.DeleteOptions{})
	testkit.Delete(c, kube.Deployments, "default", "web", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)})
	c.Skip(time.Minute)
	says(c, kube.Deployments, "default/web", "all that it owns", "pod/"+testkit.List(c, kube.Pods, "default", "app=web")[0].Name+" is Terminating", "a.io/b")
}

func TestAServiceWithoutPodsIsFollowedToTheWorkloadThatLacksThem(t *testing.T) {
	web := stage.App{Name: "web"}
	c := given(t, stage.Object("v1", "ResourceQuota", "team", "spec: {hard: {requests.cpu: 1}}"), web.As("Deployment"), web.Service("ports: [{port: 80}]"),
		stage.App{Name: "typo"}.Service("ports: [{port: 80}]"), web.Budget("maxUnavailable: 1"))
	if answer := says(c, kube.Services, "default/web", "deployment/web has 0 of 1", "raise resourcequota/team"); strings.Contains(answer, "selector") {
		t.Errorf("a selector that is right is blamed:\n%s", answer)
	}
	says(c, kube.Services, "default/typo", "correct its selector")
	says(c, kube.PodDisruptionBudgets, "default/web", "has no pods to protect")
	says(c, kube.ResourceQuotas, "default/team", "has room left", "requests.cpu: 0 of 1")
}

func TestANamespaceNamesThePodThatHoldsIt(t *testing.T) {
	c := given(t, stage.Object("v1", "Namespace", "team", ""), stage.InNamespace("team", stage.App{Name: "a"}.Pod("held")))
	testkit.Edit(c, kube.Pods, "team", "held", func(pod *corev1.Pod) { pod.Finalizers = []string{"a.io/b"} })
	testkit.Delete(c, kube.Namespaces, "", "team", metav1.DeleteOptions{})
	c.Skip(time.Minute)
	says(c, kube.Namespaces, "/team", "pod/held is Terminating", "take it out of metadata.finalizers")
}

func TestAHeldDeletionNamesItsFinalizer(t *testing.T) {
	c := given(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, finalizers: [a.io/b]}}")
	testkit.Delete(c, kube.ConfigMaps, "default", "a", metav1.DeleteOptions{})
	says(c, kube.ConfigMaps, "default/a", "is being deleted", "the finalizer a.io/b holds it")
}

func TestTheManualsExampleRuns(t *testing.T) { stage.New(t).Follow("docs/why-and-ui.md") }
