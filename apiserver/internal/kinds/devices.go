package kinds

import (
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

var deviceClasses = resource.Declare(resource.Spec[*resourcev1.DeviceClass]{
	Names:   cluster(resourcev1.SchemeGroupVersion, "DeviceClass", "deviceclasses"),
	Rules:   resource.Rules{ReturnDeleted: true},
	Changed: specChanged[*resourcev1.DeviceClass],
	Columns: table[*resourcev1.DeviceClass](),
})

// ResourceClaims declares the ResourceClaim.
var ResourceClaims = resource.Declare(resource.Spec[*resourcev1.ResourceClaim]{
	Names:   namespaced(resourcev1.SchemeGroupVersion, "ResourceClaim", "resourceclaims"),
	Rules:   resource.Rules{ReturnDeleted: true},
	Default: func(o *resourcev1.ResourceClaim) { defaults.DeviceClaim(&o.Spec) },
	Status:  &resource.Status[*resourcev1.ResourceClaim]{},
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
	Names:   namespaced(resourcev1.SchemeGroupVersion, "ResourceClaimTemplate", "resourceclaimtemplates"),
	Rules:   resource.Rules{ReturnDeleted: true},
	Default: func(o *resourcev1.ResourceClaimTemplate) { defaults.DeviceClaim(&o.Spec.Spec) },
	Columns: table[*resourcev1.ResourceClaimTemplate](),
})

func sliceNode(o *resourcev1.ResourceSlice) string { return optional(o.Spec.NodeName, "") }

func sliceDriver(o *resourcev1.ResourceSlice) string { return o.Spec.Driver }

var resourceSlices = resource.Declare(resource.Spec[*resourcev1.ResourceSlice]{
	Names:   cluster(resourcev1.SchemeGroupVersion, "ResourceSlice", "resourceslices"),
	Rules:   resource.Rules{ReturnDeleted: true},
	Changed: specChanged[*resourcev1.ResourceSlice],
	Fields:  map[string]func(*resourcev1.ResourceSlice) string{"spec.nodeName": sliceNode, "spec.driver": sliceDriver},
	Columns: table(text("Node", sliceNode), text("Driver", sliceDriver),
		text("Pool", func(o *resourcev1.ResourceSlice) string { return o.Spec.Pool.Name })),
})
