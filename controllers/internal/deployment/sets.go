package deployment

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/controllers/internal/revision"
	"github.com/miniplane/miniplane/internal/model/podtemplate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// The annotations that a Deployment keeps on its sets.
const (
	revisionAnnotation = "deployment.kubernetes.io/revision"
	historyAnnotation  = "deployment.kubernetes.io/revision-history"
	desiredAnnotation  = "deployment.kubernetes.io/desired-replicas"
	maxAnnotation      = "deployment.kubernetes.io/max-replicas"

	maxHistoryLength = 2000
)

// set is a shallow copy of a ReplicaSet. Its annotations, size and minReadySeconds may be changed.
type set struct {
	*appsv1.ReplicaSet
	stored *appsv1.ReplicaSet // nil if it is yet to be created
}

func copyOf(stored *appsv1.ReplicaSet) *set {
	copied := *stored
	copied.Annotations = labels.Merge(stored.Annotations, nil)
	return &set{ReplicaSet: &copied, stored: stored}
}

// newSet returns the empty set of a Deployment's template.
func newSet(d *appsv1.Deployment) *set {
	hash := revision.Hash(&d.Spec.Template, d.Status.CollisionCount)
	hashLabel := labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash}
	template, selector := d.Spec.Template, *d.Spec.Selector
	template.Labels = labels.Merge(template.Labels, hashLabel)
	selector.MatchLabels = labels.Merge(selector.MatchLabels, hashLabel)
	return &set{ReplicaSet: &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: d.Namespace, Name: revision.Name(d.Name, hash), Labels: template.Labels, Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{kube.Deployments.ControllerRef(d)},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32), Selector: &selector, Template: template},
	}}
}

func (s *set) size() int32 { return *s.Spec.Replicas }

// available leaves out pods that the set has been told to delete, though its status still has them.
func (s *set) available() int32 { return min(s.Status.AvailableReplicas, s.size()) }

func (s *set) changed() bool {
	return s.size() != *s.stored.Spec.Replicas || s.Spec.MinReadySeconds != s.stored.Spec.MinReadySeconds ||
		!maps.Equal(s.Annotations, s.stored.Annotations)
}

// number reads one of the numeric annotations.
func (s *set) number(annotation string) (int64, bool) {
	n, err := strconv.ParseInt(s.Annotations[annotation], 10, 64)
	return n, err == nil
}

func (s *set) revision() int64 {
	n, _ := s.number(revisionAnnotation)
	return n
}

// isPassedOn reports whether an annotation goes from a Deployment to its set, and back in a rollback.
func isPassedOn(key string) bool {
	return !slices.Contains([]string{
		corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo, revisionAnnotation, historyAnnotation, desiredAnnotation, maxAnnotation,
	}, key)
}

// makeCurrent makes this the Deployment's current set, with a revision of at least the given one.
func (s *set) makeCurrent(d *appsv1.Deployment, revision int64) {
	s.Spec.MinReadySeconds = d.Spec.MinReadySeconds
	for key, value := range d.Annotations {
		if isPassedOn(key) {
			s.Annotations[key] = value
		}
	}
	if s.revision() >= revision {
		return
	}
	if former := s.Annotations[revisionAnnotation]; former != "" {
		history := strings.TrimPrefix(s.Annotations[historyAnnotation]+","+former, ",")
		for len(history) > maxHistoryLength {
			_, history, _ = strings.Cut(history, ",")
		}
		s.Annotations[historyAnnotation] = history
	}
	s.Annotations[revisionAnnotation] = strconv.FormatInt(revision, 10)
}

// sameTemplate reports whether a set has the Deployment's template, its hash label aside.
func sameTemplate(rs *appsv1.ReplicaSet, d *appsv1.Deployment) bool {
	return podtemplate.EqualButForHash(rs.Spec.Template, d.Spec.Template)
}

// alteredTemplate says so if admission has given a set another template than its Deployment's.
func alteredTemplate(wanted, created *appsv1.ReplicaSet) string {
	if podtemplate.EqualButForHash(wanted.Spec.Template, created.Spec.Template) {
		return ""
	}
	return "its pod template"
}

// scaledToZero reports whether a set neither wants nor counts a pod. One that has yet to act on its
// latest spec may be creating pods at this moment.
func scaledToZero(rs *appsv1.ReplicaSet) bool {
	return *rs.Spec.Replicas == 0 && rs.Status.Replicas == 0 && rs.Status.ObservedGeneration >= rs.Generation
}

func sum(sets []*set, count func(*set) int32) (total int32) {
	for _, s := range sets {
		total += count(s)
	}
	return total
}

func nonEmpty(sets []*set) []*set {
	return slices.DeleteFunc(slices.Clone(sets), func(s *set) bool { return s.size() == 0 })
}
