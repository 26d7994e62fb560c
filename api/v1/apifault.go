package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// APIFault makes the apiserver fail, delay or drop the requests that match it. It never applies to
// APIFaults, and spares miniplane's own parts unless Users names them.
//
// +kubebuilder:object:root=true
type APIFault struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is which requests are hit, and how.
	Spec APIFaultSpec `json:"spec"`
	// Status counts the hits.
	Status APIFaultStatus `json:"status,omitzero"`
}

// APIFaultSpec is which requests are hit, and how. An empty list matches everything.
type APIFaultSpec struct {
	// Verbs are as in RBAC: get, list, watch, create, update, patch, delete and deletecollection.
	Verbs []string `json:"verbs,omitempty"`
	// Resources are plurals, such as "pods", "pods/status" or "deployments.apps".
	Resources []string `json:"resources,omitempty"`
	// Namespaces limits the fault to requests within these.
	Namespaces []string `json:"namespaces,omitempty"`
	// Users limits the fault to requests by these users, or by members of these groups.
	Users []string `json:"users,omitempty"`

	// Status is the HTTP code to answer with, from 400 to 599.
	Status int32 `json:"status,omitempty"`
	// AfterWrite lets the request succeed first, and only then answers with Status.
	AfterWrite bool `json:"afterWrite,omitempty"`
	// Delay holds the request for this much wall time.
	Delay metav1.Duration `json:"delay,omitzero"`
	// DropWatch ends matching watches, those that are open already too.
	DropWatch bool `json:"dropWatch,omitempty"`

	// Times ends the fault after this many hits. Without it the fault lasts until it is deleted.
	Times *int64 `json:"times,omitempty"`
	// Probability is the share of matching requests that are hit, from 0 to 1, drawn from the
	// cluster's seed. Without it all are.
	Probability *float64 `json:"probability,omitempty"`
}

// APIFaultStatus counts the hits.
type APIFaultStatus struct {
	// Hits is the number of requests that the fault has hit.
	Hits int64 `json:"hits"`
}

// APIFaultList is a list of APIFaults.
//
// +kubebuilder:object:root=true
type APIFaultList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []APIFault `json:"items"`
}
