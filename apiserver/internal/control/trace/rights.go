package trace

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// rights is every stored kind, and where one reader may list it.
type rights map[schema.GroupResource]controlapi.StoredKind

func (t Tracer) rightsOf(user *request.User) rights {
	var namespaces []string
	t.Registry.Store.Table(kube.Namespaces.GroupResource()).Now().Range("", "", func(record *store.Record) bool {
		namespaces = append(namespaces, record.Name)
		return true
	})
	all := t.storedKinds()
	for name, kind := range all {
		may := func(verb, namespace, object string) bool {
			return t.Authorizer.Roles.Allows(&request.Info{User: user, Verb: verb, Group: name.Group, Resource: name.Resource, Namespace: namespace, Name: object})
		}
		kind.Everywhere = may("list", "", "")
		for _, namespace := range namespaces {
			if kind.Everywhere {
				break
			}
			if kind.Namespaced && may("list", namespace, "") || name == kube.Namespaces.GroupResource() && may("get", namespace, namespace) {
				kind.Namespaces = append(kind.Namespaces, namespace)
			}
		}
		all[name] = kind
	}
	return all
}

// storedKinds returns those that are served, and those whose definition has gone but whose past has not.
func (t Tracer) storedKinds() rights {
	all := rights{}
	for _, served := range t.Catalog.Resources() {
		name := served.Stored().GroupResource()
		if res := t.Catalog.Find(name); res != nil {
			all[name] = controlapi.StoredKind{
				GroupVersionResource: metav1.GroupVersionResource(res.GVR()), Kind: res.Kind, ShortNames: res.ShortNames, Namespaced: res.Namespaced,
				Custom: res.Custom != nil, Scalable: res.Scale != nil, Journaled: store.Journaled(name),
			}
		}
	}
	_, changes := t.Registry.Store.Journal.Kept()
	for _, change := range changes {
		var meta metav1.TypeMeta
		if _, known := all[change.Resource]; !known && json.Unmarshal(change.Latest().Object, &meta) == nil && meta.Kind != "" {
			all[change.Resource] = controlapi.StoredKind{
				GroupVersionResource: metav1.GroupVersionResource(change.Resource.WithVersion(meta.GroupVersionKind().Version)), Kind: meta.Kind,
				Namespaced: change.Latest().Key().Namespace != "", Custom: true, Journaled: true,
			}
		}
	}
	return all
}

func (r rights) some() bool { return slices.ContainsFunc(r.kinds(), controlapi.StoredKind.Open) }

func (r rights) show(resource schema.GroupResource, record *store.Record) bool {
	kind, key := r[resource], record.Key()
	return kind.Journaled && kind.OpenIn(cmp.Or(key.Namespace, key.Name))
}

// mayChangeWith reports whether the rights may be others after a change.
func (r rights) mayChangeWith(change *store.Change) bool {
	_, known := r[change.Resource]
	return !known || change.Resource == kube.Namespaces.GroupResource() ||
		change.Resource.Group == rbacv1.GroupName || change.Resource.Group == "apiextensions.k8s.io"
}

// keptIn reports whether each of these kinds is among others too, with the same rights.
func (r rights) keptIn(others rights) bool {
	for name, kind := range r {
		other, ok := others[name]
		if !ok || other.Everywhere != kind.Everywhere || !slices.Equal(other.Namespaces, kind.Namespaces) {
			return false
		}
	}
	return true
}

func (r rights) kinds() []controlapi.StoredKind {
	return slices.SortedFunc(maps.Values(r), func(a, b controlapi.StoredKind) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group))
	})
}
