package workloads

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/controllers"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

var (
	widgets     = kube.MetadataKind(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}, "Widget")
	definitions = kube.MetadataKind(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}, "CustomResourceDefinition")
)

func defineWidgets(s stage.Stage) {
	s.Apply(stage.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", `spec: {
		group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`))
}

func own(s stage.Stage, configMap string, owners ...metav1.OwnerReference) {
	stage.Change(s, kube.ConfigMaps, configMap, func(c *corev1.ConfigMap) { c.OwnerReferences = owners })
}

// configMaps makes ConfigMaps, and returns a blocking reference to each.
func configMaps(s stage.Stage, names ...string) (refs []metav1.OwnerReference) {
	for _, name := range names {
		s.Apply(stage.Object("v1", "ConfigMap", name, ""))
		ref := kube.ConfigMaps.ControllerRef(stage.Get(s, kube.ConfigMaps, name))
		ref.Controller = nil
		refs = append(refs, ref)
	}
	return refs
}

func TestPodGraceCanOnlyBeShortened(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web", Simulate: "stop-after=1h"}.Pod("slow") + stage.App{Name: "web", PodSpec: "nodeSelector: {no: where}"}.Pod("unplaced"))
	stage.Remove(s, kube.Pods, "unplaced")
	s.Want("an unscheduled pod stays", stage.Exists(s, kube.Pods, "unplaced"), "false")
	start := s.Now()
	for _, step := range []struct {
		grace *int64
		want  string
	}{{nil, "30s"}, {new(int64(60)), "30s"}, {new(int64(10)), "10s"}} {
		testkit.Delete(s, kube.Pods, "default", "slow", metav1.DeleteOptions{GracePeriodSeconds: step.grace})
		s.Want("time to go", s.Pod("slow").DeletionTimestamp.Sub(start), step.want)
	}
	s.Skip(9 * time.Second)
	s.Want("there before the grace ends", stage.Exists(s, kube.Pods, "slow"), "true")
	s.Skip(3 * time.Second)
	s.Want("there after it", stage.Exists(s, kube.Pods, "slow"), "false")
}

func TestFinalizerHoldsAnObjectEvenAgainstForce(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web"}.Pod("held"))
	stage.Change(s, kube.Pods, "held", func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/a"} })
	s.ForceDelete("held")
	pod := s.Pod("held")
	pod.Finalizers = append(pod.Finalizers, "example.com/b")
	_, err := kube.For(s.Client, kube.Pods).Update(t.Context(), pod)
	s.WantError(err, "no new finalizers can be added")
	stage.Change(s, kube.Pods, "held", func(pod *corev1.Pod) { pod.Finalizers = nil })
	s.Want("there without finalizers", stage.Exists(s, kube.Pods, "held"), "false")
}

func TestPropagationPolicies(t *testing.T) {
	for policy, want := range map[metav1.DeletionPropagation][2]string{ // Deployments, sets and pods: at once, and in the end
		metav1.DeletePropagationBackground: {"[0 0 2]", "[0 0 0]"},
		metav1.DeletePropagationForeground: {"[1 1 2]", "[0 0 0]"},
		metav1.DeletePropagationOrphan:     {"[0 1 2]", "[0 1 2]"},
	} {
		t.Run(string(policy), func(t *testing.T) {
			s := stage.New(t)
			left := func() []int {
				return []int{len(stage.All(s, kube.Deployments)), len(stage.All(s, kube.ReplicaSets)), len(s.Pods("web"))}
			}
			s.Apply(stage.App{Name: "web", Spec: "replicas: 2", Simulate: "stop-after=10s"}.As("Deployment"))
			stage.Remove(s, kube.Deployments, "web", policy)
			s.Want("at once", left(), want[0])
			s.Skip(10 * time.Second)
			s.Want("in the end", left(), want[1])
		})
	}
}

func TestForegroundDeletionBreaksACycle(t *testing.T) {
	s := stage.New(t)
	refs := configMaps(s, "a", "b", "c")
	own(s, "a", refs[2])
	own(s, "b", refs[0])
	own(s, "c", refs[1])
	stage.Remove(s, kube.ConfigMaps, "a", metav1.DeletePropagationForeground)
	s.Want("left", stage.Names(stage.All(s, kube.ConfigMaps)), "[kube-root-ca.crt]")
}

func TestDependentLivesWhileAnyOwnerDoes(t *testing.T) {
	s := stage.New(t)
	refs := configMaps(s, "a", "b", "child", "late")
	own(s, "child", refs[0], refs[1])
	stage.Remove(s, kube.ConfigMaps, "a")
	s.Want("owners left", len(stage.Get(s, kube.ConfigMaps, "child").OwnerReferences), "1")
	stage.Remove(s, kube.ConfigMaps, "b")
	s.Want("there without owners", stage.Exists(s, kube.ConfigMaps, "child"), "false")

	configMaps(s, "a")
	own(s, "late", refs[0])
	s.Want("there under a namesake of its owner", stage.Exists(s, kube.ConfigMaps, "late"), "false")
}

func TestOwnersCountOnlyWithinTheirNamespace(t *testing.T) {
	s := stage.New(t)
	configMaps(s, "child")
	foreign := kube.ConfigMaps.ControllerRef(testkit.Create(s, kube.ConfigMaps, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "boss"}}))
	s.Settle()
	own(s, "child", foreign)
	s.Want("there", stage.Exists(s, kube.ConfigMaps, "child"), "false")
	s.WantEvent("child", "OwnerRefInvalidNamespace")

	testkit.Create(s, kube.ClusterRoles, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "global", OwnerReferences: []metav1.OwnerReference{foreign}}})
	testkit.Delete(s, kube.ConfigMaps, "kube-system", "boss", metav1.DeleteOptions{})
	s.Settle()
	s.Want("a cluster-scoped dependent is there", stage.Exists(s, kube.ClusterRoles, "global"), "true")
}

func TestCustomResourcesOwnAndAreOwnedAsTheyComeAndGo(t *testing.T) {
	s := stage.New(t)
	for range 2 {
		refs := configMaps(s, "boss", "of-one", "of-two", "of-unknown")
		own(s, "of-unknown", metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Unknown", Name: "x", UID: "x"})
		defineWidgets(s)
		s.Apply(stage.Object("example.com/v1", "Widget", "one", "") + stage.Object("example.com/v1", "Widget", "two", ""))
		own(s, "of-one", widgets.ControllerRef(stage.Get(s, widgets, "one")))
		own(s, "of-two", widgets.ControllerRef(stage.Get(s, widgets, "two")))
		patch := testkit.Must(json.Marshal(map[string]metav1.ObjectMeta{"metadata": {OwnerReferences: refs[:1]}}))(t)
		testkit.Must(kube.For(s.Client, widgets).Patch(t.Context(), kube.Key{Namespace: "default", Name: "one"}, types.MergePatchType, patch))(t)

		stage.Remove(s, kube.ConfigMaps, "boss")
		s.Want("widgets", stage.Names(stage.All(s, widgets)), "[two]")
		stage.Remove(s, definitions, "widgets.example.com")
		s.Want("left", stage.Names(stage.All(s, kube.ConfigMaps)), "[kube-root-ca.crt of-unknown]")
	}
}

func TestNamespaceIsEmptiedPodsFirst(t *testing.T) {
	s := stage.New(t)
	defineWidgets(s)
	s.Apply(stage.Object("v1", "Namespace", "shop", ""))
	app := stage.App{Name: "web", Simulate: "stop-after=10s"}
	s.Apply(stage.InNamespace("shop", app.As("Deployment")+app.Service("ports: [{port: 80}]")+stage.Object("example.com/v1", "Widget", "w", "")+stage.Object("v1", "Secret", "held", "")))
	hold := func(finalizers ...string) {
		testkit.Edit(s, kube.Secrets, "shop", "held", func(secret *corev1.Secret) { secret.Finalizers = finalizers })
		s.Settle()
	}
	trouble := func() (messages []string) {
		for _, c := range stage.Get(s, kube.Namespaces, "shop").Status.Conditions {
			if c.Status == corev1.ConditionTrue {
				messages = append(messages, c.Reason+": "+c.Message)
			}
		}
		return messages
	}
	hold("example.com/hold")
	stage.Remove(s, kube.Namespaces, "shop")
	s.Want("phase", stage.Get(s, kube.Namespaces, "shop").Status.Phase, "Terminating")
	s.Want("trouble", trouble(), "[SomeResourcesRemain: Some resources are remaining: pods. has 1 resource instances]")
	s.Want("the Service waits for the pod", testkit.Exists(s, kube.Services, "shop", "web"), "true")
	s.WantRefusal(stage.InNamespace("shop", stage.Object("v1", "Secret", "late", "")), "being terminated")

	s.Skip(10 * time.Second)
	s.Want("trouble", trouble(), "[SomeResourcesRemain: Some resources are remaining: secrets. has 1 resource instances "+
		"SomeFinalizersRemain: Some content in the namespace has finalizers remaining: example.com/hold in 1 resource instances]")
	hold()
	s.Want("there in the end", stage.Exists(s, kube.Namespaces, "shop"), "false")
	s.Want("left behind", len(testkit.List(s, widgets, "shop", ""))+len(testkit.List(s, kube.Events, "shop", ""))+len(testkit.List(s, kube.EndpointSlices, "shop", "")), "0")
	s.WantError(kube.For(s.Client, kube.Namespaces).Delete(t.Context(), kube.Key{Name: "default"}, metav1.DeleteOptions{}), "this namespace may not be deleted")
}

func TestEveryNamespaceKeepsItsAccountAndAuthority(t *testing.T) {
	s := stage.New(t)
	stage.Remove(s, kube.ServiceAccounts, "default")
	s.Want("the account is back", stage.Exists(s, kube.ServiceAccounts, "default"), "true")
	stage.Change(s, kube.ConfigMaps, "kube-root-ca.crt", func(c *corev1.ConfigMap) { c.Data = nil })
	s.Want("the authority", stage.Get(s, kube.ConfigMaps, "kube-root-ca.crt").Data["ca.crt"], string(s.Config.CAData))
}

func TestClusterRolesAggregate(t *testing.T) {
	s := stage.New(t)
	grants := func() bool {
		return slices.ContainsFunc(stage.Get(s, kube.ClusterRoles, "admin").Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "widgets") })
	}
	testkit.Create(s, kube.ClusterRoles, &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "widgets", Labels: map[string]string{"rbac.authorization.k8s.io/aggregate-to-view": "true"}},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{"example.com"}, Resources: []string{"widgets"}, Verbs: []string{"get"}}},
	})
	s.Settle()
	s.Want("admin has it by way of view and edit", grants(), "true")
	stage.Remove(s, kube.ClusterRoles, "widgets")
	s.Want("admin has it afterwards", grants(), "false")
}

func TestOldestEndedPodsAreCollectedBeyondTheThreshold(t *testing.T) {
	s := stage.With(t, cluster.Options{ControllerOptions: controllers.Options{TerminatedPodGCThreshold: 2}})
	for _, name := range []string{"c", "b", "a"} {
		s.Apply(stage.App{Name: "once", PodSpec: "restartPolicy: Never"}.Pod(name))
		s.Skip(2 * time.Second)
	}
	s.Want("before the tick", len(s.Pods("once")), "3")
	s.Skip(20 * time.Second)
	s.Want("after it", stage.Names(s.Pods("once")), "[a b]")
}
