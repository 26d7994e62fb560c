package rest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
	custom    []*resource.Resource
	endpoints []Endpoint
	groups    []Group
	forwarded []Group
	current   atomic.Pointer[contents]
}

// contents is the catalog at one moment.
type contents struct {
	resources []*resource.Resource
	endpoints []Endpoint
	groups    map[schema.GroupVersion]Group
	byName    map[schema.GroupVersionResource]*resource.Resource
	byPath    map[endpointPath]*Endpoint
	// versions are in the order of their first mention.
	versions []schema.GroupVersion
	// builtIn are those of them that no definition or other server brought.
	builtIn  map[schema.GroupVersion]bool
	outdated chan struct{}
}

type endpointPath struct {
	schema.GroupVersionResource
	subresource string
}

// NewCatalog returns a catalog of the built-in resources.
func NewCatalog(builtIn []*resource.Resource) *Catalog {
	c := &Catalog{}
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

// SetCustom replaces the custom resources. One that has a built-in's name is not served. Watches
// end on those that are no longer the same pointer.
func (c *Catalog) SetCustom(resources []*resource.Resource) {
	c.change(func() { c.custom = resources })
}

// SetForwarded replaces the groups that other servers stand behind. They hide our own.
func (c *Catalog) SetForwarded(groups []Group) { c.change(func() { c.forwarded = groups }) }

// Resources returns the stored resources. A changed set is a new slice.
func (c *Catalog) Resources() []*resource.Resource { return c.contents().resources }

// Endpoints returns the endpoints.
func (c *Catalog) Endpoints() []Endpoint { return c.contents().endpoints }

// Resource returns a stored resource, or nil.
func (c *Catalog) Resource(name schema.GroupVersionResource) *resource.Resource {
	return c.contents().byName[name]
}

// Find returns a resource that serves the objects stored under a name, or nil.
func (c *Catalog) Find(name schema.GroupResource) *resource.Resource {
	var found *resource.Resource
	for _, res := range c.Resources() {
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
	group, ok := c.contents().groups[version]
	return group, ok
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
	next := &contents{
		endpoints: c.endpoints,
		groups:    map[schema.GroupVersion]Group{},
		byName:    map[schema.GroupVersionResource]*resource.Resource{},
		byPath:    map[endpointPath]*Endpoint{},
		builtIn:   map[schema.GroupVersion]bool{},
		outdated:  make(chan struct{}),
	}
	builtIn := map[schema.GroupResource]bool{}
	for _, res := range c.builtIn {
		builtIn[res.GroupResource()] = true
		next.add(res)
	}
	for i, e := range c.endpoints {
		next.byPath[endpointPath{e.GVR(), e.Subresource}] = &c.endpoints[i]
		next.mention(e.GroupVersion())
	}
	for _, version := range next.versions {
		next.builtIn[version] = true
	}
	for _, res := range c.custom {
		if !builtIn[res.GroupResource()] {
			next.add(res)
		}
	}
	for _, group := range slices.Concat(c.groups, c.forwarded) {
		if group.Fallback && slices.Contains(next.versions, group.GroupVersion) {
			continue
		}
		next.groups[group.GroupVersion] = group
		next.mention(group.GroupVersion)
	}
	if previous := c.current.Swap(next); previous != nil {
		close(previous.outdated)
	}
}

func (c *contents) add(res *resource.Resource) {
	c.resources = append(c.resources, res)
	c.byName[res.GVR()] = res
	c.mention(res.GroupVersion())
}

func (c *contents) mention(version schema.GroupVersion) {
	if !slices.Contains(c.versions, version) {
		c.versions = append(c.versions, version)
	}
}
