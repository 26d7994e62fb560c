// Package salvage sees to it that deleting a damaged object destroys nothing that is whole. Deleting
// is the only cure for damage, so it does not say that the user is done with what the object holds.
package salvage

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Step returns what the registry does before it deletes a damaged object.
func Step(r *registry.Registry, catalog *rest.Catalog) func(context.Context, registry.Op) error {
	return func(ctx context.Context, op registry.Op) error {
		switch op.Resource {
		case kinds.Pods:
			return nil // a namesake could not use its ephemeral claims
		case kinds.PersistentVolumeClaims:
			return reserveVolumes(ctx, r, op.Key)
		}
		return orphanDependents(ctx, r, catalog.Resources(), op)
	}
}

// reserveVolumes keeps a claim's volume from being reclaimed, for the next claim of its name.
func reserveVolumes(ctx context.Context, r *registry.Registry, claim kube.Key) error {
	return rewriteEach(ctx, r, kinds.PersistentVolumes, "", func(volume *corev1.PersistentVolume) bool {
		ref := volume.Spec.ClaimRef
		return ref != nil && ref.Namespace == claim.Namespace && ref.Name == claim.Name && volume.Status.Phase == corev1.VolumeBound
	}, func(volume *corev1.PersistentVolume) {
		volume.Spec.ClaimRef.UID, volume.Spec.ClaimRef.ResourceVersion = "", ""
	})
}

// orphanDependents goes by the owner's kind and name, since its UID is lost.
func orphanDependents(ctx context.Context, r *registry.Registry, all []*resource.Resource, owner registry.Op) (err error) {
	names := func(ref metav1.OwnerReference) bool {
		return ref.Name == owner.Key.Name && schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() == owner.Resource.GVK().GroupKind()
	}
	for _, res := range all {
		err = errors.Join(err, rewriteEach(ctx, r, res.Stored(), owner.Key.Namespace, func(o resource.Object) bool {
			return slices.ContainsFunc(o.GetOwnerReferences(), names)
		}, func(o resource.Object) {
			o.SetOwnerReferences(slices.DeleteFunc(o.GetOwnerReferences(), names))
		}))
	}
	return err
}

func rewriteEach[T resource.Object](ctx context.Context, r *registry.Registry, res *resource.Resource, namespace string, such func(T) bool, change func(T)) error {
	for _, o := range registry.List[T](r, res, namespace) {
		if !such(o) {
			continue
		}
		_, err := registry.Rewrite(ctx, r, registry.Own(res, kube.KeyOf(o)), func(current T) error {
			if such(current) {
				change(current)
			}
			return nil
		})
		if kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
