package trace

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
)

// describe says what a write did: in a few words, and field by field. old is nil for a create, and
// o for a removal.
func describe(old, o resource.Object) (summary string, changes []controlapi.Change) {
	if o == nil {
		return "removed", nil
	}
	if old == nil {
		return created(o), nil
	}
	edits := diff(old, o)
	return updated(old, o, edits), changesOf(edits)
}

func updated(old, o resource.Object, edits []edit) string {
	if old.GetDeletionTimestamp() == nil && o.GetDeletionTimestamp() != nil {
		return marked(o)
	}
	if i := slices.IndexFunc(edits, func(e edit) bool { return e.path == "spec.nodeName" && e.from == "" }); i >= 0 {
		return "bound to " + edits[i].to
	}
	if slice, ok := o.(*discoveryv1.EndpointSlice); ok && endpoints(slice) != endpoints(old.(*discoveryv1.EndpointSlice)) {
		return endpoints(slice)
	}
	return changed(edits)
}

func created(o resource.Object) string {
	summary := "created"
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		summary += " for " + strings.ToLower(owner.Kind) + "/" + owner.Name
	}
	if _, isPod := o.(*corev1.Pod); isPod { // most creates are of pods, which have none of the fields below
		return summary
	}
	if slice, ok := o.(*discoveryv1.EndpointSlice); ok {
		return summary + ", " + endpoints(slice)
	}
	for _, f := range fieldsOf("spec", tree(o)["spec"]) {
		switch {
		case f.path == "spec.replicas":
			summary += ", replicas " + f.value
		case strings.HasPrefix(f.path, "spec.template.spec.containers[") && strings.HasSuffix(f.path, "].image"):
			summary += ", image " + f.value
		case f.path == "spec.clusterIP":
			summary += ", cluster IP " + f.value
		}
	}
	return summary
}

func endpoints(slice *discoveryv1.EndpointSlice) string {
	var ready []string
	for _, endpoint := range slice.Endpoints {
		if endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready {
			ready = append(ready, endpoint.Addresses...)
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%d of %d endpoints ready: %s", len(ready), len(slice.Endpoints), firstOf(ready, 6)), ": ")
}

func marked(o resource.Object) string {
	summary := "marked for deletion"
	if grace := o.GetDeletionGracePeriodSeconds(); grace != nil && *grace > 0 {
		summary += fmt.Sprintf(", %ds to stop", *grace)
	}
	if finalizers := o.GetFinalizers(); len(finalizers) > 0 {
		summary += ", held by " + strings.Join(finalizers, ", ")
	}
	return summary
}

// firstOf lists some phrases, and counts the rest.
func firstOf(phrases []string, shown int) string {
	if len(phrases) <= shown {
		return strings.Join(phrases, ", ")
	}
	return fmt.Sprintf("%s, … %d more", strings.Join(phrases[:shown], ", "), len(phrases)-shown)
}

// changed names the edits that tell most, and counts the rest. Bookkeeping is told of only where there is nothing else.
func changed(edits []edit) string {
	if len(edits) == 0 {
		return "stored again, with the same content"
	}
	if summary, ok := ofAllConditions(edits); ok {
		return summary
	}
	var byRank [ranks][]string
	for _, e := range edits {
		rank := rankOf(e)
		byRank[rank] = append(byRank[rank], phrase(e))
	}
	if telling := slices.Concat(byRank[:bookkeeping]...); len(telling) > 0 {
		return firstOf(telling, 4)
	}
	return firstOf(slices.Concat(byRank[bookkeeping:]...), 2)
}

// ofAllConditions says in one phrase that several conditions got the same value in one field, as with a node's heartbeat.
func ofAllConditions(edits []edit) (string, bool) {
	first := edits[0]
	for _, e := range edits {
		if !strings.HasPrefix(e.path, "status.conditions[") || e.form != fieldSet || lastKey(e.path) != lastKey(first.path) || e.to != first.to {
			return "", false
		}
	}
	return fmt.Sprintf("%s of %d conditions → %s", lastKey(first.path), len(edits), shorten(first.to, width)), len(edits) > 1 && first.to != ""
}

// How much an edit tells, from most to least.
const (
	intent = iota
	headline
	progress
	detail
	bookkeeping
	trivia
	ranks
)

func rankOf(e edit) int {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(e.path, part) })
	}
	inStatus := strings.HasPrefix(e.path, "status.")
	switch value := e.from + e.to; {
	case e.form == fieldSet && value == null, inStatus && (value == "{}" || e.form == listReordered), has(corev1.LastAppliedConfigAnnotation):
		return trivia
	case inStatus && has("conditions[") && e.form == fieldSet && !strings.HasSuffix(e.path, ".message"):
		return trivia
	case inStatus && has("conditions[") && e.form == fieldSet:
		return bookkeeping
	case !inStatus && !has("metadata.annotations.deployment.", "change-trigger-time", "targetRef"):
		return intent
	case has("status.phase", "conditions[Ready]", "readyReplicas", ".state.waiting.reason"), has("restartCount") && e.to != "0",
		has(".state.terminated.reason") && e.to == "OOMKilled":
		return headline
	case has("status.podIP", "status.replicas", "updatedReplicas", "conditions[Available]", "conditions[Progressing]") && !has("podIPs"):
		return progress
	case has("status.addresses["):
		return detail
	case has("metadata.annotations.", "ontainerStatuses[", "Time", "observedGeneration", "fullyLabeled", "vailableReplicas", "IP", "conditions[Containers", "conditions[Initialized", "conditions[PodReadyTo"):
		return bookkeeping
	}
	return detail
}
