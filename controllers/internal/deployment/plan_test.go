package deployment

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/plantest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// scenario is a Deployment named web. Its spec starts from the API's defaults.
type scenario struct {
	Image       string
	Annotations map[string]string
	Deleted     *metav1.Time
	Spec        appsv1.DeploymentSpec
	// Status is what was last written. If left out, it has the sums of the sets.
	Status *appsv1.DeploymentStatus
	// Progressing is the reason of that condition, and LastProgress its lastUpdateTime.
	Progressing  string
	LastProgress *metav1.Time
	// Sets are listed oldest first.
	Sets []setScenario
	// CreateError is the message with which the new set was refused. NameTaken has it refused since
	// someone else's set has its name.
	CreateError string
	NameTaken   bool
}

// setScenario is a ReplicaSet named web-IMAGE.
type setScenario struct {
	Image    string
	Replicas int32
	// Pods and Available are the status's counts, and equal Replicas if left out.
	Pods, Available *int32
	// Revision is the set's place in the list if left out.
	Revision int
	// ScaledFor and Max are its desired-replicas and max-replicas, and fit the Deployment if left out.
	ScaledFor, Max *int32
	// Terminating says that it has a pod which is deleted and has not ended.
	Terminating bool
	// Failure is the message of its ReplicaFailure condition.
	Failure string
}

func TestPlan(t *testing.T) {
	plantest.Planner[scenario, state, work]{Defaults: defaults, State: scenario.state, Plan: plan, Print: printWork}.Run(t)
}

func defaults() scenario {
	return scenario{Image: "v1", Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(1)), Selector: plantest.Selector(), RevisionHistoryLimit: new(int32(10)), ProgressDeadlineSeconds: new(int32(600)),
		Strategy: appsv1.DeploymentStrategy{
			Type:          appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("25%")), MaxUnavailable: new(intstr.FromString("25%"))},
		},
	}}
}

func (sc scenario) state() state {
	d := &appsv1.Deployment{ObjectMeta: plantest.Meta("web"), Spec: sc.Spec}
	d.Annotations = sc.Annotations
	d.DeletionTimestamp = sc.Deleted
	d.Spec.Template = plantest.Template(sc.Image)
	s := state{deployment: d, withLivePods: map[types.UID]bool{}}
	for i, described := range sc.Sets {
		set := described.build(d, i)
		s.sets = append(s.sets, set)
		s.withLivePods[set.UID] = described.Terminating
		d.Status.Replicas += set.Status.Replicas
		d.Status.ReadyReplicas += set.Status.ReadyReplicas
		d.Status.AvailableReplicas += set.Status.AvailableReplicas
		if described.Image == sc.Image {
			d.Status.UpdatedReplicas = set.Status.Replicas
		}
	}
	d.Status = ptr.Deref(sc.Status, d.Status)
	if sc.Progressing != "" {
		statuses := map[string]corev1.ConditionStatus{reasonTimedOut: corev1.ConditionFalse, reasonPaused: corev1.ConditionUnknown}
		d.Status.Conditions = append(d.Status.Conditions, appsv1.DeploymentCondition{
			Type: appsv1.DeploymentProgressing, Status: cmp.Or(statuses[sc.Progressing], corev1.ConditionTrue),
			Reason: sc.Progressing, LastUpdateTime: ptr.Deref(sc.LastProgress, plantest.LongAgo),
		})
	}
	if sc.CreateError != "" {
		s.createErr = errors.New(sc.CreateError)
	}
	if sc.NameTaken {
		s.nameHolder = &appsv1.ReplicaSet{ObjectMeta: plantest.Meta(newSet(d).Name)}
		s.createErr = apierrors.NewAlreadyExists(kube.ReplicaSets.GroupResource(), s.nameHolder.Name)
	}
	return s
}

func (sc setScenario) build(d *appsv1.Deployment, place int) *appsv1.ReplicaSet {
	surge, _ := limits(d)
	available := ptr.Deref(sc.Available, sc.Replicas)
	set := &appsv1.ReplicaSet{
		ObjectMeta: plantest.Meta("web-" + sc.Image),
		Spec:       appsv1.ReplicaSetSpec{Replicas: &sc.Replicas, Template: plantest.Template(sc.Image)},
		Status:     appsv1.ReplicaSetStatus{Replicas: ptr.Deref(sc.Pods, sc.Replicas), ReadyReplicas: available, AvailableReplicas: available},
	}
	set.CreationTimestamp.Time = set.CreationTimestamp.Add(time.Duration(place) * time.Minute)
	set.Spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = sc.Image
	set.Annotations = map[string]string{
		revisionAnnotation: strconv.Itoa(cmp.Or(sc.Revision, place+1)),
		desiredAnnotation:  fmt.Sprint(ptr.Deref(sc.ScaledFor, *d.Spec.Replicas)),
		maxAnnotation:      fmt.Sprint(ptr.Deref(sc.Max, *d.Spec.Replicas+surge)),
	}
	if sc.Failure != "" {
		set.Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: sc.Failure}}
	}
	return set
}

func printWork(out *plantest.Output, s state, w work) {
	// A new set is shown by its image as the others are, and not by its hash.
	rename := strings.NewReplacer(newSet(s.deployment).Name, "web-"+s.deployment.Spec.Template.Spec.Containers[0].Image).Replace
	for _, write := range w.update {
		stored := s.sets[slices.IndexFunc(s.sets, func(set *appsv1.ReplicaSet) bool { return set.UID == write.set.UID })]
		out.Line("update %s: replicas %d -> %d%s", write.set.Name, write.from, *write.set.Spec.Replicas, changes(stored, write.set))
	}
	if w.create != nil {
		out.Line("create %s: replicas %d%s", rename(w.create.set.Name), *w.create.set.Spec.Replicas, changes(&appsv1.ReplicaSet{}, w.create.set))
	}
	if w.createWarning != "" {
		out.Line("warn: %s", rename(w.createWarning))
	}
	if w.updated == nil {
		out.Line("status: unchanged")
	} else {
		printStatus(out, w.updated)
	}
	for _, set := range w.remove {
		out.Line("delete %s", set.Name)
	}
	out.Again(w.again)
}

// changes lists what a write changes in a set, beside its size.
func changes(stored, set *appsv1.ReplicaSet) (list string) {
	for _, key := range slices.Sorted(maps.Keys(set.Annotations)) {
		if set.Annotations[key] != stored.Annotations[key] {
			list += fmt.Sprintf(", %s=%s", strings.TrimPrefix(key, "deployment.kubernetes.io/"), set.Annotations[key])
		}
	}
	if set.Spec.MinReadySeconds != stored.Spec.MinReadySeconds {
		list += fmt.Sprintf(", minReadySeconds=%d", set.Spec.MinReadySeconds)
	}
	return list
}

func printStatus(out *plantest.Output, d *appsv1.Deployment) {
	status := d.Status
	counts := fmt.Sprintf("replicas=%d updated=%d available=%d unavailable=%d",
		status.Replicas, status.UpdatedReplicas, status.AvailableReplicas, status.UnavailableReplicas)
	if revision, ok := d.Annotations[revisionAnnotation]; ok {
		counts += " revision=" + revision
	}
	out.Line("status: %s", counts)
	if status.CollisionCount != nil {
		out.Line("  collisionCount=%d", *status.CollisionCount)
	}
	byType := func(a, b appsv1.DeploymentCondition) int { return cmp.Compare(a.Type, b.Type) }
	for _, c := range slices.SortedFunc(slices.Values(status.Conditions), byType) {
		out.Line("  %s=%s %s", c.Type, c.Status, c.Reason)
	}
}
