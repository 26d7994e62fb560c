// Package hosts is upstream's Node authorizer and NodeRestriction, for a kubelet that joined. It
// confines such a host to its nodes, their pods and what those pods use.
//
// A host is also the provisioner of its volumes and hands out its addresses, so it has those rights
// too. Its lists and watches are narrowed rather than refused, so it keeps caches like any kubelet.
package hosts

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// rule is what a host may do with one resource.
type rule struct {
	*resource.Resource
	// verbs are by subresource.
	verbs map[string][]string
	// concerns says whether an object is the host's business. The record is nil for one that does
	// not exist. Without it, all are.
	concerns func(h host, key kube.Key, record *store.Record) bool
}

var (
	read   = []string{"get", "list", "watch"}
	change = []string{"update", "patch"}

	rules = []rule{
		{kinds.Nodes, map[string][]string{"": slices.Concat(read, change, []string{"create"}), "status": change}, host.hasNode},
		{kinds.Pods, map[string][]string{"": slices.Concat(read, []string{"delete"}), "status": change}, host.hasPod},
		{kinds.Secrets, map[string][]string{"": read}, host.usesSecret},
		{kinds.ConfigMaps, map[string][]string{"": read}, host.usesConfigMap},
		{kinds.ServiceAccounts, map[string][]string{"token": {"create"}}, host.usesAccount},
		{kinds.PersistentVolumeClaims, map[string][]string{"": read}, host.usesClaim},
		{kinds.PersistentVolumes, map[string][]string{"": slices.Concat(read, change, []string{"create", "delete"}), "status": change}, host.usesVolume},
		{kinds.ResourceClaims, map[string][]string{"": read}, host.usesDeviceClaim},
		{kinds.Leases, map[string][]string{"": slices.Concat(read, change, []string{"create", "delete"})}, host.usesLease},
		{kinds.Loads, map[string][]string{"": read}, host.sharesLoad},
		{kinds.Events, map[string][]string{"": {"create", "patch"}}, nil},
		{kinds.Services, map[string][]string{"": read}, nil},
		{kinds.PodProfiles, map[string][]string{"": read}, nil},
		{kinds.StorageClasses, map[string][]string{"": read}, nil},
	}
)

// ruleFor returns the rule that has a request's verb, or nil.
func ruleFor(info *request.Info) *rule {
	for i := range rules {
		if r := &rules[i]; r.Group == info.Group && r.Plural == info.Resource && slices.Contains(r.verbs[info.Subresource], info.Verb) {
			return r
		}
	}
	return nil
}

// Guard applies the rules. Its methods take only the requests of users in identity.Hosts, unless they are steps.
type Guard struct {
	objects *registry.Registry

	mu      sync.Mutex
	watches map[*watch]struct{}
}

// New returns a guard.
func New(objects *registry.Registry) *Guard {
	g := &Guard{objects: objects, watches: map[*watch]struct{}{}}
	objects.Table(kinds.Nodes).Follow(g.nodeChanged)
	objects.Table(kinds.Pods).Follow(g.podChanged)
	objects.Table(kinds.PersistentVolumes).Follow(g.volumeChanged)
	return g
}

func (g *Guard) host(user *request.User) host {
	return host{g.objects, strings.TrimPrefix(user.Name, identity.HostPrefix)}
}

// Decide returns whether a host may make a request as it stands and, if there is more to say, why not.
func (g *Guard) Decide(info *request.Info) (allowed bool, reason string) {
	h, r := g.host(info.User), ruleFor(info)
	switch {
	case info.Resource == "":
		return h.mayCall(strings.ToUpper(info.Verb), info.Path), ""
	case r == nil:
		return false, ""
	case r.concerns == nil, info.Verb == "create" && info.Subresource == "":
		return true, "" // Admit looks at what is created
	case info.Name == "":
		return false, "a host reaches only those that concern its own nodes"
	}
	record := g.objects.Table(r.Resource).Get(store.Name(info.Key()))
	// A write to what has gone is told so.
	gone := record == nil && (info.Verb == "delete" || slices.Contains(change, info.Verb))
	if gone || r.concerns(h, info.Key(), record) {
		return true, ""
	}
	return false, "no relationship found between host " + h.name + " and this object"
}

func (h host) mayCall(method, path string) bool {
	return method == http.MethodDelete && path == controlapi.PathMembers+"/"+h.name ||
		method == http.MethodGet && path == controlapi.PathSharers ||
		method == http.MethodPost && (path == controlapi.PathDNS || path == controlapi.PathWalk || path == controlapi.PathCall)
}

// Narrow returns the test of what a host's list or watch may show, or nil if it may make none.
func (g *Guard) Narrow(info *request.Info) func(*store.Record) bool {
	h, r := g.host(info.User), ruleFor(info)
	if r == nil || r.concerns == nil || info.Verb != "list" && info.Verb != "watch" {
		return nil
	}
	return func(record *store.Record) bool { return r.concerns(h, record.Key(), record) }
}

// Shows reports whether a host's get may be shown a change. Of what its pods only use, it is shown
// nothing that a get would not tell it: that object's past may be from before they used it.
func (g *Guard) Shows(get *request.Info, change *store.Change) bool {
	r, version := ruleFor(get), change.Latest()
	if r == nil || r.concerns != nil && !r.concerns(g.host(get.User), version.Key(), version) {
		return false
	}
	return r.Resource == kinds.Pods || r.Resource == kinds.Nodes || change.Old == nil && version == g.objects.Table(r.Resource).Get(version.Name)
}
