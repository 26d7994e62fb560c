package admission

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// deviceAdminAccess lets claims have devices that others are using only in a namespace that is labelled for it.
func deviceAdminAccess(c Cluster) plugin {
	return plugin{validate: func(ctx context.Context, a *registry.Admission) error {
		at := newAdminAccess(a)
		if at == nil {
			return nil
		}
		namespace, err := registry.Get[*corev1.Namespace](ctx, c.Registry, kinds.Namespaces, kube.Key{Name: a.Key.Namespace})
		if err != nil || namespace.Labels[resourcev1.DRAAdminNamespaceLabelKey] == "true" {
			return err
		}
		return apierrors.NewInvalid(a.Resource.GVK().GroupKind(), a.Key.Name, field.ErrorList{
			field.Forbidden(at, "admin access to devices requires the `"+resourcev1.DRAAdminNamespaceLabelKey+": true` label on the containing namespace"),
		})
	}}
}

// newAdminAccess returns the first place at which a write brings in admin access, or nil. Specs and
// allocations never change, so only new ones can.
func newAdminAccess(a *registry.Admission) *field.Path {
	var requests []resourcev1.DeviceRequest
	switch o := a.Object.(type) {
	case *resourcev1.ResourceClaimTemplate:
		requests = o.Spec.Spec.Devices.Requests
	case *resourcev1.ResourceClaim:
		requests = o.Spec.Devices.Requests
		if old, ok := a.Old.(*resourcev1.ResourceClaim); ok && old.Status.Allocation == nil && o.Status.Allocation != nil {
			if i := slices.IndexFunc(o.Status.Allocation.Devices.Results, func(r resourcev1.DeviceRequestAllocationResult) bool {
				return ptr.Deref(r.AdminAccess, false)
			}); i >= 0 {
				return field.NewPath("status", "allocation", "devices", "results").Index(i).Child("adminAccess")
			}
		}
	}
	i := slices.IndexFunc(requests, func(r resourcev1.DeviceRequest) bool {
		return r.Exactly != nil && ptr.Deref(r.Exactly.AdminAccess, false)
	})
	if i < 0 || a.Operation != admissionv1.Create {
		return nil
	}
	return field.NewPath("spec", "devices", "requests").Index(i).Child("adminAccess")
}
