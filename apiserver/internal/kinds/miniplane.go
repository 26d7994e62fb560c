package kinds

import (
	"cmp"
	"fmt"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// Loads declares the Load.
var Loads = resource.Declare(resource.Spec[*miniplanev1.Load]{
	Names:    namespaced(miniplanev1.SchemeGroupVersion, "Load", "loads"),
	Validate: validate.Load,
	Changed:  specChanged[*miniplanev1.Load],
	Columns: table(
		text("Selector", func(o *miniplanev1.Load) string { return metav1.FormatLabelSelector(o.Spec.Selector) }),
		number("Points", func(o *miniplanev1.Load) int { return len(o.Spec.Points) }),
		text("Repeats", func(o *miniplanev1.Load) string {
			if o.Spec.RepeatEvery == nil {
				return none
			}
			return o.Spec.RepeatEvery.Duration.String()
		}),
	),
})

// NodeGroups declares the NodeGroup.
var NodeGroups = resource.Declare(resource.Spec[*miniplanev1.NodeGroup]{
	Names:    cluster(miniplanev1.SchemeGroupVersion, "NodeGroup", "nodegroups", "ng"),
	Rules:    resource.Rules{ValidName: apivalidation.NameIsDNSLabel},
	Validate: validate.NodeGroup,
	Changed:  specChanged[*miniplanev1.NodeGroup],
	Status:   &resource.Status[*miniplanev1.NodeGroup]{},
	Scale: scalable(func(o *miniplanev1.NodeGroup) (*int32, int32, *metav1.LabelSelector) {
		return &o.Spec.Replicas, o.Status.Replicas, &metav1.LabelSelector{MatchLabels: map[string]string{miniplanev1.LabelNodeGroup: o.Name}}
	}),
	Columns: table(
		number("Desired", func(o *miniplanev1.NodeGroup) int32 { return o.Spec.Replicas }),
		number("Current", func(o *miniplanev1.NodeGroup) int32 { return o.Status.Replicas }),
		number("Ready", func(o *miniplanev1.NodeGroup) int32 { return o.Status.ReadyReplicas }),
		text("Autoscaling", func(o *miniplanev1.NodeGroup) string {
			if o.Spec.Autoscaling == nil {
				return none
			}
			return fmt.Sprintf("%d-%d", o.Spec.Autoscaling.Min, o.Spec.Autoscaling.Max)
		}),
		wide(text("Price", func(o *miniplanev1.NodeGroup) string { return cmp.Or(o.Spec.PricePerHour, none) })),
	),
})

// APIFaults declares the APIFault.
var APIFaults = resource.Declare(resource.Spec[*miniplanev1.APIFault]{
	Names:    cluster(miniplanev1.SchemeGroupVersion, "APIFault", "apifaults"),
	Validate: validate.APIFault,
	Changed:  specChanged[*miniplanev1.APIFault],
	Status:   &resource.Status[*miniplanev1.APIFault]{},
	Columns: table(
		text("Verbs", func(o *miniplanev1.APIFault) string { return cmp.Or(strings.Join(o.Spec.Verbs, ","), "*") }),
		text("Resources", func(o *miniplanev1.APIFault) string { return cmp.Or(strings.Join(o.Spec.Resources, ","), "*") }),
		number("Hits", func(o *miniplanev1.APIFault) int64 { return o.Status.Hits }),
		text("Times", func(o *miniplanev1.APIFault) string { return optional(o.Spec.Times, none) }),
	),
})

// PodProfiles declares the PodProfile.
var PodProfiles = resource.Declare(resource.Spec[*miniplanev1.PodProfile]{
	Names:    cluster(miniplanev1.SchemeGroupVersion, "PodProfile", "podprofiles"),
	Validate: validate.PodProfile,
	Changed:  specChanged[*miniplanev1.PodProfile],
	Columns: table(
		text("Images", func(o *miniplanev1.PodProfile) string { return cmp.Or(strings.Join(o.Spec.Match.Images, ","), "*") }),
		text("Namespaces", func(o *miniplanev1.PodProfile) string { return cmp.Or(strings.Join(o.Spec.Match.Namespaces, ","), "*") }),
		number("Ports", func(o *miniplanev1.PodProfile) int { return len(o.Spec.Serve) }),
		number("Creates", func(o *miniplanev1.PodProfile) int { return len(o.Spec.Creates) }),
		wide(text("Selector", func(o *miniplanev1.PodProfile) string { return metav1.FormatLabelSelector(o.Spec.Match.Selector) })),
	),
})
