package rest

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// compareWays has some managers write an object's status, and wants the same owners by the short way as by the long.
func compareWays[T resource.Object](t *testing.T, kind *resource.Resource, blank, stored T, names []string, change func(o T, write int, chance *rand.Rand)) {
	t.Helper()
	api := &API{Catalog: NewCatalog([]*resource.Resource{kind})}
	managerOf := func(subresource string) *managedfields.FieldManager {
		call := &Call{Info: &request.Info{Subresource: subresource}}
		manager, err := write{presenter: presenter{Call: call, api: api, resource: kind}}.newFieldManager()
		if err != nil {
			t.Fatal(err)
		}
		return manager
	}
	update := func(manager *managedfields.FieldManager, old, o T, name string) T {
		tracked, err := manager.Update(old.DeepCopyObject(), o.DeepCopyObject(), name)
		if err != nil {
			t.Fatal(err)
		}
		return tracked.(T)
	}
	// Times are the wall's, so all that counts of them is whether a write has renewed one.
	long := metav1.Unix(1, 0)
	describe := func(o T) (entries []string) {
		for _, e := range o.GetManagedFields() {
			entries = append(entries, fmt.Sprint(e.Manager, e.Operation, e.APIVersion, e.Subresource, e.Time.Equal(&long), e.FieldsV1.String()))
		}
		return entries
	}
	stored = update(managerOf(""), blank, stored, "kubectl")
	stored.SetUID("1")

	status, chance, short := managerOf("status"), rand.New(rand.NewPCG(1, 2)), 0
	const writes = 300
	for i := range writes {
		for j := range stored.GetManagedFields() {
			stored.GetManagedFields()[j].Time = &long
		}
		name, o := names[chance.IntN(len(names))], stored.DeepCopyObject().(T)
		change(o, i, chance)
		want := update(status, stored, o, name)
		if updateStatusOwners(status, o, stored, name) {
			short++
			if !slices.Equal(describe(o), describe(want)) {
				t.Fatalf("write %d gives\n%q, not\n%q", i, describe(o), describe(want))
			}
		}
		reflect.ValueOf(want).Elem().FieldByName("Spec").Set(reflect.ValueOf(stored).Elem().FieldByName("Spec"))
		stored = want
	}
	if short < writes/2 || short == writes {
		t.Errorf("%d of %d writes took the short way", short, writes)
	}
}

func TestTheShortWayGivesAStatusTheSameOwners(t *testing.T) {
	blank := &appsv1.Deployment{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}}
	stored := blank.DeepCopy()
	stored.Name, stored.Labels = "web", map[string]string{"app": "web"}
	stored.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "app:1"}}
	compareWays(t, kinds.Deployments, blank, stored, []string{"controller", "kubectl", "operator"}, func(o *appsv1.Deployment, i int, chance *rand.Rand) {
		switch condition := appsv1.DeploymentConditionType(fmt.Sprint(chance.IntN(3))); chance.IntN(7) {
		case 0:
			o.Status.Replicas = chance.Int32N(3)
		case 1:
			o.Status.ReadyReplicas, o.Spec.Paused = chance.Int32N(3), true
		case 2:
			o.Status.Conditions = slices.DeleteFunc(o.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == condition })
		case 3, 4:
			o.Status.Conditions = slices.DeleteFunc(o.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == condition })
			o.Status.Conditions = append(o.Status.Conditions, appsv1.DeploymentCondition{Type: condition, Reason: fmt.Sprint(i)})
		case 5:
			o.Labels["app"] = fmt.Sprint(i)
		}
	})
}

func TestTheShortWayGivesAnAutoscalersMetricsTheSameOwners(t *testing.T) {
	blank := &autoscalingv2.HorizontalPodAutoscaler{TypeMeta: metav1.TypeMeta{APIVersion: "autoscaling/v2", Kind: "HorizontalPodAutoscaler"}}
	stored := blank.DeepCopy()
	stored.Name, stored.Spec.MaxReplicas = "web", 3
	for _, names := range [][]string{{"controller"}, {"controller", "controller", "controller", "operator"}} {
		compareWays(t, kinds.HorizontalPodAutoscalers, blank, stored, names, func(o *autoscalingv2.HorizontalPodAutoscaler, _ int, chance *rand.Rand) {
			if chance.IntN(4) == 0 {
				o.Status.CurrentReplicas = chance.Int32N(3)
			}
			o.Status.CurrentMetrics = nil
			if chance.IntN(5) > 0 {
				current := autoscalingv2.MetricValueStatus{AverageUtilization: new(chance.Int32N(3))}
				o.Status.CurrentMetrics = []autoscalingv2.MetricStatus{{Resource: &autoscalingv2.ResourceMetricStatus{Current: current}}}
			}
		})
	}
}
