package namespace

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// remains is what keeps a namespace from going.
type remains struct {
	resources    map[string]int
	finalizers   map[string]int
	failure      error
	undiscovered error
	// unwatched says that one of the objects is of a kind without a cache.
	unwatched bool
}

func (r *remains) add(resource schema.GroupResource, o metav1.Object) {
	if r.resources == nil {
		r.resources = map[string]int{}
		r.finalizers = map[string]int{}
	}
	r.resources[resource.Resource+"."+resource.Group]++
	for _, finalizer := range o.GetFinalizers() {
		r.finalizers[finalizer]++
	}
}

func (r *remains) empty() bool { return len(r.resources) == 0 }

// report puts the remains into the namespace's conditions.
func (r *remains) report(status *corev1.NamespaceStatus, now time.Time) {
	for _, c := range []struct {
		kind                    corev1.NamespaceConditionType
		fineReason, fine        string
		troubleReason, headline string
		trouble                 string
	}{
		{corev1.NamespaceDeletionDiscoveryFailure, "ResourcesDiscovered", "All resources successfully discovered",
			"DiscoveryFailed", "Discovery failed for some groups", text(r.undiscovered)},
		{corev1.NamespaceDeletionGVParsingFailure, "ParsedGroupVersions", "All legacy kube types successfully parsed", "", "", ""},
		{corev1.NamespaceDeletionContentFailure, "ContentDeleted", "All content successfully deleted, may be waiting on finalization",
			"ContentDeletionFailed", "Failed to delete all resource types", text(r.failure)},
		{corev1.NamespaceContentRemaining, "ContentRemoved", "All content successfully removed",
			"SomeResourcesRemain", "Some resources are remaining", describeCounts(r.resources, "%s has %d resource instances")},
		{corev1.NamespaceFinalizersRemaining, "ContentHasNoFinalizers", "All content-preserving finalizers finished",
			"SomeFinalizersRemain", "Some content in the namespace has finalizers remaining", describeCounts(r.finalizers, "%s in %d resource instances")},
	} {
		condition := corev1.NamespaceCondition{Type: c.kind, Status: corev1.ConditionFalse, Reason: c.fineReason, Message: c.fine, LastTransitionTime: metav1.NewTime(now)}
		if c.trouble != "" {
			condition.Status = corev1.ConditionTrue
			condition.Reason = c.troubleReason
			condition.Message = c.headline + ": " + c.trouble
		}
		i := slices.IndexFunc(status.Conditions, func(old corev1.NamespaceCondition) bool { return old.Type == c.kind })
		if i < 0 {
			status.Conditions = append(status.Conditions, condition)
			continue
		}
		if status.Conditions[i].Status == condition.Status {
			condition.LastTransitionTime = status.Conditions[i].LastTransitionTime
		}
		status.Conditions[i] = condition
	}
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return strings.ReplaceAll(err.Error(), "\n", ", ")
}

func describeCounts(counts map[string]int, format string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf(format, name, counts[name]))
	}
	return strings.Join(parts, ", ")
}
