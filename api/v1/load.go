package v1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Load is a total demand that the selected Ready pods of its namespace share evenly, on top of
// their own usage.
//
// +kubebuilder:object:root=true
type Load struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the demand over time.
	Spec LoadSpec `json:"spec"`
}

// LoadSpec is a demand over time.
type LoadSpec struct {
	// Selector picks the pods that share the demand.
	Selector *metav1.LabelSelector `json:"selector"`
	// RepeatEvery starts the points again after this long. Without it the last point holds.
	RepeatEvery *metav1.Duration `json:"repeatEvery,omitempty"`
	// Points are in order of time, and joined by straight lines.
	Points []LoadPoint `json:"points"`
}

// LoadPoint is the demand at one moment.
type LoadPoint struct {
	// At counts from the Load's creation.
	At metav1.Duration `json:"at"`
	// CPU is the total CPU demand.
	CPU *resource.Quantity `json:"cpu,omitempty"`
	// Memory is the total memory demand.
	Memory *resource.Quantity `json:"memory,omitempty"`
	// Metrics are named totals. custom.metrics.k8s.io serves each pod's share of them, and
	// external.metrics.k8s.io the whole.
	Metrics map[string]resource.Quantity `json:"metrics,omitempty"`
}

// LoadList is a list of Loads.
//
// +kubebuilder:object:root=true
type LoadList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Load `json:"items"`
}
