// Package insight tests what a trace tells, what `minictl why` says and what `minictl ui` shows.
package insight

import (
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/model/behaviour"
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

func TestANodesFaultIsToldAtOnceAndAfterwards(t *testing.T) {
	c := given(t, stage.App{Name: "web"}.As("Deployment"))
	for _, fault := range behaviour.Faults() {
		c.Minictl("node", "fail", "node-1", "--as", string(fault))
		for _, wait := range []time.Duration{0, time.Minute} {
			c.Skip(wait)
			says(c, kube.Nodes, "/node-1", "has the fault "+strconv.Quote(string(fault)), "fix: `minictl node recover node-1`")
			says(c, kube.NodeGroups, "/node", "node/node-1", string(fault))
		}
		c.Minictl("node", "recover", "node-1")
		c.Skip(time.Minute)
		says(c, kube.Nodes, "/node-1", "node/node-1 is Ready")
	}
}

func TestWhatIsReadyOnASilentNodeIsNotCalledWell(t *testing.T) {
	on := func(name string) stage.App { return stage.App{Name: name, PodSpec: "nodeName: node-1"} }
	c := given(t, on("web").As("Deployment"), on("web").Service("ports: [{port: 80}]"), on("set").As("ReplicaSet"), on("db").As("StatefulSet"),
		stage.App{Name: "agent"}.As("DaemonSet"), on("batch").Job(), stage.Object("v1", "ReplicationController", "old", "spec: {"+on("old").Template()+"}"),
		stage.App{Name: "far", PodSpec: "nodeName: node-2"}.As("Deployment"))
	c.Minictl("node", "fail", "node-1", "--as", "down")
	cause := []string{"still shows as Ready, but its node has failed", "has not noticed yet", "50s after its last heartbeat", "5m after that", "minictl node recover node-1"}
	above := append([]string{", but 1 ready pod is on a failed node"}, cause...)
	says(c, kube.Pods, "default/db-0", cause...)
	says(c, kube.Deployments, "default/web", above...)
	says(c, kube.Services, "default/web", above...)
	says(c, kube.ReplicaSets, "default/set", above...)
	says(c, kube.ReplicationControllers, "default/old", above...)
	says(c, kube.StatefulSets, "default/db", above...)
	says(c, kube.DaemonSets, "default/agent", above...)
	says(c, kube.Jobs, "default/batch", above...)
	if answer := says(c, kube.Deployments, "default/far"); answer != "deployment/far has 1 of 1 pods available\n" {
		t.Errorf("a workload on another node gets %q", answer)
	}
}

func TestANodesConditionsAreToldWithoutAFault(t *testing.T) {
	node := func(name, conditions string) string {
		return "{apiVersion: v1, kind: Node, metadata: {name: " + name + ", labels: {miniplane.dev/host: elsewhere}}, status: {conditions: [" + conditions + "]}}"
	}
	c := given(t, node("full", `{type: Ready, status: "True"}, {type: DiskPressure, status: "True", reason: Full}, {type: NetworkUnavailable, status: "True"}`),
		node("dead", `{type: Ready, status: "False", reason: KubeletNotReady, message: no runtime}`))
	answers := says(c, kube.Nodes, "/full", "has 2 problems", "short of disk space", "DiskPressure is True (Full)", "fix: free", "has no pod network") +
		says(c, kube.Nodes, "/dead", "is not ready", "(KubeletNotReady): no runtime", "fix: get its kubelet running")
	if strings.Contains(answers, "node recover") {
		t.Errorf("there is no fault to recover from:\n%s", answers)
	}
}

func TestACordonedNodeIsOfferedAnUncordon(t *testing.T) {
	c := given(t, stage.App{Name: "a", PodSpec: "nodeName: node-1"}.Pod("lone"))
	c.Minictl("cordon", "node-1", "node-2")
	says(c, kube.Nodes, "/node-1", "1 pod left to drain", "minictl drain node-1", "minictl uncordon node-1")
	says(c, kube.Nodes, "/node-2", "is cordoned and drained", "fix: `minictl uncordon node-2`")
}

func TestACustomObjectIsJudgedByItsConditions(t *testing.T) {
	c := given(t, stage.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.a.io", `spec: {group: a.io, scope: Namespaced, names: {kind: Widget, plural: widgets},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`))
	for name, tc := range map[string]struct{ status, want string }{
		"broken":  {`{conditions: [{type: Ready, status: "False", reason: NoDisk, message: out of disks}]}`, "is not Ready\n  → its condition Ready is False (NoDisk): out of disks"},
		"away":    {`{conditions: [{type: Available, status: Unknown}]}`, "is not known to be Available"},
		"limping": {`{conditions: [{type: Ready, status: "True"}, {type: Degraded, status: "True"}]}`, "is Degraded"},
		"fine":    {`{conditions: [{type: Ready, status: "True"}, {type: Degraded, status: "False"}]}`, "is Ready\n"},
		"odd":     {`{conditions: none}`, "exists, and is not being deleted"},
	} {
		c.Apply(stage.Object("a.io/v1", "Widget", name, "status: "+tc.status))
		if got := c.Minictl("why", "widget/"+name); !strings.HasPrefix(got, "widget/"+name+" "+tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAViewerOfOneNamespaceIsToldWhatCanBeKnown(t *testing.T) {
	claim := func(name, class string) string {
		return stage.Object("v1", "PersistentVolumeClaim", name, "spec: {"+class+"accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}")
	}
	c := given(t, stage.App{Name: "web", PodSpec: "nodeName: node-2"}.As("Deployment"), stage.App{Name: "a", PodSpec: "nodeName: node-1"}.Pod("lost"),
		claim("data", "storageClassName: fast, "), claim("spare", ""),
		stage.App{Name: "a", Container: "resources: {requests: {cpu: 99}}"}.Pod("big"),
		stage.App{Name: "a", PodSpec: "nodeName: node-2", Simulate: "run-for=1s exit-code=3"}.Pod("crash"),
		stage.App{Name: "a", PodSpec: "nodeName: node-2", Container: "envFrom: [{secretRef: {name: keys}}]"}.Pod("env"))
	c.Minictl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	c.Minictl("node", "fail", "node-1")
	c.Skip(2 * time.Minute)
	for object, phrases := range map[string][]string{
		"deployment/web": {"has 1 of 1 pods available", "not checked, for want of the right to read them: nodes"},
		"pod/lost":       {"the control plane has found its node node-1 not ready"},
		"pod/big":        {"the scheduler says", "Insufficient cpu"},
		"pod/crash":      {"keeps crashing"},
		"pod/env":        {"nodes, secrets", `secret "keys" not found`},
		"pvc/data":       {"storageclasses", `"fast" not found`},
		"pvc/spare":      {"waits for a pod that uses it"},
	} {
		answer := c.Minictl("why", object, "--as=viewer", "--scores")
		for _, phrase := range phrases {
			if !strings.Contains(answer, phrase) {
				t.Errorf("%q is not in:\n%s", phrase, answer)
			}
		}
	}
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

func TestTheManualsExampleRuns(t *testing.T) { stage.New(t).Follow("docs/why.md") }
