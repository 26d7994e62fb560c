package dump

import (
	"cmp"
	"strings"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/plane"
)

// uid returns one that is the same each time that the dump is read.
func (id identity) uid() types.UID {
	return types.UID(uuid.NewSHA1(uuid.NameSpaceURL, []byte(id.kind.String()+" "+id.key.String())).String())
}

// ownerOf returns what a reference names, and gives it today's version if its kind is built in.
func (c *cluster) ownerOf(namespace string, ref *metav1.OwnerReference) identity {
	id := identity{schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), kube.Key{Namespace: namespace, Name: ref.Name}}
	kind, builtIn := c.kinds.builtIn(ref.APIVersion, ref.Kind)
	if builtIn {
		id.kind, ref.APIVersion = kind.GVK().GroupKind(), kind.GroupVersion().String()
	}
	if builtIn && !kind.Namespaced || c.objects[id.kind][kube.Key{Name: ref.Name}] != nil {
		id.key.Namespace = ""
	}
	return id
}

// settleIdentities gives each object a UID of its own, which some that were made anonymous lack, and has
// references follow. It also stops deletions, which wait for finalizers that nothing here would remove.
func (c *cluster) settleIdentities() {
	holders := map[types.UID]int{}
	c.each(func(o kube.Object) { holders[o.GetUID()]++ })
	c.each(func(o kube.Object) {
		if o.GetUID() == "" || holders[o.GetUID()] > 1 {
			o.SetUID(identityOf(o).uid())
			c.account.note(changed, "given a UID, for want of one of its own", "object", kindOf(o).Kind+" "+nameOf(o))
		}
		o.SetCreationTimestamp(cmp.Or(o.GetCreationTimestamp(), metav1.NewTime(c.now)))
		if _, pod := o.(*corev1.Pod); !pod && o.GetDeletionTimestamp() != nil {
			o.SetDeletionTimestamp(nil)
			o.SetDeletionGracePeriodSeconds(nil)
			c.account.change("no longer being deleted", o)
		}
	})
	c.each(func(o kube.Object) {
		var absent []string
		refs := o.GetOwnerReferences()
		for i := range refs {
			id := c.ownerOf(o.GetNamespace(), &refs[i])
			if owner := c.objects[id.kind][id.key]; owner != nil {
				refs[i].UID = owner.GetUID()
				continue
			}
			if refs[i].UID == "" || holders[refs[i].UID] > 0 {
				refs[i].UID = id.uid()
			}
			absent = append(absent, string(refs[i].UID))
		}
		o.SetOwnerReferences(refs)
		if absent != nil {
			annotate(o, miniplanev1.AnnotationAbsentOwners, strings.Join(absent, ","))
		}
	})
}

// latestTime returns when the dump was taken, as far as its objects tell. It is on a tick of every controller.
func (c *cluster) latestTime() time.Time {
	var latest time.Time
	see := func(t metav1.Time) {
		if t.After(latest) {
			latest = t.UTC()
		}
	}
	c.each(func(o kube.Object) {
		see(o.GetCreationTimestamp())
		switch o := o.(type) {
		case *corev1.Node:
			for _, condition := range o.Status.Conditions {
				see(condition.LastHeartbeatTime)
			}
		case *corev1.Pod:
			for _, condition := range o.Status.Conditions {
				see(condition.LastTransitionTime)
			}
		}
	})
	for _, usage := range c.usage {
		see(usage.Timestamp)
	}
	if latest.Unix() <= 0 {
		return plane.Epoch
	}
	return latest.Truncate(time.Minute).Add(time.Minute)
}
