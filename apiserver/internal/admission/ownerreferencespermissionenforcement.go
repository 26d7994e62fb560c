package admission

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// ownerReferencesPermissionEnforcement keeps a user from having the garbage collector do what they may
// not do themselves: delete an object, or hold up the deletion of its owner.
func ownerReferencesPermissionEnforcement(c Cluster) plugin {
	return plugin{validate: c.checkOwners}
}

func (c Cluster) checkOwners(_ context.Context, a *registry.Admission) error {
	if a.Object == nil || a.Resource == kinds.Pods && a.Subresource == "status" {
		return nil
	}
	var had []metav1.OwnerReference
	if a.Old != nil {
		had = a.Old.GetOwnerReferences()
	}
	if equality.Semantic.DeepEqual(a.Object.GetOwnerReferences(), had) {
		return nil
	}
	if a.Old != nil && !c.may(a, "delete", a.Resource, a.Subresource, a.Key.Name) {
		return forbidden(a, "cannot set an ownerRef on a resource you can't delete: , <nil>")
	}
	for _, owner := range a.Object.GetOwnerReferences() {
		blocks := func(ref metav1.OwnerReference) bool {
			return ref.UID == owner.UID && ptr.Deref(ref.BlockOwnerDeletion, false)
		}
		if blocks(owner) && !slices.ContainsFunc(had, blocks) {
			if err := c.checkBlocking(a, owner); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c Cluster) checkBlocking(a *registry.Admission, owner metav1.OwnerReference) error {
	// Someone who may hold up anything may also name a kind that is not served yet.
	if c.Roles.Allows(&request.Info{User: a.Caller.User, Verb: "update", Group: "*", Resource: "*", Subresource: "finalizers", Name: "*"}) {
		return nil
	}
	kind, served := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), c.Catalog.Resources()
	i := slices.IndexFunc(served, func(res *resource.Resource) bool { return res.GVK() == kind })
	if i < 0 {
		return forbidden(a, "cannot set blockOwnerDeletion in this case because cannot find RESTMapping for APIVersion %s Kind %s: %v",
			owner.APIVersion, owner.Kind, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}})
	}
	if !c.may(a, "update", served[i], "finalizers", owner.Name) {
		return forbidden(a, "cannot set blockOwnerDeletion if an ownerReference refers to a resource you can't set finalizers on: , <nil>")
	}
	return nil
}

// may reports whether the caller has a verb on an object, in the write's namespace if its kind has one.
func (c Cluster) may(a *registry.Admission, verb string, res *resource.Resource, subresource, name string) bool {
	info := &request.Info{User: a.Caller.User, Verb: verb, Group: res.Group, Version: res.Version, Resource: res.Plural, Subresource: subresource, Name: name}
	if res.Namespaced {
		info.Namespace = a.Key.Namespace
	}
	return c.Roles.Allows(info)
}
