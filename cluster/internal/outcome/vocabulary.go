package outcome

import (
	"cmp"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

var (
	moment      = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)`)
	tokenVolume = regexp.MustCompile(`^kube-api-access-\w{5}$`)
	// handedOut matches whatever a cluster may have handed out: an address, a UID, or a word of a name. A short
	// word is too likely to mean something else.
	handedOut = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+|` + uid + `|[A-Za-z0-9]{5,}`)
)

// vocabulary rewrites the text of one outcome, so that what the cluster has handed out reads the same in every
// run. It knows only the objects that exist, so a reference to one that has gone stays as it is, and shows.
type vocabulary struct {
	stable    Stable
	handedOut map[string]string
	nodes     sets.Set[string]
}

func newVocabulary(objects Outcome, stable Stable) *vocabulary {
	v := &vocabulary{stable: stable, handedOut: map[string]string{}, nodes: sets.New[string]()}
	for _, o := range objects {
		for _, w := range word.FindAllString(o.GetName(), -1) {
			if !stable.words.Has(w) {
				v.handedOut[w] = "*"
			}
		}
	}
	for _, o := range objects {
		v.handedOut[string(o.GetUID())] = "<the UID of " + v.identity(&o) + ">"
		v.noteAddresses(&o)
	}
	return v
}

func (v *vocabulary) noteAddresses(o *unstructured.Unstructured) {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(o.Object, path...) // it is empty where there is none
		return value
	}
	switch kindOf(o) {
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
			if address, _ := fields["address"].(string); fields["type"] != "Hostname" {
				v.handedOut[address] = "<the address of a Node>"
			}
		}
	}
}

// identity names an object as every run does. Those whose names are generated alike share one.
func (v *vocabulary) identity(o *unstructured.Unstructured) string {
	return describe(o, v.stable.Label(o.GetNamespace()), v.stable.Label(o.GetName()))
}

func describe(o *unstructured.Unstructured, namespace, name string) string {
	return kindOf(o) + " " + strings.TrimPrefix(namespace+"/"+name, "/")
}

func (v *vocabulary) rewrite(text string) string {
	text = tokenVolume.ReplaceAllString(moment.ReplaceAllString(text, "<a time>"), "kube-api-access-*")
	return handedOut.ReplaceAllStringFunc(text, func(found string) string { return cmp.Or(v.handedOut[found], found) })
}
