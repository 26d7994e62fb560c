package dump

import (
	"path"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/apiserver"
)

// A kindTable is what is known of the built-in kinds.
type kindTable struct {
	stored map[schema.GroupKind]apiserver.Kind
	// byName has them by their name, and byWord by what their files and folders are called.
	byName, byWord map[string]apiserver.Kind
	autoscalerV1   apiserver.Kind
	served         sets.Set[schema.GroupVersionKind]
}

func newKindTable() kindTable {
	t := kindTable{stored: map[schema.GroupKind]apiserver.Kind{}, byName: map[string]apiserver.Kind{}, byWord: map[string]apiserver.Kind{}}
	t.served = sets.New[schema.GroupVersionKind]()
	for _, kind := range apiserver.Kinds() {
		t.served.Insert(kind.GVK())
		if _, taken := t.byName[kind.Kind]; taken {
			if kind.GroupVersion() == autoscalingv1.SchemeGroupVersion {
				t.autoscalerV1 = kind
			}
			continue
		}
		t.stored[kind.GVK().GroupKind()], t.byName[kind.Kind] = kind, kind
		for _, word := range append([]string{kind.Plural, strings.ToLower(kind.Kind)}, kind.ShortNames...) {
			t.byWord[word], t.byWord[word+"s"] = kind, kind
		}
	}
	return t
}

// builtIn returns the kind that a group and a name stand for today, if it is built in.
func (t kindTable) builtIn(apiVersion, name string) (apiserver.Kind, bool) {
	kind, ok := t.byName[name]
	group := schema.FromAPIVersionAndKind(apiVersion, name).Group
	return kind, ok && (apiVersion == "" || group == kind.Group || group == "extensions" || group == "events.k8s.io")
}

// ofFile returns the kind that a file holds by its folder's name or its own, as in pods/shop.json and pvs.json.
func (t kindTable) ofFile(file string) (apiserver.Kind, bool) {
	stem, _, _ := strings.Cut(path.Base(file), ".")
	for _, word := range []string{path.Base(path.Dir(file)), stem} {
		if kind, ok := t.byWord[strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(word))]; ok {
			return kind, true
		}
	}
	return apiserver.Kind{}, false
}

// needs reports whether a file may hold objects that an answer depends on.
func (t kindTable) needs(file, firstKind string) bool {
	kind, ok := t.byName[strings.TrimSuffix(firstKind, "List")]
	if byPath, named := t.ofFile(file); named && !strings.Contains(file, "-errors.") {
		kind, ok = byPath, true
	}
	return firstKind == "List" || ok && unwanted[kind.Kind] == ""
}

// Why a kind is passed over.
const (
	wouldCall  = "that would call a server"
	ofThePast  = "that no simulation needs"
	madeAnew   = "that the cluster makes anew"
	kindless   = "whose kind nothing tells"
	wouldBlock = "that might refuse the simulation's own writes"
)

var unwanted = map[string]string{
	"MutatingWebhookConfiguration": wouldCall, "ValidatingWebhookConfiguration": wouldCall, "APIService": wouldCall,
	"ValidatingAdmissionPolicy": wouldBlock, "ValidatingAdmissionPolicyBinding": wouldBlock, "APIFault": wouldBlock,
	"Event": ofThePast, "CertificateSigningRequest": ofThePast, "FlowSchema": ofThePast, "PriorityLevelConfiguration": ofThePast,
	"VolumeAttachment": ofThePast, "VerticalPodAutoscalerCheckpoint": ofThePast,
	"Lease": madeAnew, "IPAddress": madeAnew, "ServiceCIDR": madeAnew,
}

// neverStored are the kinds that a cluster lists without a UID.
var neverStored = []string{"ComponentStatus", "NodeMetrics"}

// otherShape reports whether an older version of a kind has fields that today's lacks.
func otherShape(kind apiserver.Kind, apiVersion string) bool {
	return apiVersion != "" && apiVersion != kind.GroupVersion().String() &&
		(slices.Contains([]string{"Ingress", "CustomResourceDefinition", "EndpointSlice"}, kind.Kind) || kind.Group == resourcev1.GroupName && !strings.HasSuffix(apiVersion, "/v1beta2"))
}
