package outcome

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Stable is the names that every undisturbed run has. Any other is taken for a generated one.
type Stable sets.Set[string]

// StableOf returns the names that are in each of the sets.
func StableOf(runs []sets.Set[string]) Stable {
	common := runs[0]
	for _, names := range runs[1:] {
		common = common.Intersection(names)
	}
	return Stable(common)
}

// Label returns a name that is the same in every run: the name itself, or a * after the prefix that it was generated from.
func (s Stable) Label(name, prefix string) string {
	if _, stable := s[name]; stable || name == "" && prefix == "" {
		return name
	}
	if _, stable := s[prefix]; !stable {
		prefix = ""
	}
	return prefix + "*"
}

func (objects Outcome) names() sets.Set[string] {
	names := sets.New[string]()
	for _, o := range objects {
		names.Insert(o.GetNamespace(), o.GetName(), o.GetGenerateName())
	}
	return names
}

var (
	moment      = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)`)
	tokenVolume = regexp.MustCompile(`^kube-api-access-\w{5}$`)
	// handedOut matches UIDs and addresses.
	handedOut = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d+\.\d+\.\d+\.\d+`)
)

// vocabulary rewrites the text of one outcome, so that what the cluster has handed out reads the same in every
// run. It knows only the objects that exist, so a reference to one that has gone stays as it is, and shows.
type vocabulary struct {
	stable    Stable
	handedOut map[string]string
	names     *strings.Replacer
	nodes     sets.Set[string]
}

func newVocabulary(objects Outcome, stable Stable) *vocabulary {
	v := &vocabulary{stable: stable, handedOut: map[string]string{}, nodes: sets.New[string]()}
	generated := map[string]string{}
	for _, o := range objects {
		if label := stable.Label(o.GetName(), o.GetGenerateName()); label != o.GetName() {
			generated[o.GetName()] = max(label, generated[o.GetName()])
		}
		v.handedOut[string(o.GetUID())] = "<the UID of " + v.identity(&o) + ">"
		v.noteAddresses(&o)
	}
	var pairs []string
	for _, name := range slices.SortedFunc(maps.Keys(generated), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, name, generated[name])
	}
	v.names = strings.NewReplacer(pairs...)
	return v
}

func (v *vocabulary) noteAddresses(o *unstructured.Unstructured) {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(o.Object, path...) // it is empty where there is none
		return value
	}
	switch kindOf(o).String() {
	case "Pod":
		if host := text("status", "hostIP"); text("status", "podIP") != host {
			v.handedOut[text("status", "podIP")] = "<the address of " + v.identity(o) + ">"
		}
	case "Service":
		v.handedOut[text("spec", "clusterIP")] = "<the address of " + v.identity(o) + ">"
	case "Node":
		v.nodes.Insert(o.GetName())
		addresses, _, _ := unstructured.NestedSlice(o.Object, "status", "addresses")
		for _, entry := range addresses {
			fields, _ := entry.(map[string]any)
			address, _ := fields["address"].(string)
			v.handedOut[address] = "<the address of a Node>"
		}
	}
}

// identity names an object as every run does. Those whose names are generated alike share one.
func (v *vocabulary) identity(o *unstructured.Unstructured) string {
	return describe(o, v.stable.Label(o.GetNamespace(), ""), v.stable.Label(o.GetName(), o.GetGenerateName()))
}

func describe(o *unstructured.Unstructured, namespace, name string) string {
	return kindOf(o).String() + " " + strings.TrimPrefix(namespace+"/"+name, "/")
}

func (v *vocabulary) rewrite(text string) string {
	text = handedOut.ReplaceAllStringFunc(v.names.Replace(text), func(found string) string { return cmp.Or(v.handedOut[found], found) })
	return tokenVolume.ReplaceAllString(moment.ReplaceAllString(text, "<a time>"), "kube-api-access-*")
}
