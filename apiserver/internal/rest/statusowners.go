package rest

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// updateStatusOwners is manager.Update for the usual write to a built-in kind's status: one by a manager that
// has written it before, which leaves the metadata alone. The spec and those who own no status have no part
// in that, and they would be most of the work. For any other write it does nothing, and reports false.
func updateStatusOwners(manager *managedfields.FieldManager, o, old resource.Object, name string) bool {
	var involved, others []metav1.ManagedFieldsEntry
	known, version := false, o.GetObjectKind().GroupVersionKind().GroupVersion().String()
	for _, entry := range old.GetManagedFields() {
		own := entry.Manager == name && entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.Subresource == "status"
		switch {
		case entry.APIVersion != version || entry.FieldsV1 == nil:
			return false
		case own || bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:status"`)):
			known, involved = known || own, append(involved, entry)
		default:
			others = append(others, entry)
		}
	}
	if !known || !wire.Equal(ownableMetadata(o), ownableMetadata(old)) {
		return false
	}
	if len(involved) == 1 && onlyMetricsMove(o, old) && bytes.Contains(involved[0].FieldsV1.GetRawBytes(), []byte(`"f:currentMetrics":{}`)) {
		involved[0].Time = new(metav1.Now().Rfc3339Copy())
		setEntries(o, others, involved)
		return true
	}
	live, requested := statusAlone(old), statusAlone(o)
	if live == nil {
		return false
	}
	live.SetManagedFields(involved)
	tracked, err := manager.Update(live, requested, name)
	if err != nil {
		return false
	}
	setEntries(o, others, tracked.(resource.Object).GetManagedFields())
	return true
}

func setEntries(o resource.Object, parts ...[]metav1.ManagedFieldsEntry) {
	entries := slices.Concat(parts...)
	slices.SortFunc(entries, compareEntries)
	o.SetManagedFields(entries)
}

// onlyMetricsMove reports whether a write gives an autoscaler's currentMetrics new values, and changes no other status.
// That is most of the writes under a Load. The list is atomic, so its owner gains and loses nothing.
func onlyMetricsMove(o, old resource.Object) bool {
	autoscaler, is := o.(*autoscalingv2.HorizontalPodAutoscaler)
	stored, was := old.(*autoscalingv2.HorizontalPodAutoscaler)
	if !is || !was || len(autoscaler.Status.CurrentMetrics) == 0 {
		return false
	}
	rest := autoscaler.Status
	rest.CurrentMetrics = stored.Status.CurrentMetrics
	return wire.Equal(&rest, &stored.Status) && !wire.Equal(&autoscaler.Status, &stored.Status)
}

// ownableMetadata returns an object's metadata without what nobody can own.
func ownableMetadata(o resource.Object) *metav1.ObjectMeta {
	metadata := *o.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
	metadata.ManagedFields, metadata.ResourceVersion = nil, ""
	return &metadata
}

// statusAlone returns an object that has only the kind and the status of o, or nil if o has more than a spec beside those.
func statusAlone(o resource.Object) resource.Object {
	from := reflect.ValueOf(o).Elem()
	const kind, spec, status = 0, 2, 3
	if t := from.Type(); t.NumField() != status+1 || t.Field(spec).Name != "Spec" || t.Field(status).Name != "Status" {
		return nil
	}
	alone := reflect.New(from.Type())
	alone.Elem().Field(kind).Set(from.Field(kind))
	alone.Elem().Field(status).Set(from.Field(status))
	return alone.Interface().(resource.Object)
}

// compareEntries is the order in which a field manager leaves them.
func compareEntries(a, b metav1.ManagedFieldsEntry) int {
	seconds := func(entry metav1.ManagedFieldsEntry) int64 { return ptr.Deref(entry.Time, metav1.Unix(0, 0)).Unix() }
	return cmp.Or(cmp.Compare(a.Operation, b.Operation), cmp.Compare(seconds(a), seconds(b)),
		cmp.Compare(a.Manager, b.Manager), cmp.Compare(a.APIVersion, b.APIVersion), cmp.Compare(a.Subresource, b.Subresource))
}
