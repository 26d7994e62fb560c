package rest

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// contents is the catalog at one moment. Two moments share all but the path to the definition that changed.
type contents struct {
	*fixed
	custom *btree.BTree[definition]
	// resources lists the built-in resources, and then the custom ones by their definitions' names.
	resources func() []*resource.Resource
}

// fixed is the part of the catalog that no definition changes.
type fixed struct {
	stored    []*resource.Resource
	endpoints []Endpoint
	groups    map[schema.GroupVersion]Group
	byName    map[schema.GroupVersionResource]*resource.Resource
	byPath    map[endpointPath]*Endpoint
	// builtIn are the versions that no definition or other server brought.
	builtIn map[schema.GroupVersion]bool
}

type endpointPath struct {
	schema.GroupVersionResource
	subresource string
}

// definition is what is served under one custom name.
type definition struct {
	name schema.GroupResource
	*declared
}

// declared is one state of a definition.
type declared struct {
	versions []*resource.Resource
	owners   fieldManagers
	// withdrawn closes when another state has taken its place, or none.
	withdrawn chan struct{}
}

func newDefinitions() *btree.BTree[definition] {
	return btree.NewWithFreeList(8, func(a, b definition) bool {
		return cmp.Or(strings.Compare(a.name.Group, b.name.Group), strings.Compare(a.name.Resource, b.name.Resource)) < 0
	}, btree.NewFreeList[definition](0))
}

func newFixed(stored []*resource.Resource, endpoints []Endpoint, groups []Group) *fixed {
	f := &fixed{
		stored: stored, endpoints: endpoints,
		groups:  map[schema.GroupVersion]Group{},
		byName:  map[schema.GroupVersionResource]*resource.Resource{},
		byPath:  map[endpointPath]*Endpoint{},
		builtIn: map[schema.GroupVersion]bool{},
	}
	for _, res := range stored {
		f.byName[res.GVR()], f.builtIn[res.GroupVersion()] = res, true
	}
	for i, e := range endpoints {
		f.byPath[endpointPath{e.GVR(), e.Subresource}], f.builtIn[e.GroupVersion()] = &endpoints[i], true
	}
	for _, group := range groups {
		if _, known := f.groups[group.GroupVersion]; !group.Fallback || !known && !f.builtIn[group.GroupVersion] {
			f.groups[group.GroupVersion] = group
		}
	}
	return f
}

func newContents(f *fixed, custom *btree.BTree[definition]) *contents {
	return &contents{fixed: f, custom: custom, resources: sync.OnceValue(func() []*resource.Resource {
		all := slices.Clone(f.stored)
		custom.Ascend(func(d definition) bool {
			all = append(all, d.versions...)
			return true
		})
		slices.SortStableFunc(all[len(f.stored):], func(a, b *resource.Resource) int {
			return strings.Compare(a.GroupResource().String(), b.GroupResource().String())
		})
		return all
	})}
}

// resource returns a stored resource or nil and, if it is a custom one, what declares it.
func (c *contents) resource(name schema.GroupVersionResource) (*resource.Resource, *declared) {
	if res := c.byName[name]; res != nil {
		return res, nil
	}
	if d, ok := c.custom.Get(definition{name: name.GroupResource()}); ok {
		for _, res := range d.versions {
			if res.Version == name.Version {
				return res, d.declared
			}
		}
	}
	return nil, nil
}

// storedIn returns the stored resources of a group version.
func (c *contents) storedIn(v schema.GroupVersion) iter.Seq[*resource.Resource] {
	return func(yield func(*resource.Resource) bool) {
		each := func(resources []*resource.Resource) bool {
			return !slices.ContainsFunc(resources, func(res *resource.Resource) bool { return res.GroupVersion() == v && !yield(res) })
		}
		if !c.builtIn[v] || each(c.stored) {
			c.custom.AscendGreaterOrEqual(definition{name: schema.GroupResource{Group: v.Group}}, func(d definition) bool {
				return d.name.Group == v.Group && each(d.versions)
			})
		}
	}
}

func (c *contents) stores(v schema.GroupVersion) bool {
	for range c.storedIn(v) {
		return true
	}
	return false
}

// group returns the handler of a whole group version, if it has one.
func (c *contents) group(v schema.GroupVersion) (Group, bool) {
	group, ok := c.groups[v]
	if !ok || group.Fallback && c.stores(v) {
		return Group{}, false
	}
	return group, true
}

func (c *contents) serves(v schema.GroupVersion) bool {
	_, whole := c.groups[v]
	return whole || c.builtIn[v] || c.stores(v)
}

// versions returns every group version that is served, in no order.
func (c *contents) versions() map[schema.GroupVersion]bool {
	versions := maps.Clone(c.builtIn)
	for v := range c.groups {
		versions[v] = true
	}
	c.custom.Ascend(func(d definition) bool {
		for _, res := range d.versions {
			versions[res.GroupVersion()] = true
		}
		return true
	})
	return versions
}
