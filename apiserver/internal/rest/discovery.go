package rest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// discover answers /api, /apis, and the paths of a group and of a group version.
func (a *API) discover(c *Call) error {
	contents := a.Catalog.contents()
	root, name, _ := strings.Cut(strings.Trim(c.Path, "/"), "/")
	if c.Verb != "get" && c.Verb != "head" {
		return WrongMethod()
	}
	if c.Version != "" {
		return contents.replyResources(c, schema.GroupVersion{Group: c.Group, Version: c.Version})
	}
	groups := contents.apiGroups(root == "api", a.Catalog.Priority)
	if name != "" {
		i := slices.IndexFunc(groups, func(g metav1.APIGroup) bool { return g.Name == name })
		if i < 0 {
			return errUnknownGroup
		}
		groups[i].TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroup"}
		return c.Reply(http.StatusOK, &groups[i])
	}
	c.W.Header().Set("Vary", "Accept")
	switch f, err := negotiate(c.R, offer{protobuf: true, discovery: true}); {
	case err != nil:
		return err
	case f.as == asDiscovery:
		return contents.replyAggregated(c, f, groups)
	case root == "api":
		return c.Reply(http.StatusOK, &metav1.APIVersions{
			TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"},
			ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{{ClientCIDR: "0.0.0.0/0", ServerAddress: cmp.Or(a.Address, c.R.Host)}},
		})
	}
	return c.Reply(http.StatusOK, &metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}, Groups: groups})
}

// Priority is the place of a group version in discovery, where the highest comes first. A group takes
// the highest that any of its versions asks for.
type Priority struct{ Group, Version int32 }

// apiGroups returns the core group, or all the others, each with its preferred version first.
func (c *contents) apiGroups(core bool, priorityOf func(schema.GroupVersion) Priority) []metav1.APIGroup {
	versions := slices.DeleteFunc(slices.Collect(maps.Keys(c.versions())), func(v schema.GroupVersion) bool { return core != (v.Group == "") })
	ofGroup, ofVersion := map[string]int32{}, map[schema.GroupVersion]int32{}
	for _, v := range versions {
		p := priorityOf(v)
		ofGroup[v.Group], ofVersion[v] = max(ofGroup[v.Group], p.Group), p.Version
	}
	slices.SortFunc(versions, func(a, b schema.GroupVersion) int {
		if a.Group != b.Group {
			return cmp.Or(cmp.Compare(ofGroup[b.Group], ofGroup[a.Group]), strings.Compare(a.Group, b.Group))
		}
		return cmp.Or(cmp.Compare(ofVersion[b], ofVersion[a]), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
	})
	var groups []metav1.APIGroup
	for _, v := range versions {
		entry := metav1.GroupVersionForDiscovery{GroupVersion: v.String(), Version: v.Version}
		if len(groups) == 0 || groups[len(groups)-1].Name != v.Group {
			groups = append(groups, metav1.APIGroup{Name: v.Group, PreferredVersion: entry})
		}
		last := &groups[len(groups)-1]
		last.Versions = append(last.Versions, entry)
	}
	return groups
}

func (c *contents) replyResources(call *Call, v schema.GroupVersion) error {
	if !c.serves(v) {
		return errUnknownGroup
	}
	resources, err := c.apiResources(call.Context(), v)
	if err != nil {
		return err
	}
	return call.Reply(http.StatusOK, &metav1.APIResourceList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: v.String(), APIResources: resources,
	})
}

// apiResources lists a group version by name, with subresources as entries of their own.
func (c *contents) apiResources(ctx context.Context, v schema.GroupVersion) ([]metav1.APIResource, error) {
	if group, ok := c.group(v); ok {
		resources, err := group.Resources(ctx)
		return append([]metav1.APIResource{}, resources...), err
	}
	var list []metav1.APIResource
	add := func(names resource.Names, subresource string, verbs []string, body schema.GroupVersionKind) {
		entry := metav1.APIResource{Name: names.Plural, Namespaced: names.Namespaced, Kind: cmp.Or(body.Kind, names.Kind), Verbs: verbs}
		if subresource == "" {
			entry.SingularName = cmp.Or(names.Singular, strings.ToLower(names.Kind))
			entry.ShortNames, entry.Categories = names.ShortNames, names.Categories
		} else {
			entry.Name += "/" + subresource
		}
		if !body.Empty() && body.GroupVersion() != v {
			entry.Group, entry.Version = body.Group, body.Version
		}
		list = append(list, entry)
	}
	for res := range c.storedIn(v) {
		add(res.Names, "", res.Verbs, res.GVK())
		list[len(list)-1].StorageVersionHash = storageVersionHash(res.Stored().GVK())
		if res.Status != nil {
			add(res.Names, "status", subresourceVerbs, res.GVK())
		}
		if res.Scale != nil {
			add(res.Names, "scale", subresourceVerbs, registry.ScaleKind)
		}
		for _, sub := range res.Subresources {
			add(res.Names, sub.Name, sub.Verbs, res.GVK())
		}
	}
	for _, e := range c.endpoints {
		if e.GroupVersion() == v {
			add(e.Names, e.Subresource, e.Verbs, e.Body)
		}
	}
	slices.SortFunc(list, func(a, b metav1.APIResource) int { return strings.Compare(a.Name, b.Name) })
	return list, nil
}

// storageVersionHash lets a client see that objects are now stored in another version.
func storageVersionHash(kind schema.GroupVersionKind) string {
	sum := sha256.Sum256([]byte(kind.Group + "/" + kind.Version + "/" + kind.Kind))
	return base64.StdEncoding.EncodeToString(sum[:8])
}

func (c *contents) replyAggregated(call *Call, f format, groups []metav1.APIGroup) error {
	list := discoveryv2.APIGroupDiscoveryList{TypeMeta: metav1.TypeMeta{APIVersion: discoveryv2.SchemeGroupVersion.String(), Kind: asDiscovery}}
	for _, g := range groups {
		item := discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: g.Name}}
		for _, v := range g.Versions {
			entry := discoveryv2.APIVersionDiscovery{Version: v.Version, Freshness: discoveryv2.DiscoveryFreshnessStale}
			groupVersion := schema.GroupVersion{Group: g.Name, Version: v.Version}
			if resources, err := c.apiResources(call.Context(), groupVersion); err == nil {
				entry.Freshness, entry.Resources = discoveryv2.DiscoveryFreshnessCurrent, aggregate(groupVersion, resources)
			}
			item.Versions = append(item.Versions, entry)
		}
		list.Items = append(list.Items, item)
	}
	data, err := json.Marshal(list)
	if err != nil {
		return err
	}
	tag := fmt.Sprintf(`"%X"`, sha256.Sum256(data))
	call.W.Header().Set("ETag", tag)
	if call.R.Header.Get("If-None-Match") == tag {
		call.W.WriteHeader(http.StatusNotModified)
		return nil
	}
	return call.sendJSON(http.StatusOK, f, data)
}

// aggregate puts subresources under their resources.
func aggregate(v schema.GroupVersion, flat []metav1.APIResource) []discoveryv2.APIResourceDiscovery {
	var resources []discoveryv2.APIResourceDiscovery
	places := map[string]int{}
	for _, r := range flat {
		name, subresource, _ := strings.Cut(r.Name, "/")
		i, known := places[name]
		if !known {
			places[name] = len(resources)
			i, resources = len(resources), append(resources, discoveryv2.APIResourceDiscovery{
				Resource: name, Scope: discoveryv2.ScopeCluster, ResponseKind: &metav1.GroupVersionKind{},
			})
		}
		entry, kind := &resources[i], &metav1.GroupVersionKind{Group: v.Group, Version: v.Version, Kind: r.Kind}
		if r.Version != "" {
			kind.Group, kind.Version = r.Group, r.Version
		}
		if r.Namespaced {
			entry.Scope = discoveryv2.ScopeNamespace
		}
		if subresource != "" {
			entry.Subresources = append(entry.Subresources, discoveryv2.APISubresourceDiscovery{Subresource: subresource, ResponseKind: kind, Verbs: r.Verbs})
			continue
		}
		entry.ResponseKind, entry.SingularResource, entry.Verbs = kind, r.SingularName, r.Verbs
		entry.ShortNames, entry.Categories = r.ShortNames, r.Categories
	}
	return resources
}
