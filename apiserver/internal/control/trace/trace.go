// Package trace serves the journal of writes: those to an object and all that it owns, in words; all
// of them, for a reader that keeps a copy of the cluster; and one object as it was. A reader sees only
// what they may get or list, and only the last of these has a Secret's values.
package trace

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/apiserver/internal/access"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// Tracer serves traces.
type Tracer struct {
	Registry   *registry.Registry
	Catalog    *rest.Catalog
	Authorizer *access.Authorizer
}

// trace is one request for a trace.
type trace struct {
	Tracer
	user *request.User
	root *resource.Resource // nil for every object
	key  kube.Key
	// alone leaves out the root's dependents.
	alone bool
	// last, unless 0, is how many of the writes before the request are wanted.
	last int64
	// after is the revision up to which none is wanted.
	after int64
	// isRelated says of each UID that has been looked at whether it is the root's or a dependent's.
	isRelated map[types.UID]bool
}

// entry is a change that is part of the trace. Describing it costs far more than finding it.
type entry struct {
	*store.Change
	res *resource.Resource
	// before is nil for a create, and after for a removal.
	before, after resource.Object
}

// Serve answers controlapi.PathTrace.
func (t Tracer) Serve(c *rest.Call) error {
	s, err := t.begin(c)
	if err != nil {
		return err
	}
	if err := t.Registry.Sync(c.Context()); err != nil {
		return err
	}
	journal, lines := &t.Registry.Store.Journal, rest.NewLines[controlapi.Write](c)
	cursor, end, told := journal.Floor(), t.Registry.Store.Revision(), false
	var entries []entry
	for {
		const batch = 256
		changes, grown, err := journal.After(cursor, batch)
		if err != nil {
			cursor = journal.Floor() // the journal has moved on; so must we
			continue
		}
		for _, change := range changes {
			if found, ok := s.entryOf(c.Context(), change); ok && change.Revision > s.after {
				entries = append(entries, found)
			}
			cursor = change.Revision
			if s.last > 0 && cursor <= end {
				entries = entries[max(0, int64(len(entries))-s.last):]
			}
		}
		caughtUp := len(changes) == 0 || cursor >= end
		if s.last > 0 && !caughtUp {
			continue
		}
		var writes []controlapi.Write
		for _, found := range entries {
			writes, told = append(writes, found.write()), true
		}
		entries = nil
		done := caughtUp && !c.Flag("follow")
		if done && !told && s.root != nil && t.Registry.Table(s.root).Get(store.Name(s.key)) == nil {
			return apierrors.NewNotFound(s.root.GroupResource(), s.key.Name)
		}
		if (told || c.Flag("follow")) && lines.Send(writes...) != nil || done {
			return nil
		}
		if grown != nil {
			select {
			case <-grown:
			case <-c.Context().Done():
				return nil
			}
		}
	}
}

func (t Tracer) begin(c *rest.Call) (*trace, error) {
	name := schema.ParseGroupResource(c.Query.Get("resource"))
	s := &trace{
		Tracer: t, user: c.User, root: t.Catalog.Find(name), alone: c.Flag("alone"), isRelated: map[types.UID]bool{},
		key: kube.Key{Namespace: c.Query.Get("namespace"), Name: c.Query.Get("name")},
	}
	if s.root != nil && !s.root.Namespaced {
		s.key.Namespace = ""
	}
	var err error
	if s.last, err = number(c, "last"); err != nil {
		return nil, err
	}
	if s.after, err = number(c, "after"); err != nil {
		return nil, err
	}
	if name.Empty() {
		name = schema.GroupResource{Group: "*", Resource: "*"}
	}
	switch err := t.Authorizer.Authorize(s.reading(name, s.key)); {
	case err != nil:
		return nil, err
	case name.Resource == "*":
	case s.root == nil:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("there is no resource %q: give a plural with its group, such as deployments.apps", name))
	case s.key.Name == "" || s.root.Namespaced && s.key.Namespace == "":
		return nil, apierrors.NewBadRequest("a trace needs the parameter name and, for this resource, perhaps namespace")
	case !store.Journaled(s.root.Stored().GroupResource()):
		return nil, apierrors.NewBadRequest(fmt.Sprintf("%s are not traced: they would crowd out everything else", name))
	}
	return s, nil
}

// number reads a parameter, which is 0 if it is not given.
func number(c *rest.Call, name string) (int64, error) {
	text := c.Query.Get(name)
	value, err := strconv.ParseInt(text, 10, 64)
	if text != "" && (err != nil || value < 1) {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("the parameter %s is %q, and must be a whole number, 1 or more", name, text))
	}
	return value, nil
}

func (s *trace) reading(name schema.GroupResource, key kube.Key) *request.Info {
	return &request.Info{User: s.user, Verb: "get", Group: name.Group, Resource: name.Resource, Namespace: key.Namespace, Name: key.Name}
}

// entryOf decodes a change, if it is part of the trace and the reader may see it.
func (s *trace) entryOf(ctx context.Context, change *store.Change) (entry, bool) {
	key := change.Latest().Key()
	if s.key.Namespace != "" && key.Namespace != s.key.Namespace || s.alone && s.root != nil && key != s.key {
		return entry{}, false
	}
	res := s.Catalog.Find(change.Resource)
	if res == nil {
		return entry{}, false
	}
	var versions [2]resource.Object
	for i, record := range [...]*store.Record{change.Old, change.New} {
		if record != nil {
			var err error
			if versions[i], err = registry.Shared[resource.Object](ctx, res, record); err != nil {
				return entry{}, false
			}
		}
	}
	related := slices.ContainsFunc(versions[:], func(o resource.Object) bool { return o != nil && s.related(res, o) })
	return entry{change, res, versions[0], versions[1]}, related && s.Authorizer.Shows(s.reading(change.Resource, key), change)
}

func (s entry) write() controlapi.Write {
	stamp, latest := s.Stamp(), cmp.Or(s.after, s.before)
	write := controlapi.Write{
		Revision: s.Revision, Time: stamp.Time, Writer: cmp.Or(stamp.Agent, stamp.User, "unknown"), User: stamp.User,
		Verb: stamp.Verb, Subresource: stamp.Subresource, Removed: s.after == nil,
		APIVersion: s.res.GroupVersion().String(), Kind: s.res.Kind, Namespace: latest.GetNamespace(), Name: latest.GetName(), UID: string(latest.GetUID()),
	}
	write.Summary, write.Changes = describe(s.before, s.after)
	return write
}

// related reports whether an object is the root, or is or has been one of its dependents.
func (s *trace) related(res *resource.Resource, o resource.Object) bool {
	if s.root == nil || s.isRelated[o.GetUID()] {
		return true
	}
	s.isRelated[o.GetUID()] = false // ends a cycle of owners
	s.isRelated[o.GetUID()] = res.GroupResource() == s.root.GroupResource() && kube.KeyOf(o) == s.key ||
		!s.alone && slices.ContainsFunc(o.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return s.relatedOwner(o.GetNamespace(), ref) })
	return s.isRelated[o.GetUID()]
}

// relatedOwner looks an owner up in the store if the journal no longer has its writes.
func (s *trace) relatedOwner(namespace string, ref metav1.OwnerReference) bool {
	if related, known := s.isRelated[ref.UID]; known {
		return related
	}
	for _, res := range s.Catalog.Resources() {
		if res.GVK() != schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind) {
			continue
		}
		key := kube.Key{Name: ref.Name}
		if res.Namespaced {
			key.Namespace = namespace
		}
		owner, ok := registry.Cached[resource.Object](s.Registry, res, key)
		return ok && owner.GetUID() == ref.UID && s.related(res, owner)
	}
	return false
}
