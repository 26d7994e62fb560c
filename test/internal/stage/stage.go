// Package stage lets a test of the controllers read like a story: each change to the default
// namespace of a paused cluster returns once the cluster has settled.
package stage

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Stage is a paused cluster.
type Stage struct{ *testkit.Cluster }

// New marks the test as parallel, and starts a cluster of three nodes for it.
func New(t *testing.T) Stage {
	t.Helper()
	return With(t, cluster.Options{})
}

// With is New with options.
func With(t *testing.T, options cluster.Options) Stage {
	t.Helper()
	t.Parallel()
	return Start(t, options)
}

// Start starts a further cluster.
func Start(t testing.TB, options cluster.Options) Stage {
	t.Helper()
	s := Stage{testkit.Start(t, options)}
	s.Settle()
	return s
}

// Want fails the test unless a value prints as expected.
func (s Stage) Want(what string, got any, want string) {
	s.T.Helper()
	if text := fmt.Sprint(got); text != want {
		s.T.Fatalf("%s:\n got %s\nwant %s", what, text, want)
	}
}

// WantEvent fails the test unless an object has an Event whose "reason: message" contains the text.
func (s Stage) WantEvent(about, text string) {
	s.T.Helper()
	if events := s.EventLog(about); !strings.Contains(events, text) {
		s.T.Fatalf("%s has no Event with %q, only:\n%s", about, text, events)
	}
}

// EventLog returns the Events about an object, a line of "reason: message" for each.
func (s Stage) EventLog(about string) string {
	var log strings.Builder
	for _, event := range s.Events(about) {
		fmt.Fprintf(&log, "%s: %s\n", event.Reason, event.Message)
	}
	return log.String()
}

// WantRefusal fails the test unless a manifest is refused with the given words.
func (s Stage) WantRefusal(manifest, words string) {
	s.T.Helper()
	s.WantError(s.Cluster.Cluster.ApplyYAML(s.T.Context(), manifest), words)
}

// WantError fails the test unless there is an error with the given words.
func (s Stage) WantError(err error, words string) {
	s.T.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		s.T.Fatalf("got the error %v, want one with %q", err, words)
	}
}

// ApplyRealWorld applies one of the real-world manifests, or skips the test.
func (s Stage) ApplyRealWorld(name string) {
	s.T.Helper()
	testkit.Check(s.T, s.Cluster.Cluster.Apply(s.T.Context(), testkit.Manifest(s.T, name)))
	s.Settle()
}

func namespaceOf[T kube.Object](kind kube.Kind[T]) string {
	if slices.Contains([]string{"Node", "Namespace", "PersistentVolume", "StorageClass", "VolumeAttributesClass", "ClusterRole", "CustomResourceDefinition", "MutatingWebhookConfiguration", "APIFault"}, kind.Name) {
		return ""
	}
	return metav1.NamespaceDefault
}

// Get reads an object.
func Get[T kube.Object](s Stage, kind kube.Kind[T], name string) T {
	s.T.Helper()
	return testkit.Get(s, kind, namespaceOf(kind), name)
}

// Exists reports whether an object does.
func Exists[T kube.Object](s Stage, kind kube.Kind[T], name string) bool {
	s.T.Helper()
	return testkit.Exists(s, kind, namespaceOf(kind), name)
}

// All lists a kind.
func All[T kube.Object](s Stage, kind kube.Kind[T]) []T {
	s.T.Helper()
	return testkit.List(s, kind, namespaceOf(kind), "")
}

// Change edits an object, or one of its subresources.
func Change[T kube.Object](s Stage, kind kube.Kind[T], name string, change func(T), subresource ...string) {
	s.T.Helper()
	testkit.Edit(s, kind, namespaceOf(kind), name, change, subresource...)
	s.Settle()
}

// Remove deletes an object: in the background, or else by the given policy.
func Remove[T kube.Object](s Stage, kind kube.Kind[T], name string, policy ...metav1.DeletionPropagation) {
	s.T.Helper()
	testkit.Delete(s, kind, namespaceOf(kind), name, metav1.DeleteOptions{PropagationPolicy: &append(policy, metav1.DeletePropagationBackground)[0]})
	s.Settle()
}

// Each describes each of some items.
func Each[T, R any](items []T, describe func(T) R) (described []R) {
	for _, item := range items {
		described = append(described, describe(item))
	}
	return described
}

// Names returns the names of objects.
func Names[T kube.Object](objects []T) []string { return Each(objects, T.GetName) }

// Count returns how many items pass a test.
func Count[T any](items []T, test func(T) bool) (n int) {
	for _, item := range items {
		if test(item) {
			n++
		}
	}
	return n
}

// Pods returns the pods whose label "app" has the value.
func (s Stage) Pods(app string) []*corev1.Pod {
	s.T.Helper()
	return testkit.List(s, kube.Pods, metav1.NamespaceDefault, "app="+app)
}

// Pod reads a pod.
func (s Stage) Pod(name string) *corev1.Pod {
	s.T.Helper()
	return Get(s, kube.Pods, name)
}

// Simulate sets one of a live pod's miniplane.dev annotations, or with "" removes it.
func (s Stage) Simulate(pod, key, value string) {
	s.T.Helper()
	Change(s, kube.Pods, pod, func(pod *corev1.Pod) { Annotate(&pod.ObjectMeta, miniplanev1.GroupName+"/"+key, value) })
}

// Fail gives nodes a fault, or with "" lets them recover.
func (s Stage) Fail(fault miniplanev1.NodeFault, nodes ...string) {
	s.T.Helper()
	for _, name := range nodes {
		testkit.Edit(s, kube.Nodes, "", name, func(node *corev1.Node) { Annotate(&node.ObjectMeta, miniplanev1.AnnotationFault, string(fault)) })
	}
	s.Settle()
}

// Annotate sets an annotation, or with "" removes it.
func Annotate(meta *metav1.ObjectMeta, key, value string) {
	metav1.SetMetaDataAnnotation(meta, key, value)
	if value == "" {
		delete(meta.Annotations, key)
	}
}

// Taint adds a taint to a node.
func (s Stage) Taint(node, key string, effect corev1.TaintEffect) {
	s.T.Helper()
	Change(s, kube.Nodes, node, func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: effect})
	})
}

// Cordon closes a node to new pods, or opens it.
func (s Stage) Cordon(node string, closed bool) {
	s.T.Helper()
	Change(s, kube.Nodes, node, func(node *corev1.Node) { node.Spec.Unschedulable = closed })
}

// ForceDelete deletes a pod without waiting for its kubelet.
func (s Stage) ForceDelete(pod string) {
	s.T.Helper()
	testkit.Delete(s, kube.Pods, metav1.NamespaceDefault, pod, *metav1.NewDeleteOptions(0))
	s.Settle()
}

// Evict asks for a pod's eviction.
func (s Stage) Evict(pod string) error {
	s.T.Helper()
	defer s.Settle()
	return s.Client.Do(s.T.Context(), kube.Request{
		Method: http.MethodPost, Path: kube.Pods.Path(kube.Key{Namespace: metav1.NamespaceDefault, Name: pod}, "eviction"),
		Object: &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod}},
	}, nil)
}

// Ready reports whether a pod is ready, and not on its way out.
func Ready(pod *corev1.Pod) bool {
	return !Terminating(pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Terminating reports whether a pod is marked for deletion.
func Terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

// Image returns the image of a pod's first container.
func Image(pod *corev1.Pod) string { return pod.Spec.Containers[0].Image }
