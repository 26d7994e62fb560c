package rest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// Endpoint is a resource or subresource that stores nothing, such as tokenreviews or pods/log.
type Endpoint struct {
	// Names has the group, version and plural of the path, and the Verbs that are served.
	resource.Names
	Subresource string
	// Body is the kind that it takes, if that is not the one in Names.
	Body schema.GroupVersionKind
	// New returns an empty body, for OpenAPI. It is optional.
	New    func() resource.Object
	Handle Handler
}

// Group is a group version that one handler serves whole, such as a metrics API.
type Group struct {
	schema.GroupVersion
	// Resources lists them for discovery. If it fails, the version is marked stale.
	Resources func(context.Context) ([]metav1.APIResource, error)
	Handle    Handler
	// Fallback keeps a forwarded group from hiding one of our own.
	Fallback bool
}

// Catalog is everything that the API serves.
type Catalog struct {
	// Refresh, if set, is called before each look-up, so that a definition is served as soon as its
	// write has been answered. It may call the setters.
	Refresh func()
	// Priority orders discovery. It is set before serving.
	Priority func(schema.GroupVersion) Priority

	mu        sync.Mutex
	builtIn   []*resource.Resource
	custom    *btree.BTree[definition]
	endpoints []Endpoint
	groups    []Group
	forwarded []Group
	current   atomic.Pointer[contents]
}

// NewCatalog returns a catalog of the built-in resources.
func NewCatalog(builtIn []*resource.Resource) *Catalog {
	c := &Catalog{custom: newDefinitions()}
	c.change(func() { c.builtIn = builtIn })
	return c
}

// AddEndpoints adds endpoints.
func (c *Catalog) AddEndpoints(endpoints ...Endpoint) {
	c.change(func() { c.endpoints = slices.Concat(c.endpoints, endpoints) })
}

// AddGroups adds built-in groups.
func (c *Catalog) AddGroups(groups ...Group) {
	c.change(func() { c.groups = slices.Concat(c.groups, groups) })
}

// SetCustom replaces the versions that are served of a custom resource, which may be none, and ends
// the watches on those that were. One that has a built-in's name is not served.
func (c *Catalog) SetCustom(name schema.GroupResource, versions []*resource.Resource) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.ContainsFunc(c.builtIn, func(res *resource.Resource) bool { return res.GroupResource() == name }) {
		return
	}
	old, was := c.custom.Delete(definition{name: name})
	if len(versions) > 0 {
		c.custom.ReplaceOrInsert(definition{name, &declared{versions: versions, withdrawn: make(chan struct{})}})
	}
	c.current.Store(newContents(c.current.Load().fixed, c.custom.Clone()))
	if was {
		close(old.withdrawn)
	}
}

// SetForwarded replaces the groups that other servers stand behind. They hide our own.
func (c *Catalog) SetForwarded(groups []Group) { c.change(func() { c.forwarded = groups }) }

// Resources returns the stored resources. A changed set is a new slice.
func (c *Catalog) Resources() []*resource.Resource { return c.contents().resources() }

// Endpoints returns the endpoints.
func (c *Catalog) Endpoints() []Endpoint { return c.contents().endpoints }

// Resource returns a stored resource, or nil.
func (c *Catalog) Resource(name schema.GroupVersionResource) *resource.Resource {
	res, _ := c.contents().resource(name)
	return res
}

// Find returns a resource that serves the objects stored under a name, or nil.
func (c *Catalog) Find(name schema.GroupResource) *resource.Resource {
	contents := c.contents()
	candidates := contents.stored
	if d, ok := contents.custom.Get(definition{name: name}); ok {
		candidates = d.versions
	}
	var found *resource.Resource
	for _, res := range candidates {
		if res.GroupResource() == name && (found == nil || res.View == nil) {
			found = res
		}
	}
	return found
}

// Serves reports whether any resource serves the objects stored under a name.
func (c *Catalog) Serves(name schema.GroupResource) bool { return c.Find(name) != nil }

// Group returns the handler of a whole group version, if it has one.
func (c *Catalog) Group(version schema.GroupVersion) (Group, bool) {
	return c.contents().group(version)
}

func (c *Catalog) contents() *contents {
	if c.Refresh != nil {
		c.Refresh()
	}
	return c.current.Load()
}

func (c *Catalog) change(apply func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	apply()
	c.current.Store(newContents(newFixed(c.builtIn, c.endpoints, slices.Concat(c.groups, c.forwarded)), c.custom.Clone()))
}
