package deployment

import (
	"fmt"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// state is what plan goes by.
type state struct {
	deployment *appsv1.Deployment
	sets       []*appsv1.ReplicaSet
	// withLivePods holds the sets that are scaled to zero and still have a pod that has not ended.
	// Only Recreate waits for those.
	withLivePods map[types.UID]bool

	// createErr is why the new set of an earlier plan for this state could not be created, and
	// nameHolder is the set that has its name, if any.
	createErr  error
	nameHolder *appsv1.ReplicaSet
}

// work is what a Deployment needs done, in the order of the fields.
type work struct {
	update []setWrite
	create *setWrite
	// createWarning is the message of a Warning about the state's createErr, if that deserves one.
	createWarning string
	// updated is the Deployment with its new status and revision; nil if neither has changed.
	updated *appsv1.Deployment
	remove  []*appsv1.ReplicaSet
	// again is the time left until the progress deadline; zero if none is running.
	again time.Duration
}

// setWrite is a ReplicaSet as it should be, and the number of replicas that it had.
type setWrite struct {
	set  *appsv1.ReplicaSet
	from int32
}

// plan takes a Deployment one step towards its spec. The status counts on the new set being
// created: if that fails, plan again with the error. It does no I/O, and leaves its input as it is.
func plan(s state, now time.Time) work {
	var w work
	d := s.deployment
	r := newRollout(d, s.sets, now)
	if d.DeletionTimestamp == nil {
		r.step(s.withLivePods)
	}
	for _, set := range r.all() {
		if set.stored != nil && set.changed() {
			w.update = append(w.update, setWrite{set: set.ReplicaSet, from: *set.stored.Spec.Replicas})
		}
	}
	switch {
	case r.current == nil || r.current.stored != nil:
	case s.createErr != nil:
		w.createWarning = r.dropNewSet(s.createErr, s.nameHolder)
	default:
		w.create = &setWrite{set: r.current.ReplicaSet}
		r.setProgressing(corev1.ConditionTrue, reasonCreated, fmt.Sprintf("Created new replica set %q", r.current.Name))
	}

	updated, again := r.withStatus()
	if !equality.Semantic.DeepEqual(updated.Status, d.Status) || !maps.Equal(updated.Annotations, d.Annotations) {
		w.updated = updated
	}
	w.remove = r.pastHistoryLimit()
	w.again = again
	return w
}

// dropNewSet goes on without the set that could not be created, and returns what to warn of, if anything.
func (r *rollout) dropNewSet(err error, nameHolder *appsv1.ReplicaSet) (warning string) {
	name := r.current.Name
	r.current = nil
	switch {
	case apierrors.IsAlreadyExists(err):
		if nameHolder != nil && (!metav1.IsControlledBy(nameHolder, r.Deployment) || !sameTemplate(nameHolder, r.Deployment)) {
			r.status.CollisionCount = new(ptr.Deref(r.status.CollisionCount, 0) + 1)
		}
	case !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		warning = fmt.Sprintf("Failed to create new replica set %q: %v", name, err)
		r.setProgressing(corev1.ConditionFalse, reasonCreateError, warning)
	}
	return warning
}
