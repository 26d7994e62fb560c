package rest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

func TestTheShortWayGivesAStatusTheSameOwners(t *testing.T) {
	api := &API{Catalog: NewCatalog([]*resource.Resource{kinds.Deployments})}
	managerOf := func(subresource string) *managedfields.FieldManager {
		call := &Call{Info: &request.Info{Subresource: subresource}}
		manager, err := write{presenter: presenter{Call: call, api: api, resource: kinds.Deployments}}.newFieldManager()
		if err != nil {
			t.Fatal(err)
		}
		return manager
	}
	update := func(manager *managedfields.FieldManager, old, o *appsv1.Deployment, name string) *appsv1.Deployment {
		tracked, err := manager.Update(old.DeepCopy(), o.DeepCopy(), name)
		if err != nil {
			t.Fatal(err)
		}
		return tracked.(*appsv1.Deployment)
	}
	// Times are the wall's, so all that counts of them is whether a write has renewed one.
	long := metav1.Unix(1, 0)
	describe := func(d *appsv1.Deployment) (entries []string) {
		for _, e := range d.ManagedFields {
			entries = append(entries, fmt.Sprint(e.Manager, e.Operation, e.APIVersion, e.Subresource, e.Time.Equal(&long), e.FieldsV1.String()))
		}
		return entries
	}

	blank := &appsv1.Deployment{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}}
	stored := blank.DeepCopy()
	stored.Name, stored.Labels = "web", map[string]string{"app": "web"}
	stored.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "app:1"}}
	stored = update(managerOf(""), blank, stored, "kubectl")
	stored.UID = "1"

	status, chance, short := managerOf("status"), rand.New(rand.NewPCG(1, 2)), 0
	const writes = 300
	for i := range writes {
		for j := range stored.ManagedFields {
			stored.ManagedFields[j].Time = &long
		}
		name, o := []string{"controller", "kubectl", "operator"}[chance.IntN(3)], stored.DeepCopy()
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
		want := update(status, stored, o, name)
		if updateStatusOwners(status, o, stored, name) {
			short++
			if !slices.Equal(describe(o), describe(want)) {
				t.Fatalf("write %d gives\n%q, not\n%q", i, describe(o), describe(want))
			}
		}
		want.Spec, stored = stored.Spec, want
	}
	if short < writes/2 || short == writes {
		t.Errorf("%d of %d writes took the short way", short, writes)
	}
}
