// Package hosts confines a kubelet that joined to its nodes, their pods and what those pods use.
// RBAC says which verbs it has on which kinds; this says on which objects.
//
// Its lists and watches are narrowed rather than refused, so it runs the same code as any kubelet.
package hosts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/rbac"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/request"
	"github.com/miniplane/miniplane/apiserver/internal/resource"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/identity"
	"github.com/miniplane/miniplane/internal/kube"
	"github.com/miniplane/miniplane/internal/machine"
	"github.com/miniplane/miniplane/internal/store"
)

// Guard holds the rules.
type Guard struct {
	objects *registry.Registry

	mu sync.Mutex
	// watches ends each host's narrowed watches, when what it may see changes without a write to
	// the objects concerned. The host then lists again.
	watches map[*rest.Call]context.CancelCauseFunc
}

// New returns a guard.
func New(objects *registry.Registry) *Guard {
	g := &Guard{objects: objects, watches: map[*rest.Call]context.CancelCauseFunc{}}
	objects.Table(kinds.Nodes).Follow(func(c *store.Change) {
		g.expire(func(host string) bool { return c.New != nil && (hostOf(c.Old) == host) != (hostOf(c.New) == host) })
	})
	objects.Table(kinds.Loads).Follow(func(c *store.Change) {
		g.expire(func(string) bool { return c.Old == nil || c.New == nil })
	})
	return g
}

func (g *Guard) expire(affected func(host string) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for c, end := range g.watches {
		if h, _ := g.host(c.User); affected(h.name) {
			end(apierrors.NewResourceExpired("what this host may see has changed"))
		}
	}
}

func hostOf(node *store.Record) string {
	if node == nil {
		return ""
	}
	selectable, err := registry.Selectable(context.Background(), kinds.Nodes, node)
	if err != nil {
		return ""
	}
	return selectable.Labels[miniplanev1.LabelHost]
}

// host is one joined kubelet.
type host struct {
	objects *registry.Registry
	name    string
}

func (g *Guard) host(user *request.User) (host, bool) {
	return host{g.objects, strings.TrimPrefix(user.Name, identity.HostPrefix)}, user.In(identity.Hosts)
}

// Around narrows a host's reads.
func (g *Guard) Around(c *rest.Call, next rest.Handler) error {
	h, isHost := g.host(c.User)
	if !isHost || c.Group != "" {
		return next(c)
	}
	if c.Subresource == "token" && !h.actsAs(c.Key()) {
		return rbac.Forbidden(c.Info, "no pod on this host's nodes runs as that service account")
	}
	for res, visible := range map[*resource.Resource]func(resource.Object) bool{
		kinds.Pods: h.needsPod, kinds.Secrets: h.uses, kinds.ConfigMaps: h.uses, kinds.PersistentVolumeClaims: h.uses,
	} {
		if res.Plural != c.Resource {
			continue
		}
		c.Visible = func(record *store.Record) bool {
			o, err := registry.Shared[resource.Object](c.Context(), res, record)
			return err == nil && visible(o)
		}
		if c.Verb == "get" {
			if err := g.objects.Sync(c.Context()); err != nil {
				return err
			}
			// What a pod needs may not exist yet, so the name alone decides.
			named := res.New()
			named.SetNamespace(c.Namespace)
			named.SetName(c.Name)
			if record := g.objects.Table(res).Get(store.Name(c.Key())); record != nil && !c.Visible(record) || record == nil && res != kinds.Pods && !visible(named) {
				return rbac.Forbidden(c.Info, "no pod on this host's nodes needs it")
			}
		}
	}
	if c.Verb == "watch" && c.Visible != nil {
		ctx, end := context.WithCancelCause(c.Context())
		c.R = c.R.WithContext(ctx)
		g.mu.Lock()
		g.watches[c] = end
		g.mu.Unlock()
		defer func() {
			end(nil)
			g.mu.Lock()
			defer g.mu.Unlock()
			delete(g.watches, c)
		}()
	}
	return next(c)
}

func (h host) runs(node string) bool { return hostOf(h.objects.Table(kinds.Nodes).Get(node)) == h.name }

// needsPod holds for a host's own pods, and for the others' that it must count: those that may
// share a Load with its own, and those that hold a fixed address.
func (h host) needsPod(o resource.Object) bool {
	pod := o.(*corev1.Pod)
	return h.runs(pod.Spec.NodeName) || pod.Annotations[miniplanev1.AnnotationFixedIP] != "" ||
		len(registry.List[resource.Object](h.objects, kinds.Loads, pod.Namespace)) > 0
}

// uses reports whether one of the host's pods refers to a Secret, a ConfigMap or a claim, or
// waits for the host to provision that claim.
func (h host) uses(o resource.Object) bool {
	if claim, ok := o.(*corev1.PersistentVolumeClaim); ok && h.runs(claim.Annotations[volumehelper.AnnSelectedNode]) {
		return true
	}
	return h.hasPod(o.GetNamespace(), func(pod *corev1.Pod) bool { return refersTo(pod, o) })
}

func (h host) actsAs(account kube.Key) bool {
	return h.hasPod(account.Namespace, func(pod *corev1.Pod) bool { return pod.Spec.ServiceAccountName == account.Name })
}

func (h host) hasPod(namespace string, such func(*corev1.Pod) bool) (found bool) {
	nodeName := slices.Index(kinds.Pods.FieldNames, "spec.nodeName")
	h.objects.Table(kinds.Pods).Now().Range(namespace, "", func(record *store.Record) bool {
		if selectable, err := registry.Selectable(context.Background(), kinds.Pods, record); err == nil && h.runs(selectable.Fields[nodeName]) {
			pod, err := registry.Shared[*corev1.Pod](context.Background(), kinds.Pods, record)
			found = err == nil && such(pod)
		}
		return !found
	})
	return found
}

// Admit is the admission step that confines a host's writes.
func (g *Guard) Admit(_ context.Context, a *registry.Admission) error {
	h, isHost := g.host(a.Caller.User)
	if !isHost {
		return nil
	}
	for _, o := range []resource.Object{a.Old, a.Object} {
		if o != nil && !h.owns(o) {
			return apierrors.NewForbidden(a.Resource.GroupResource(), a.Key.Name, fmt.Errorf("it is not one of host %s's", h.name))
		}
	}
	var refusal string
	switch o := a.Object.(type) {
	case *corev1.Node:
		old, _ := a.Old.(*corev1.Node)
		if old == nil && o.Name != h.name {
			refusal = "a host may register only the node of its own name"
		} else if machine.IsControl(o) != (old != nil && machine.IsControl(old)) || old != nil && !slices.EqualFunc(o.Spec.Taints, old.Spec.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) }) {
			refusal = "a host may not change a node's role or its taints"
		}
	case *corev1.PersistentVolume:
		if claim := o.Spec.ClaimRef; a.Old == nil && (claim == nil || !h.usesClaim(kube.Key{Namespace: claim.Namespace, Name: claim.Name})) {
			refusal = "a host may provision only for its own pods' claims"
		}
	}
	if refusal != "" {
		return apierrors.NewForbidden(a.Resource.GroupResource(), a.Key.Name, errors.New(refusal))
	}
	return nil
}

func (h host) usesClaim(key kube.Key) bool {
	claim, ok := registry.Cached[resource.Object](h.objects, kinds.PersistentVolumeClaims, key)
	return ok && h.uses(claim)
}

func (h host) owns(o resource.Object) bool {
	switch o := o.(type) {
	case *corev1.Event:
		return true
	case *corev1.Node:
		return o.Labels[miniplanev1.LabelHost] == h.name
	case *corev1.Pod:
		return h.runs(o.Spec.NodeName)
	case *corev1.PersistentVolumeClaim:
		return h.uses(o)
	case *corev1.PersistentVolume:
		return pinnedTo(o, h.name)
	case *coordinationv1.Lease:
		return h.ownsLease(o)
	}
	return false
}

// ownsLease holds for its nodes' heartbeats, and for the claims on addresses that it or its pods hold.
func (h host) ownsLease(lease *coordinationv1.Lease) bool {
	if lease.Namespace == corev1.NamespaceNodeLease {
		return h.runs(lease.Name)
	}
	if lease.Namespace != metav1.NamespaceSystem || lease.Spec.HolderIdentity == nil {
		return false
	}
	if namespace, name, ok := strings.Cut(*lease.Spec.HolderIdentity, "/"); ok && strings.HasPrefix(lease.Name, "miniplane-fixed-ip-") {
		pod, ok := registry.Cached[*corev1.Pod](h.objects, kinds.Pods, kube.Key{Namespace: namespace, Name: name})
		return ok && h.runs(pod.Spec.NodeName)
	}
	elected := lease.Name == "miniplane-scheduler" || lease.Name == "miniplane-controllers"
	return *lease.Spec.HolderIdentity == h.name && strings.HasPrefix(lease.Name, "miniplane-") && !elected
}

func pinnedTo(volume *corev1.PersistentVolume, host string) bool {
	affinity := volume.Spec.NodeAffinity
	return affinity != nil && affinity.Required != nil && slices.ContainsFunc(affinity.Required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == miniplanev1.LabelHost && r.Operator == corev1.NodeSelectorOpIn && slices.Contains(r.Values, host)
		})
	})
}
