package garbagecollector

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

type ownerState int

const (
	ownerPresent ownerState = iota // it is there, or nothing can be known of it
	ownerDeletingDependents
	ownerGone
)

func stateOf(owner metav1.Object) ownerState {
	if deletingDependents(owner) {
		return ownerDeletingDependents
	}
	return ownerPresent
}

func (c *collector) ownerState(ctx context.Context, o inventory.Object, ref metav1.OwnerReference) (ownerState, error) {
	if owner, ok := c.cachedOwner(o, ref); ok {
		return stateOf(owner), nil
	}
	if behaviour.OwnerIsAbsent(o, ref.UID) {
		return ownerPresent, nil
	}
	c.unresolved.Store(keyOf(o), struct{}{}) // first, so that no refresh slips by
	kind, ok := c.inventory.Kind(ref.APIVersion, ref.Kind)
	if !ok {
		if c.inventory.Removed(ref.APIVersion, ref.Kind) {
			return ownerGone, nil
		}
		return ownerPresent, nil
	}
	key := kube.Key{Name: ref.Name}
	if kind.Namespaced {
		key.Namespace = o.GetNamespace()
		if key.Namespace == "" {
			c.warnOfNamespace(o, ref)
			return ownerPresent, nil
		}
	}
	absence := key.Namespace + "/" + string(ref.UID)
	if _, known := c.absent.Get(absence); known {
		return ownerGone, nil
	}

	owner, err := kube.For(c.Client, kind.Kind).Get(ctx, key)
	switch status, _ := errors.AsType[*apierrors.StatusError](err); {
	case err == nil && owner.UID == ref.UID:
		return stateOf(owner), nil
	case kube.IgnoreNotFound(err) != nil:
		return ownerPresent, err
	case status != nil && (status.ErrStatus.Details == nil || status.ErrStatus.Details.Name == ""):
		return ownerPresent, nil // it is the kind that was not found, and the next discovery tells why
	}
	c.absent.Add(absence, nil)
	if c.livesElsewhere(kind, ref, key.Namespace) {
		c.warnOfNamespace(o, ref)
	}
	return ownerGone, nil
}

// livesElsewhere reports whether an owner that its dependent's namespace lacks is in another.
func (c *collector) livesElsewhere(kind *inventory.Kind, ref metav1.OwnerReference, dependentNamespace string) bool {
	return kind.Cache != nil && kind.Namespaced && slices.ContainsFunc(c.namespaces.List(), func(namespace *corev1.Namespace) bool {
		owner, ok := kind.Cache.Lookup(kube.Key{Namespace: namespace.Name, Name: ref.Name})
		return ok && owner.GetUID() == ref.UID && namespace.Name != dependentNamespace
	})
}

func (c *collector) warnOfNamespace(o inventory.Object, ref metav1.OwnerReference) {
	about := corev1.ObjectReference{
		APIVersion: o.Kind.GroupVersion().String(), Kind: o.Kind.Name, Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID(),
	}
	c.Warning(about, "OwnerRefInvalidNamespace", fmt.Sprintf("ownerRef [%s/%s, namespace: %s, name: %s, uid: %s] does not exist in namespace %q",
		ref.APIVersion, ref.Kind, o.GetNamespace(), ref.Name, ref.UID, o.GetNamespace()))
}
