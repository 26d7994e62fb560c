package outcome

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// field is one place in all the objects of an identity. A nil field is absent.
type field struct {
	values []string
	// inside is by the step that leads there, such as .replicas or [type=Ready].
	inside map[string]*field
}

func (f *field) at(step string) *field {
	if f == nil {
		return nil
	}
	return f.inside[step]
}

func (f *field) sorted() []string {
	if f == nil {
		return nil
	}
	return slices.Sorted(slices.Values(f.values))
}

func (f *field) add(path []string, value string) {
	for _, step := range path {
		if f.inside == nil {
			f.inside = map[string]*field{}
		}
		if f.inside[step] == nil {
			f.inside[step] = &field{}
		}
		f = f.inside[step]
	}
	f.values = append(f.values, value)
}

// group is the objects of one identity.
type group struct {
	// kinds are the kind alone, and with its group.
	kinds  []string
	names  []string
	system bool
	field
}

// isSystem reports whether an object is one in which a cluster says where it is, and who signs for it.
func isSystem(o *unstructured.Unstructured) bool {
	return o.GetKind() == "Node" || strings.HasSuffix(o.GetKind(), "WebhookConfiguration") ||
		o.GetKind() == "ConfigMap" && (o.GetNamespace() == metav1.NamespaceSystem || o.GetName() == "kube-root-ca.crt")
}

func groupsOf(objects Outcome, stable Stable) map[string]*group {
	v, groups := newVocabulary(objects, stable), map[string]*group{}
	for _, o := range objects {
		id := v.identity(&o)
		if groups[id] == nil {
			groups[id] = &group{kinds: []string{o.GetKind(), kindOf(&o)}, system: isSystem(&o)}
		}
		g := groups[id]
		g.names = append(g.names, describe(&o, o.GetNamespace(), o.GetName()))
		kind := kindOf(&o)
		walker{vocabulary: v, object: &o, kind: kind, placed: slices.Contains(placedKinds, kind), into: &g.field}.walk(nil, o.Object)
	}
	return groups
}

var (
	// bookkeeping is the metadata that counts writes, or says who made them.
	bookkeeping = []string{".uid", ".generation", ".managedFields", ".name", ".generateName", ".namespace"}
	// rollouts are the annotations and labels that count a workload's rollouts.
	rollouts = []string{
		".deployment.kubernetes.io/revision", ".deployment.kubernetes.io/revision-history", ".deprecated.daemonset.template.generation", ".pod-template-generation",
	}
	// placedKinds tell where a pod has landed, which depends on the order in which things were made.
	placedKinds = []string{"Pod", "Endpoints", "EndpointSlice.discovery.k8s.io", "PersistentVolume", "PersistentVolumeClaim"}
	// allotted are the fields, by kind, of which it matters only that they are set.
	allotted = map[string][]string{
		"Pod": {".containerID"}, "Service": {".nodePort", ".healthCheckNodePort"}, "Node": {".podCIDR", ".podCIDRs"},
		"EndpointSlice.discovery.k8s.io": {".zone"},
	}
)

// walker enters an object's values in its group.
type walker struct {
	*vocabulary
	object *unstructured.Unstructured
	kind   string
	placed bool
	into   *field
}

func (w walker) walk(path []string, value any) {
	if len(path) == 2 && path[0] == ".metadata" && slices.Contains(bookkeeping, path[1]) || len(path) == 3 && slices.Contains(rollouts, path[2]) {
		return
	}
	if len(path) > 0 && (path[len(path)-1] == ".resourceVersion" || slices.Contains(allotted[w.kind], path[len(path)-1])) {
		w.into.add(path, "<set>")
		return
	}
	path = slices.Clip(path)
	switch value := value.(type) {
	case nil:
	case string:
		w.walkText(path, value)
	case map[string]any:
		if len(value) == 0 && len(path) > 1 { // it can mean much, as in a NetworkPolicy's `ingress: [{}]`
			w.into.add(path, "{}")
		}
		for key, inner := range value {
			w.walk(append(path, "."+w.rewrite(key)), inner)
		}
	case []any:
		for n, step := range w.steps(path, value) {
			w.walk(append(path, step), value[n])
		}
	default:
		w.into.add(path, w.spell(path[len(path)-1], value))
	}
}

// pemBlock matches a key or a certificate. Some of its lines are the same in most runs, and not in all.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN .*?-----END `)

// walkText enters a file line by line, so that one line which varies does not hide the others.
func (w walker) walkText(path []string, text string) {
	if w.kind == "Secret" && path[0] == ".data" {
		decoded, _ := base64.StdEncoding.DecodeString(text) // the apiserver has encoded it
		if utf8.Valid(decoded) {
			text = string(decoded)
		}
	}
	if w.nodes.Has(text) && (w.placed || path[0] == ".status") {
		w.into.add(path, "<a Node>")
		return
	}
	text = pemBlock.ReplaceAllStringFunc(text, func(block string) string { return strings.ReplaceAll(block, "\n", " ") })
	lines := strings.Split(w.rewrite(text), "\n")
	w.into.add(path, strconv.Quote(lines[0]))
	for n, line := range lines[1:] {
		w.into.add(append(path, fmt.Sprintf("[line %d]", n+2)), strconv.Quote(line))
	}
}

// steps names a list's items: by their type where they are conditions, not at all where the order means nothing,
// and otherwise by their place.
func (w walker) steps(path []string, list []any) (steps []string) {
	last := path[len(path)-1]
	unordered := last == ".finalizers" || last == ".ownerReferences" || w.placed && (last == ".endpoints" || strings.HasSuffix(last, "ddresses"))
	for n, item := range list {
		fields, _ := item.(map[string]any)
		switch kind, typed := fields["type"].(string); {
		case unordered:
			steps = append(steps, "[]")
		case typed && last == ".conditions":
			steps = append(steps, "[type="+kind+"]")
		default:
			steps = append(steps, "["+strconv.Itoa(n)+"]")
		}
	}
	return steps
}

func (w walker) spell(step string, value any) string {
	switch {
	case step == ".observedGeneration" && value == w.object.GetGeneration():
		return "<the current generation>"
	case step == ".observedGeneration":
		return "<another generation>"
	}
	return fmt.Sprint(value)
}
