package resource

import "context"

// Convert returns a copy of an object in the form of another resource that serves the same objects.
func Convert(ctx context.Context, o Object, from, to *Resource) (_ Object, err error) {
	o = o.DeepCopyObject().(Object)
	if from.View != nil {
		o, err = from.View.ToStored(ctx, o)
	}
	if err == nil && to.View != nil {
		o, err = to.View.FromStored(ctx, o)
	}
	if err != nil {
		return nil, err
	}
	o.GetObjectKind().SetGroupVersionKind(to.GVK())
	return o, nil
}
