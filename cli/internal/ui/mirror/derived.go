package mirror

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

// longestStart is how long a pod may be starting before it counts as unwell.
const longestStart = 5 * time.Minute

// derived is what one object's status needs of the others.
type derived struct {
	slices map[ID][]*discoveryv1.EndpointSlice
	// lost has the nodes that strand their pods, and stranded how many Ready ones of those each owner has.
	lost     map[string]bool
	stranded map[types.UID]int
}

func (w *World) derive() *derived {
	d := &w.derived
	w.deriving.Do(func() {
		*d = derived{map[ID][]*discoveryv1.EndpointSlice{}, map[string]bool{}, map[types.UID]int{}}
		for o := range w.Of(EndpointSlice, "") {
			if slice := Source[*discoveryv1.EndpointSlice](o); slice != nil {
				id := ID{Service, o.Namespace, o.Labels[discoveryv1.LabelServiceName]}
				d.slices[id] = append(d.slices[id], slice)
			}
		}
		for o := range w.Of(Node, "") {
			if o.lost {
				d.lost[o.Name] = true
			}
		}
		if len(d.lost) == 0 {
			return
		}
		for o := range w.Of(Pod, "") {
			if pod := Source[*corev1.Pod](o); o.Phase == "Ready" && d.lost[pod.Spec.NodeName] {
				for _, owner := range w.Above(o) {
					d.stranded[owner.UID]++
				}
			}
		}
	})
	return d
}

// OwnerID returns the ID of one of an object's owners.
func (w *World) OwnerID(o *Object, owner metav1.OwnerReference) ID {
	id := ID{KindID(owner.APIVersion, owner.Kind), o.Namespace, owner.Name}
	if kind := w.Kinds[id.Kind]; kind != nil && !kind.Namespaced {
		id.Namespace = ""
	}
	return id
}

// Above returns an object's first owner, that one's, and so on, as far as the user sees them. A static pod's node is none.
func (w *World) Above(o *Object) (owners []*Object) {
	for len(o.Owners) > 0 {
		o = w.Get(w.OwnerID(o, o.Owners[0]))
		if o == nil || o.Kind == Node || slices.Contains(owners, o) {
			break
		}
		owners = append(owners, o)
	}
	return owners
}

// Slices returns a Service's EndpointSlices.
func (w *World) Slices(service ID) []*discoveryv1.EndpointSlice { return w.derive().slices[service] }

// Status says how an object is, among the others: its own status may not know that a node is lost, or
// that something is missing.
func (w *World) Status(o *Object) Status {
	d := w.derive()
	switch source := o.source.(type) {
	case *corev1.Service:
		if !o.Deleted && source.Spec.Type != corev1.ServiceTypeExternalName && w.Sees(ID{Kind: EndpointSlice, Namespace: o.Namespace}) {
			return d.serviceStatus(source, d.slices[o.ID])
		}
	case *corev1.Pod:
		if d.lost[source.Spec.NodeName] && !podstate.Terminal(source) {
			return Status{o.status.State + ", on a lost node", Unwell}
		} else if o.Phase == "Starting" && w.Time.Sub(o.placed) > longestStart {
			return Status{"Starting for over 5m", Unwell}
		}
	}
	if n := d.stranded[o.UID]; n > 0 {
		return Status{fmt.Sprintf("%s, %d on a lost node", cmp.Or(o.status.State, "pods"), n), Unwell}
	}
	for _, id := range o.Uses {
		needed := o.Kind == ingress && id.Kind == Service || o.Kind == Claim && o.status.Health == Busy && id.Kind == storageClass
		if needed && w.Sees(id) && w.Get(id) == nil {
			return Status{"no " + id.String(), Unwell}
		}
	}
	return o.status
}

func (d *derived) serviceStatus(service *corev1.Service, all []*discoveryv1.EndpointSlice) Status {
	var ready, total int32
	served := map[string]bool{}
	for _, slice := range all {
		// With two families of addresses, each pod is in two slices.
		if len(service.Spec.IPFamilies) > 1 && string(slice.AddressType) != string(service.Spec.IPFamilies[0]) {
			continue
		}
		before := ready
		for _, endpoint := range slice.Endpoints {
			total++
			if ptr.Deref(endpoint.Conditions.Ready, true) && !d.lost[ptr.Deref(endpoint.NodeName, "")] {
				ready++
			}
		}
		for _, port := range slice.Ports {
			served[ptr.Deref(port.Name, "")] = served[ptr.Deref(port.Name, "")] || ready > before
		}
	}
	status := share(ready, total, "ready")
	switch at := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return !served[port.Name] }); {
	case total == 0:
		return Status{"no endpoints", Unwell}
	case ready == 0:
		return status
	case at >= 0:
		return Status{fmt.Sprintf("no endpoint for port %d", service.Spec.Ports[at].Port), Unwell}
	}
	return Status{status.State, Well}
}
