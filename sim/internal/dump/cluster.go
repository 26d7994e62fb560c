package dump

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A cluster is the objects of a dump while they are being prepared.
type cluster struct {
	kinds   kindTable
	account account
	doubts  []string

	// mu guards the maps while the files are read.
	mu      sync.Mutex
	objects map[schema.GroupKind]map[kube.Key]kube.Object
	// written has the JSON of the objects that no apiserver has stored.
	written map[kube.Object][]byte
	// shadowed are those of them that gave way to a stored one of their name.
	shadowed sets.Set[identity]
	usage    map[kube.Key]*metricsv1beta1.PodMetrics
	// unknown says of each object that was written by hand that its kind does not exist.
	unknown []string
	count   int

	now  time.Time
	pods []*corev1.Pod
	// owned has the pods by their controller.
	owned map[identity][]*corev1.Pod
	// plurals has those of the custom kinds.
	plurals map[schema.GroupKind]string
}

// An identity tells an object from all others, whatever has become of its UID.
type identity struct {
	kind schema.GroupKind
	key  kube.Key
}

func newCluster() *cluster {
	return &cluster{
		kinds: newKindTable(), objects: map[schema.GroupKind]map[kube.Key]kube.Object{}, written: map[kube.Object][]byte{},
		usage: map[kube.Key]*metricsv1beta1.PodMetrics{}, plurals: map[schema.GroupKind]string{}, shadowed: sets.New[identity](),
	}
}

func kindOf(o kube.Object) schema.GroupKind { return o.GetObjectKind().GroupVersionKind().GroupKind() }

func identityOf(o kube.Object) identity { return identity{kindOf(o), kube.KeyOf(o)} }

func nameOf(o metav1.Object) string { return strings.TrimPrefix(kube.KeyOf(o).String(), "/") }

func (c *cluster) put(o kube.Object) {
	kind := kindOf(o)
	if c.objects[kind] == nil {
		c.objects[kind] = map[kube.Key]kube.Object{}
	}
	c.objects[kind][kube.KeyOf(o)] = o
}

func (c *cluster) drop(why string, o kube.Object) {
	delete(c.objects[kindOf(o)], kube.KeyOf(o))
	c.account.passOver(why, kindOf(o).Kind, nameOf(o))
}

func (c *cluster) sortedKinds() []schema.GroupKind {
	return slices.SortedFunc(maps.Keys(c.objects), func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) })
}

func (c *cluster) sorted(kind schema.GroupKind) []kube.Object {
	return slices.SortedFunc(maps.Values(c.objects[kind]), func(a, b kube.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// each visits all objects, in no order.
func (c *cluster) each(visit func(kube.Object)) {
	for _, objects := range c.objects {
		for _, o := range objects {
			visit(o)
		}
	}
}

func (c *cluster) resourceOf(kind schema.GroupKind) schema.GroupResource {
	return schema.GroupResource{Group: kind.Group, Resource: cmp.Or(c.plurals[kind], c.kinds.stored[kind].Plural)}
}

// all returns the objects of a kind, by namespace and name.
func all[T kube.Object](c *cluster, kind kube.Kind[T]) (objects []T) {
	for _, o := range c.sorted(kind.GVK().GroupKind()) {
		objects = append(objects, o.(T))
	}
	return objects
}

func get[T kube.Object](c *cluster, kind kube.Kind[T], namespace, name string) (T, bool) {
	o, ok := c.objects[kind.GVK().GroupKind()][kube.Key{Namespace: namespace, Name: name}].(T)
	return o, ok
}

// add puts in an object that the dump lacks, with its defaults. Unless it has them, it gets a UID and the dump's time.
func add[T kube.Object](c *cluster, kind kube.Kind[T], o T) T {
	_, _ = c.kinds.stored[kind.GVK().GroupKind()].Stored(o) // only a conversion fails, and this is the stored form
	o.SetUID(cmp.Or(o.GetUID(), identityOf(o).uid()))
	o.SetCreationTimestamp(cmp.Or(o.GetCreationTimestamp(), metav1.NewTime(c.now)))
	c.put(o)
	return o
}

// makeUp is add, with a line in the account.
func makeUp[T kube.Object](c *cluster, kind kube.Kind[T], how string, o T) T {
	c.account.note(madeUp, how, kind.Name, nameOf(o))
	return add(c, kind, o)
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func annotate(o metav1.Object, key, value string) {
	o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{key: value}))
}

// common returns the pairs that all of some maps have.
func common[T any](items []T, of func(T) map[string]string) map[string]string {
	pairs := labels.Merge(of(items[0]), nil)
	for _, item := range items[1:] {
		maps.DeleteFunc(pairs, func(key, value string) bool {
			other, ok := of(item)[key]
			return !ok || other != value
		})
	}
	return pairs
}
