package admission

import (
	"context"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const claimProtection = "kubernetes.io/pvc-protection"

// newestDefault returns the name of the newest class that is marked as the default, or nil.
func newestDefault[T resource.Object](s steps, res *resource.Resource, isDefault func(T) bool) *string {
	defaults := slices.DeleteFunc(registry.List[T](s.Registry, res, ""), func(class T) bool { return !isDefault(class) })
	if len(defaults) == 0 {
		return nil
	}
	return ptr.To(slices.MaxFunc(defaults, func(a, b T) int { return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time) }).GetName())
}

// completeClaim gives a claim the default class, and the finalizer that keeps it while it is in use.
func (s steps) completeClaim(_ context.Context, _ *registry.Admission, claim *corev1.PersistentVolumeClaim) error {
	if !volume.PersistentVolumeClaimHasClass(claim) {
		claim.Spec.StorageClassName = newestDefault(s, kinds.StorageClasses, kinds.IsDefaultClass)
	}
	addFinalizer(claim, claimProtection)
	return nil
}

func protectVolume(_ context.Context, _ *registry.Admission, pv *corev1.PersistentVolume) error {
	addFinalizer(pv, "kubernetes.io/pv-protection")
	return nil
}

func protectAttributesClass(_ context.Context, _ *registry.Admission, class *storagev1.VolumeAttributesClass) error {
	addFinalizer(class, "kubernetes.io/vac-protection")
	return nil
}

func addFinalizer(o resource.Object, name string) {
	if !slices.Contains(o.GetFinalizers(), name) {
		o.SetFinalizers(append(o.GetFinalizers(), name))
	}
}

// claimResize lets a claim grow only if its class says so.
func (s steps) claimResize(ctx context.Context, a *registry.Admission, claim *corev1.PersistentVolumeClaim) error {
	old, ok := a.Old.(*corev1.PersistentVolumeClaim)
	if !ok || claim.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	class, err := registry.Find[*storagev1.StorageClass](ctx, s.Registry, kinds.StorageClasses, kube.Key{Name: volume.GetPersistentVolumeClaimClass(old)})
	if err != nil || !ptr.Deref(class.AllowVolumeExpansion, false) {
		return forbidden(a, "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize")
	}
	return nil
}

func (s steps) defaultIngressClass(_ context.Context, _ *registry.Admission, ingress *networkingv1.Ingress) error {
	if _, annotated := ingress.Annotations["kubernetes.io/ingress.class"]; !annotated && ingress.Spec.IngressClassName == nil {
		ingress.Spec.IngressClassName = newestDefault(s, kinds.IngressClasses, func(class *networkingv1.IngressClass) bool {
			return class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
		})
	}
	return nil
}

// noteRequester records who asks for a certificate, whatever the request says.
func noteRequester(_ context.Context, a *registry.Admission, request *certificatesv1.CertificateSigningRequest) error {
	user, spec := a.Caller.User, &request.Spec
	spec.Username, spec.UID, spec.Groups, spec.Extra = user.Name, user.UID, user.Groups, map[string]certificatesv1.ExtraValue{}
	for key, values := range user.Extra {
		spec.Extra[key] = values
	}
	return nil
}
