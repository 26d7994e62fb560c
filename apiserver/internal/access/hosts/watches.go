package hosts

import (
	"context"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/store"
)

// watch is a host's narrowed watch. It is ended when the host comes to see an object without a
// write to that object, and the host then lists again.
type watch struct {
	host
	resource *resource.Resource
	end      context.CancelCauseFunc
}

func errViewChanged() error {
	return apierrors.NewResourceExpired("what this host may see has changed")
}

// Around is the step that keeps track of narrowed watches.
func (g *Guard) Around(c *rest.Call, next rest.Handler) error {
	if c.Verb != "watch" || c.Visible == nil {
		return next(c)
	}
	ctx, end := context.WithCancelCause(c.Context())
	defer end(nil)
	c.R = c.R.WithContext(ctx)
	w := &watch{g.host(c.User), ruleFor(c.Info).Resource, end}
	g.mu.Lock()
	g.watches[w] = struct{}{}
	g.mu.Unlock()
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.watches, w)
	}()
	// A pod may have arrived between two watches.
	from, _ := strconv.ParseInt(c.Query.Get("resourceVersion"), 10, 64)
	followsPods := !slices.Contains([]*resource.Resource{kinds.Nodes, kinds.Pods, kinds.Leases}, w.resource)
	if followsPods && from > 0 && from < g.objects.Table(kinds.Pods).Latest() && !c.Flag("sendInitialEvents") {
		return errViewChanged()
	}
	return next(c)
}

func (g *Guard) expire(affected func(*watch) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for w := range g.watches {
		if affected(w) {
			w.end(errViewChanged())
		}
	}
}

func (g *Guard) nodeChanged(c *store.Change) {
	g.expire(func(w *watch) bool {
		return c.New != nil && w.resource != kinds.Nodes && w.is(hostOf(c.Old)) != w.is(hostOf(c.New))
	})
}

func (g *Guard) volumeChanged(c *store.Change) {
	g.expire(func(w *watch) bool {
		if w.resource != kinds.PersistentVolumes {
			return false
		}
		keepsChosen := func(record *store.Record) bool {
			volume, ok := decoded[*corev1.PersistentVolume](kinds.PersistentVolumes, record)
			return ok && chosenFolder(volume) != "" && w.keeps(volume)
		}
		return keepsChosen(c.New) && !keepsChosen(c.Old)
	})
}

func (g *Guard) podChanged(c *store.Change) {
	g.expire(func(w *watch) bool {
		if !w.runs(nodeOf(c.New)) {
			return false
		}
		pod, ok := decoded[*corev1.Pod](kinds.Pods, c.New)
		old, existed := decoded[*corev1.Pod](kinds.Pods, c.Old)
		arrived := !existed || old.Spec.NodeName == ""
		return ok && (arrived || !maps.Equal(old.Labels, pod.Labels)) && w.gainsBy(pod)
	})
}

// gainsBy reports whether a pod needs something of the watched resource that the host's others do not.
func (w *watch) gainsBy(pod *corev1.Pod) bool {
	return slices.ContainsFunc(w.neededBy(pod), func(name string) bool {
		return !w.anyPod(pod.Namespace, func(other *corev1.Pod) bool {
			return other.UID != pod.UID && slices.Contains(w.neededBy(other), name)
		})
	})
}

func (w *watch) neededBy(pod *corev1.Pod) (names []string) {
	switch w.resource {
	case kinds.Secrets:
		return podstate.ReferencesOf(pod).Secrets
	case kinds.ConfigMaps:
		return podstate.ReferencesOf(pod).ConfigMaps
	case kinds.PersistentVolumeClaims, kinds.PersistentVolumes:
		return podstate.ReferencesOf(pod).Claims
	case kinds.Loads:
		for _, load := range registry.List[*miniplanev1.Load](w.objects, kinds.Loads, pod.Namespace) {
			if selectorOf(load).Matches(labels.Set(pod.Labels)) {
				names = append(names, load.Name)
			}
		}
	}
	return names
}
