package rest

import (
	"errors"
	"net/http"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

var subresourceVerbs = []string{"get", "patch", "update"}

// errUnknownGroup is answered in plain text, as upstream answers it.
var errUnknownGroup = errors.New("unknown group")

// API serves everything under /api and /apis.
type API struct {
	Registry *registry.Registry
	Catalog  *Catalog
	// Authorize is asked when an update or a patch turns out to be a create.
	Authorize func(*request.Info) error
	// Types returns the schema by which fields are owned, for a kind that client-go does not have.
	// Without it they are deduced from the values.
	Types TypeSource
	// Pace, if set, slows writes.
	Pace *Pace
	// Address, if set, is where discovery says that the server is, in place of where it was asked.
	Address string
	// AlwaysPages has a list at resourceVersion 0 heed its limit, as upstream's does without its watch cache.
	AlwaysPages bool

	owners fieldManagers
	// podsSent says that a cache of the parts has been sent all pods.
	podsSent atomic.Bool
}

// Serve answers a call that has been authorized.
func (a *API) Serve(c *Call) error {
	defer a.Pace.begin(c)()
	err := a.route(c)
	if errors.Is(err, errUnknownGroup) {
		http.NotFound(c.W, c.R)
		return nil
	}
	return err
}

func (a *API) route(c *Call) error {
	if c.Resource == "" {
		return a.discover(c)
	}
	contents, version := a.Catalog.contents(), schema.GroupVersion{Group: c.Group, Version: c.Version}
	if group, ok := contents.group(version); ok {
		return group.Handle(c)
	}
	if e := contents.byPath[endpointPath{c.GVR(), c.Subresource}]; e != nil {
		if !e.Namespaced == (c.Key().Namespace != "") {
			return NoSuchPath()
		} else if !slices.Contains(e.Verbs, c.Verb) || e.Subresource == "" && c.Name != "" && c.Verb == "create" {
			return WrongMethod()
		}
		return e.Handle(c)
	}
	res, _ := contents.resource(c.GVR())
	if res == nil && !contents.builtIn[version] {
		return errUnknownGroup
	}
	if err := checkRoute(c, res); err != nil {
		return err
	}
	if res.Deprecation != "" {
		c.Warn(res.Deprecation)
	}
	switch c.Verb {
	case "get":
		return a.get(c, res)
	case "list":
		return a.list(c, res)
	case "watch":
		return a.watch(c, res)
	case "create":
		return a.create(c, res)
	case "update":
		return a.update(c, res)
	case "patch":
		return a.patch(c, res)
	case "delete":
		return a.delete(c, res)
	default:
		return a.deleteCollection(c, res)
	}
}

// checkRoute refuses a path or a verb that the resource does not have.
func checkRoute(c *Call, res *resource.Resource) error {
	if res == nil || len(c.Rest) > 0 {
		return NoSuchPath()
	}
	verbs, namespace := verbsOf(res, c.Subresource), c.Key().Namespace
	reads := c.Verb == "list" || c.Verb == "watch"
	onCollection := c.Verb == "create" || c.Verb == "deletecollection"
	switch {
	case verbs == nil, !res.Namespaced && namespace != "", res.Namespaced && namespace == "" && c.Name != "" && !reads:
		return NoSuchPath()
	case !slices.Contains(verbs, c.Verb), !reads && onCollection == (c.Name != ""), res.Namespaced && namespace == "" && !reads:
		return WrongMethod()
	}
	return nil
}

func verbsOf(res *resource.Resource, subresource string) []string {
	switch {
	case subresource == "":
		return res.Verbs
	case subresource == "status" && res.Status != nil, subresource == "scale" && res.Scale != nil:
		return subresourceVerbs
	}
	for _, sub := range res.Subresources {
		if sub.Name == subresource {
			return sub.Verbs
		}
	}
	return nil
}
