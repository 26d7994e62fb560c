package crd

import (
	"context"
	"fmt"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// Without its webhook a conversion drops the fields that the other version lacks, or has with another
// type. A reader may be shown such an object. What is here sees to it that none is stored.

// write gives an object in the form to store.
func (c *converter) write(ctx context.Context, o object) (object, error) {
	if !c.skips || o.GetResourceVersion() == "" {
		return c.convertWhole(ctx, o, c.stored.Version)
	}
	old, err := c.asStored(o)
	if err != nil {
		return nil, err
	}
	version := o.GroupVersionKind().Version
	hidden := c.hidden(old, version)
	if len(hidden) == 0 && len(c.dropped(o, c.stored.Version)) == 0 {
		return c.convert(ctx, o, c.stored.Version)
	}
	shown, err := c.read(ctx, old.DeepCopy(), version)
	if err != nil {
		return nil, err
	}
	// Labels, owners and finalizers are the same in every version, and a deletion depends on them.
	if c.sameContents(o, shown) {
		old.Object["metadata"] = o.Object["metadata"]
		return old, nil
	}
	if len(hidden) > 0 {
		return nil, c.refusal(o, hidden, version)
	}
	return c.convertWhole(ctx, o, c.stored.Version)
}

// convertWhole is convert, but refuses to drop a field for want of the webhook.
func (c *converter) convertWhole(ctx context.Context, o object, version string) (object, error) {
	if lost := c.dropped(o, version); len(lost) > 0 {
		return nil, c.refusal(o, lost, version)
	}
	return c.convert(ctx, o, version)
}

// asStored returns the object that an update replaces, in the version that it lies in.
func (c *converter) asStored(o object) (object, error) {
	record := c.caller.Registry.Table(c.stored).Get(store.Name(kube.KeyOf(o)))
	if record == nil || registry.Version(record.Revision) != o.GetResourceVersion() {
		return nil, store.ErrConflict
	}
	old := &unstructured.Unstructured{}
	return old, old.UnmarshalJSON(record.Object)
}

// dropped returns the paths of the fields that an object would lose for want of the webhook.
func (c *converter) dropped(o object, version string) []string {
	if !c.skips || o.GroupVersionKind().Version == version {
		return nil
	}
	o = o.DeepCopy()
	paths := c.prune(o, version)
	if len(paths) == 0 && version == c.stored.Version {
		o.SetAPIVersion(c.stored.GVK().GroupVersion().String())
		return c.shapes[version]().refused(o)
	}
	return paths
}

// prune removes the fields that a version can't hold, and returns their paths.
func (c *converter) prune(o object, version string) []string {
	structure := c.shapes[version]().structure
	unknown := pruning.PruneWithOptions(o.Object, structure, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	mistyped, _ := dropMistyped(o.Object, structure, nil) // the whole is an object in every version
	return append(unknown, mistyped...)
}

// hidden returns the paths of a stored object's fields that a version does not show, unless their
// defaults would bring them all back.
func (c *converter) hidden(old object, version string) []string {
	whole := old.DeepCopy()
	own := whole.GroupVersionKind().Version
	if c.shapes[own] == nil {
		return c.dropped(whole, version)
	}
	pruning.Prune(whole.Object, c.shapes[own]().structure, true)
	rest := whole.DeepCopy()
	paths := c.prune(rest, version)
	if own == c.stored.Version && c.sameContents(whole, rest) {
		return nil
	}
	return paths
}

// sameContents compares two objects of one version with their defaults, and without their metadata.
func (c *converter) sameContents(a, b object) bool {
	a, b = a.DeepCopy(), b.DeepCopy()
	shape := c.shapes[a.GroupVersionKind().Version]()
	shape.fill(a)
	shape.fill(b)
	return resource.SemanticEqual(withoutMetadata(a), withoutMetadata(b))
}

func (c *converter) refusal(o object, paths []string, version string) error {
	const mostNamed = 20
	why := fmt.Sprintf("would be lost, since %s has no field for this value and the conversion webhook of %s is not called: %s",
		version, c.crd.Name, c.webhook.HowToForward())
	var errs field.ErrorList
	for _, path := range paths[:min(len(paths), mostNamed)] {
		errs = append(errs, field.Forbidden(field.NewPath(path), why))
		why = "would be lost too"
	}
	return apierrors.NewInvalid(c.stored.GVK().GroupKind(), o.GetName(), errs)
}
