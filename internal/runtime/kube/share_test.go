package kube

import (
	"reflect"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/randfill"
)

func encoded(t *testing.T, o Object) string {
	t.Helper()
	data, _, err := encode(o)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestSharingChangesNeitherPod(t *testing.T) {
	// Few different values make the pods alike in many places.
	filler := randfill.NewWithSeed(1).NilChance(0.4).NumElements(1, 2).Funcs(
		func(s *string, c randfill.Continue) { *s = []string{"", "a", "a", "b"}[c.Intn(4)] },
		func(n *int32, c randfill.Continue) { *n = c.Int31n(2) },
		func(n *int64, c randfill.Continue) { *n = c.Int63n(2) },
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(2), resource.DecimalSI)
		},
		func(at *metav1.Time, c randfill.Continue) { *at = metav1.Unix(c.Int63n(2), 0) },
		func(*[]metav1.ManagedFieldsEntry, randfill.Continue) {},
	)
	var sharer podSharer
	sent := map[*corev1.Pod]string{}
	for range 200 {
		pod, got := &corev1.Pod{}, &corev1.Pod{}
		filler.Fill(pod)
		pod.GenerateName, pod.Status.Phase = "web-", corev1.PodRunning
		sent[got] = encoded(t, pod)
		if err := sharer.decode([]byte(sent[got]), got, func(Key) *corev1.Pod { return nil }); err != nil {
			t.Fatal(err)
		}
	}
	for got, want := range sent {
		if encoded(t, got) != want {
			t.Fatalf("a pod is no longer as it was sent: %v", got)
		}
	}
}

func TestPodsOfOneTemplateShareWhatIsEqual(t *testing.T) {
	var sharer podSharer
	var pods [2]corev1.Pod
	for i, name := range []string{"web-a", "web-b"} {
		data := encoded(t, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, GenerateName: "web-"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}}}},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, LastTransitionTime: metav1.Unix(1, 0)}}},
		})
		if err := sharer.decode([]byte(data), &pods[i], func(Key) *corev1.Pod { return nil }); err != nil {
			t.Fatal(err)
		}
	}
	if a, b := &pods[0], &pods[1]; &a.Spec.Containers[0] != &b.Spec.Containers[0] || &a.Status.Conditions[0] != &b.Status.Conditions[0] {
		t.Error("the pods have containers or conditions of their own")
	}
}

func TestEncodingDoesNotWriteToACachedObject(t *testing.T) {
	spec := corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{
		EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse("128Mi"))},
	}}}}
	staysAsCached(t, Pods, &corev1.Pod{Spec: spec})
	staysAsCached(t, ReplicaSets, &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Template: corev1.PodTemplateSpec{Spec: spec}}})
}

func staysAsCached[T Object](t *testing.T, kind Kind[T], o T) {
	t.Helper()
	cached, err := CacheOf(NewCaches(nil, nil), kind).decode(watch.Added, []byte(encoded(t, o)))
	if err != nil {
		t.Fatal(err)
	}
	before := cached.DeepCopyObject()
	encoded(t, cached)
	if !reflect.DeepEqual(before, cached) {
		t.Errorf("encoding a cached %s changed it", kind.Name)
	}
}
