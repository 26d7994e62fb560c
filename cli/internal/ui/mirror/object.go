package mirror

import (
	"cmp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A Kind is one that the cluster stores.
type Kind struct {
	controlapi.StoredKind
	// ID is its name with its group, such as Deployment.apps.
	ID string
}

// GVR returns the resource that serves it.
func (k *Kind) GVR() schema.GroupVersionResource {
	return schema.GroupVersionResource(k.GroupVersionResource)
}

// The IDs of the kinds that get more than a row.
var (
	Pod            = idOf(kube.Pods)
	Node           = idOf(kube.Nodes)
	Namespace      = idOf(kube.Namespaces)
	Service        = idOf(kube.Services)
	Secret         = idOf(kube.Secrets)
	EndpointSlice  = idOf(kube.EndpointSlices)
	NetworkPolicy  = idOf(kube.NetworkPolicies)
	Claim          = idOf(kube.PersistentVolumeClaims)
	ReplicaSet     = idOf(kube.ReplicaSets)
	Autoscaler     = idOf(kube.HorizontalPodAutoscalers)
	Load           = idOf(kube.Loads)
	NodeGroup      = idOf(kube.NodeGroups)
	APIFault       = idOf(kube.APIFaults)
	ingress        = "Ingress.networking.k8s.io"
	configMap      = idOf(kube.ConfigMaps)
	serviceAccount = idOf(kube.ServiceAccounts)
	storageClass   = idOf(kube.StorageClasses)
)

func idOf[T kube.Object](kind kube.Kind[T]) string { return kind.GVK().GroupKind().String() }

// ID names an object. Kind is a Kind's ID.
type ID struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Key returns the name within the kind.
func (id ID) Key() kube.Key { return kube.Key{Namespace: id.Namespace, Name: id.Name} }

// String is as in "Deployment shop/web".
func (id ID) String() string {
	kind, _, _ := strings.Cut(id.Kind, ".")
	return kind + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
}

// Compare sorts by kind, namespace and name, with node-2 before node-10.
func (id ID) Compare(other ID) int {
	if order := cmp.Or(strings.Compare(id.Kind, other.Kind), strings.Compare(id.Namespace, other.Namespace)); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(stem(id.Name), stem(other.Name)), cmp.Compare(len(id.Name), len(other.Name)), strings.Compare(id.Name, other.Name))
}

func stem(name string) string {
	end := len(name)
	for end > 0 && '0' <= name[end-1] && name[end-1] <= '9' {
		end--
	}
	return name[:end]
}

// Health is how much an object needs a look.
type Health int

// From least to most.
const (
	Well Health = iota
	// Busy is on its way, or set aside on purpose.
	Busy
	Unwell
)

// MarshalText implements encoding.TextMarshaler.
func (h Health) MarshalText() ([]byte, error) {
	return []byte([...]string{"well", "busy", "unwell"}[h]), nil
}

// Status says in a few words how an object is.
type Status struct {
	State  string `json:"state"`
	Health Health `json:"health"`
}

// An Object is what the page needs of one version of an object. It never changes.
type Object struct {
	ID
	UID              types.UID
	Created, Written time.Time
	Deleted          bool
	Labels           labels.Set
	Owners           []metav1.OwnerReference
	// Replicas is how many it wants, if its spec says.
	Replicas *int32
	// PodLabels are those of its pod template.
	PodLabels labels.Set
	// CPU and Memory are what a pod requests or a node offers, in cores and bytes.
	CPU, Memory float64
	// Phase is a pod's, in the words of package why.
	Phase string
	// Fault, NotReady and lost are a node's.
	Fault          miniplanev1.NodeFault
	NotReady, lost bool
	// Uses are the objects that it names, which need not exist.
	Uses []ID

	status Status
	// placed is when a pod got its node.
	placed time.Time
	// selects, unless nil, chooses the pods of its namespace that it is about.
	selects labels.Selector
	// claimPrefixes start the names of a StatefulSet's claims.
	claimPrefixes []string
	// source is the object itself, or the part of it that a connection or a chart depends on.
	source kube.Object
}

// Source returns what is kept of a pod, node, namespace, Service, EndpointSlice, NetworkPolicy or Load.
// It is nil for no object, and for a damaged one.
func Source[T kube.Object](o *Object) (source T) {
	if o != nil {
		source, _ = o.source.(T)
	}
	return source
}
