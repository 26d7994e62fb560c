package trace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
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
	changes = diff(old, o)
	if old.GetDeletionTimestamp() == nil && o.GetDeletionTimestamp() != nil {
		return marked(o), changes
	}
	if i := slices.IndexFunc(changes, func(c controlapi.Change) bool { return c.Path == "spec.nodeName" && c.From == "" }); i >= 0 {
		return "bound to " + changes[i].To, changes
	}
	if slice, ok := o.(*discoveryv1.EndpointSlice); ok && !equality.Semantic.DeepEqual(slice.Endpoints, old.(*discoveryv1.EndpointSlice).Endpoints) {
		return endpoints(slice), changes
	}
	return changed(changes), changes
}

func created(o resource.Object) string {
	summary, flat := "created", fields{}
	if _, isPod := o.(*corev1.Pod); !isPod { // most creates are of pods, which have none of the fields below
		flat.add("", tree(o))
	}
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		summary += " for " + strings.ToLower(owner.Kind) + "/" + owner.Name
	}
	if replicas, ok := flat["spec.replicas"]; ok {
		summary += ", replicas " + replicas
	}
	for _, path := range slices.Sorted(maps.Keys(flat)) {
		if strings.HasPrefix(path, "spec.template.spec.containers[") && strings.HasSuffix(path, "].image") {
			summary += ", image " + flat[path]
		}
	}
	if slice, ok := o.(*discoveryv1.EndpointSlice); ok {
		summary += ", " + endpoints(slice)
	}
	if ip := flat["spec.clusterIP"]; ip != "" {
		summary += ", cluster IP " + ip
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
	return strings.TrimSuffix(fmt.Sprintf("%d of %d endpoints ready: %s", len(ready), len(slice.Endpoints), shorten(strings.Join(ready, ", "), 80)), ": ")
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

// changed names the changes that tell most, and counts the rest.
func changed(changes []controlapi.Change) string {
	const shown = 4
	changes = slices.Clone(changes)
	slices.SortStableFunc(changes, func(a, b controlapi.Change) int { return cmp.Compare(displayOrder(a), displayOrder(b)) })
	var phrases []string
	for i, c := range changes {
		if i == shown || i > 0 && displayOrder(c) >= bookkeeping {
			break
		}
		phrases = append(phrases, phrase(c))
	}
	if more := len(changes) - len(phrases); more > 0 && displayOrder(changes[len(phrases)]) < bookkeeping {
		phrases = append(phrases, "…")
	}
	return cmp.Or(strings.Join(phrases, ", "), "no visible change")
}

// How much a change tells, from most to least.
const (
	intent = iota
	headline
	progress
	detail
	bookkeeping
)

func displayOrder(c controlapi.Change) int {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(c.Path, part) })
	}
	switch {
	case !strings.HasPrefix(c.Path, "status.") && !has("metadata.annotations.deployment.", "change-trigger-time", "targetRef"):
		return intent
	case has("status.phase", "conditions[Ready]", "readyReplicas", ".state.waiting.reason"), has("restartCount") && c.To != "0",
		has(".state.terminated.reason") && c.To == "OOMKilled":
		return headline
	case has("status.podIP", "status.replicas", "updatedReplicas", "conditions[Available]", "conditions[Progressing]") && !has("podIPs"):
		return progress
	case has("metadata.annotations.", "ontainerStatuses[", "Time", "observedGeneration", "fullyLabeled", "vailableReplicas", "IP", "conditions[Containers", "conditions[Initialized", "conditions[PodReadyTo"):
		return bookkeeping
	}
	return detail
}

func phrase(c controlapi.Change) string {
	const width = 60
	from, to := shorten(c.From, width), shorten(c.To, width)
	if _, condition, ok := strings.Cut(c.Path, "status.conditions["); ok {
		return strings.TrimSuffix(condition, "]") + "=" + cmp.Or(to, "unset")
	}
	name := c.Path
	for _, prefix := range []string{"status.", "metadata.", "spec.template.spec.", "spec.template.metadata."} {
		name = strings.TrimPrefix(name, prefix)
	}
	if strings.HasSuffix(strings.ToLower(name), "replicas") {
		from, to = cmp.Or(from, "0"), cmp.Or(to, "0")
	}
	switch {
	case to == "":
		return name + " removed"
	case to == hidden:
		return name + " set"
	case from == "":
		return name + " " + to
	}
	return name + " " + from + " → " + to
}
