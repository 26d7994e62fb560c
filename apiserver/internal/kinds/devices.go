package kinds

import (
	"strings"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

var deviceClasses = resource.Declare(resource.Spec[*resourcev1.DeviceClass]{
	Names:    cluster(resourcev1.SchemeGroupVersion, "DeviceClass", "deviceclasses"),
	Rules:    resource.Rules{ReturnDeleted: true},
	Trim:     func(o *resourcev1.DeviceClass) { o.Spec.ExtendedResourceName = nil },
	Validate: validate.DeviceClass,
	Changed:  specChanged[*resourcev1.DeviceClass],
	Columns:  table[*resourcev1.DeviceClass](),
})

// ResourceClaims declares the ResourceClaim.
var ResourceClaims = resource.Declare(resource.Spec[*resourcev1.ResourceClaim]{
	Names:          namespaced(resourcev1.SchemeGroupVersion, "ResourceClaim", "resourceclaims"),
	Rules:          resource.Rules{ReturnDeleted: true},
	Default:        defaults.ResourceClaim,
	Trim:           func(o *resourcev1.ResourceClaim) { defaults.TrimDeviceClaim(&o.Spec) },
	PrepareCreate:  func(o *resourcev1.ResourceClaim, _ time.Time) { noRequestsAsNull(&o.Spec) },
	Validate:       validate.ResourceClaim,
	ValidateUpdate: validate.ResourceClaimUpdate,
	Status: &resource.Status[*resourcev1.ResourceClaim]{
		Prepare: func(o, old *resourcev1.ResourceClaim, _ time.Time) {
			metav1.ResetObjectMetaForStatus(o, old)
			defaults.ResourceClaimStatus(&o.Status, &old.Status)
		},
		Validate: validate.ResourceClaimStatus,
	},
	Columns: table(text("State", func(o *resourcev1.ResourceClaim) string {
		var states []string
		if o.DeletionTimestamp != nil {
			states = append(states, "deleted")
		}
		switch {
		case o.Status.Allocation != nil && len(o.Status.ReservedFor) > 0:
			states = append(states, "allocated", "reserved")
		case o.Status.Allocation != nil:
			states = append(states, "allocated")
		case o.DeletionTimestamp == nil:
			states = append(states, "pending")
		}
		return strings.Join(states, ",")
	})),
})

var resourceClaimTemplates = resource.Declare(resource.Spec[*resourcev1.ResourceClaimTemplate]{
	Names:          namespaced(resourcev1.SchemeGroupVersion, "ResourceClaimTemplate", "resourceclaimtemplates"),
	Rules:          resource.Rules{ReturnDeleted: true},
	Default:        func(o *resourcev1.ResourceClaimTemplate) { defaults.DeviceClaim(&o.Spec.Spec) },
	Trim:           func(o *resourcev1.ResourceClaimTemplate) { defaults.TrimDeviceClaim(&o.Spec.Spec) },
	PrepareCreate:  func(o *resourcev1.ResourceClaimTemplate, _ time.Time) { noRequestsAsNull(&o.Spec.Spec) },
	Validate:       validate.ResourceClaimTemplate,
	ValidateUpdate: validate.ResourceClaimTemplateUpdate,
	Columns:        table[*resourcev1.ResourceClaimTemplate](),
})

// noRequestsAsNull answers a create with what a read would show.
func noRequestsAsNull(spec *resourcev1.ResourceClaimSpec) {
	if len(spec.Devices.Requests) == 0 {
		spec.Devices.Requests = nil
	}
}

func sliceNode(o *resourcev1.ResourceSlice) string { return optional(o.Spec.NodeName, "") }

func sliceDriver(o *resourcev1.ResourceSlice) string { return o.Spec.Driver }

var resourceSlices = resource.Declare(resource.Spec[*resourcev1.ResourceSlice]{
	Names:         cluster(resourcev1.SchemeGroupVersion, "ResourceSlice", "resourceslices"),
	Rules:         resource.Rules{ReturnDeleted: true},
	PrepareCreate: func(o *resourcev1.ResourceSlice, _ time.Time) { defaults.TrimResourceSlice(o) },
	PrepareUpdate: func(o, old *resourcev1.ResourceSlice, _ time.Time) {
		if specChanged(o, old) { // upstream counts even a change that it then drops
			o.Generation = old.Generation + 1
		}
		defaults.TrimResourceSlice(o)
	},
	Validate:       validate.ResourceSlice,
	ValidateUpdate: validate.ResourceSliceUpdate,
	Changed:        specChanged[*resourcev1.ResourceSlice],
	Fields:         map[string]func(*resourcev1.ResourceSlice) string{"spec.nodeName": sliceNode, "spec.driver": sliceDriver},
	Columns: table(text("Node", sliceNode), text("Driver", sliceDriver),
		text("Pool", func(o *resourcev1.ResourceSlice) string { return o.Spec.Pool.Name })),
})
