package statefulset

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/controllers/internal/plantest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// scenario is a StatefulSet named web. Its spec starts from the API's defaults. A revision is named
// after its image.
type scenario struct {
	Image string
	// Current is the revision that the set is leaving, and that of a pod that names none.
	Current string
	Deleted *metav1.Time
	Spec    appsv1.StatefulSetSpec
	// ClaimTemplates names the volumeClaimTemplates.
	ClaimTemplates []string
	Pods           []struct {
		plantest.Pod
		Image string
	}
	Claims []struct {
		Name string
		// Owner is the controller, as KIND/NAME.
		Owner   string
		Deleted *metav1.Time
	}
}

// stateWithClaims adds the claims, which reconcile reads pod by pod.
type stateWithClaims struct {
	state
	claims []*corev1.PersistentVolumeClaim
}

func TestPlan(t *testing.T) {
	plantest.Planner[scenario, stateWithClaims, work]{
		Defaults: defaults, State: scenario.state, Print: printWork,
		Plan: func(s stateWithClaims, now time.Time) work { return plan(s.state, now) },
	}.Run(t)
}

func defaults() scenario {
	return scenario{Image: "v1", Current: "v1", Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(1)), Selector: plantest.Selector(), PodManagementPolicy: appsv1.OrderedReadyPodManagement,
		UpdateStrategy: appsv1.StatefulSetUpdateStrategy{
			Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32)},
		},
	}}
}

func (sc scenario) state() (s stateWithClaims) {
	s.set = &appsv1.StatefulSet{ObjectMeta: plantest.Meta("web"), Spec: sc.Spec}
	s.set.DeletionTimestamp = sc.Deleted
	s.set.Spec.Template = plantest.Template(sc.Image)
	for _, name := range sc.ClaimTemplates {
		s.set.Spec.VolumeClaimTemplates = append(s.set.Spec.VolumeClaimTemplates, corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	s.update = sc.Image
	s.current = &appsv1.ControllerRevision{
		ObjectMeta: plantest.Meta(sc.Current),
		Data:       runtime.RawExtension{Raw: fmt.Appendf(nil, `{"spec":{"template":{"spec":{"containers":[{"image":%q}]}}}}`, sc.Current)},
	}
	for _, described := range sc.Pods {
		pod := described.Build()
		pod.Labels = map[string]string{appsv1.StatefulSetRevisionLabel: cmp.Or(described.Image, sc.Current), appsv1.StatefulSetPodNameLabel: pod.Name}
		s.pods = append(s.pods, pod)
	}
	for _, described := range sc.Claims {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: plantest.Meta(described.Name)}
		claim.DeletionTimestamp = described.Deleted
		if kind, name, owned := strings.Cut(described.Owner, "/"); owned {
			owner := metav1.OwnerReference{APIVersion: "v1", Kind: kind, Name: name, UID: types.UID(name), Controller: new(true), BlockOwnerDeletion: new(true)}
			if kind == kube.StatefulSets.Name {
				owner.APIVersion = "apps/v1"
			}
			claim.OwnerReferences = []metav1.OwnerReference{owner}
		}
		s.claims = append(s.claims, claim)
	}
	return s
}

func (s stateWithClaims) claimsOf(pod *corev1.Pod) []*corev1.PersistentVolumeClaim {
	return slices.DeleteFunc(slices.Clone(s.claims), func(claim *corev1.PersistentVolumeClaim) bool { return !strings.HasSuffix(claim.Name, "-"+pod.Name) })
}

// printWork asks about each pod's claims in the order in which apply does.
func printWork(out *plantest.Output, s stateWithClaims, w work) {
	for _, pod := range w.checkClaims {
		create, update := planClaims(s.set, pod, s.claimsOf(pod))
		for _, claim := range create {
			out.Line("create claim %s", claim.Name)
		}
		for _, claim := range update {
			var owners []string
			for _, owner := range claim.OwnerReferences {
				owners = append(owners, owner.Kind+"/"+owner.Name)
			}
			out.Line("update claim %s: owners=%s", claim.Name, owners)
		}
	}
	if w.err != nil {
		out.Line("error: %v", w.err)
	}
	for _, pod := range w.create {
		if claim := blockingClaim(pod, s.claimsOf(pod)); claim != nil {
			out.Line("%s waits for claim %s to go", pod.Name, claim.Name)
			continue
		}
		for _, claim := range missingClaims(s.set, pod, s.claimsOf(pod)) {
			out.Line("create claim %s", claim.Name)
		}
		var volumes string
		for _, volume := range pod.Spec.Volumes {
			volumes += fmt.Sprintf(" %s=%s", volume.Name, volume.PersistentVolumeClaim.ClaimName)
		}
		out.Line("create %s: image=%s revision=%s%s", pod.Name, pod.Spec.Containers[0].Image, revisionOf(pod), volumes)
	}
	out.Pods("delete", w.remove)
	out.Again(w.again)

	status, _ := statusOf(s.state, plantest.Now)
	out.Line("status before that: replicas=%d ready=%d available=%d current=%d (%s) updated=%d (%s)", status.Replicas, status.ReadyReplicas,
		status.AvailableReplicas, status.CurrentReplicas, status.CurrentRevision, status.UpdatedReplicas, status.UpdateRevision)
}
