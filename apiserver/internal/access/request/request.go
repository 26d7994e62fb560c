// Package request says what an HTTP request asks of the API, and who asks.
package request

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// Names that every cluster has.
const (
	Anonymous            = "system:anonymous"
	Authenticated        = "system:authenticated"
	Unauthenticated      = "system:unauthenticated"
	ServiceAccountPrefix = "system:serviceaccount:"
)

// User is who a request is made as.
type User struct {
	Name, UID string
	Groups    []string
	Extra     map[string][]string
}

// In reports whether the user is a member of the group.
func (u *User) In(group string) bool { return slices.Contains(u.Groups, group) }

// Authenticated adds the group that every user with credentials has, and returns the user.
func (u *User) Authenticated() *User {
	if u.Name != Anonymous && !u.In(Authenticated) && !u.In(Unauthenticated) {
		u.Groups = append(u.Groups, Authenticated)
	}
	return u
}

// Info is one request, as authorization sees it.
type Info struct {
	User *User
	// Agent is the program or, for our own, the part: "kubectl", "scheduler".
	Agent string
	// Verb is an API verb such as list or, outside the resources, the method in lower case.
	Verb  string
	Path  string
	Query url.Values

	// Resource is empty for a path that names none, such as /healthz or /apis/apps/v1.
	Group, Version, Resource, Subresource string
	Namespace, Name                       string
	// Rest is what follows the subresource in the path.
	Rest []string
	// Bootstrap marks the apiserver's writes of the objects that every cluster has.
	Bootstrap bool
	// Awaited marks the watch of a cache that Settle waits for, which must hear how far it has got.
	Awaited bool

	// Witness is nil unless the request is audited.
	Witness Witness

	warnings warnings
}

// Witness hears what the audit log is to say of a request.
type Witness interface {
	// Annotate adds a note, unless there is one under the key.
	Annotate(key, value string)
	// Decoded is shown the object in the request's body.
	Decoded(runtime.Object)
}

// Internal returns the Info of the apiserver's own writes.
func Internal() *Info {
	return &Info{User: &User{Name: identity.APIServer, Groups: []string{identity.Parts, identity.Masters}}, Agent: "apiserver"}
}

// Parse reads a request. Warnings go to the response's header.
func Parse(r *http.Request, response http.Header) *Info {
	info := &Info{Verb: strings.ToLower(r.Method), Path: r.URL.Path, warnings: warnings{header: response}}
	info.Agent, _, _ = strings.Cut(r.UserAgent(), "/")
	if r.URL.RawQuery != "" {
		info.Query = r.URL.Query()
	}

	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) >= 2:
		info.Version, parts = parts[1], parts[2:]
	case parts[0] == "apis" && len(parts) >= 3:
		info.Group, info.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return info
	}
	watchPath := len(parts) > 1 && parts[0] == "watch"
	if watchPath {
		parts = parts[1:]
	}
	if len(parts) >= 2 && parts[0] == "namespaces" {
		info.Namespace = parts[1]
		if len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
			parts = parts[2:]
		}
	}
	for _, into := range [...]*string{&info.Resource, &info.Name, &info.Subresource} {
		if len(parts) > 0 {
			*into, parts = parts[0], parts[1:]
		}
	}
	info.Rest = parts
	if info.Resource != "" {
		info.resolveVerb(r.Method, watchPath)
	}
	return info
}

// Identify says who makes the request. Only a part goes by a part's name.
func (i *Info) Identify(user *User) {
	i.User = user
	if user.In(identity.Parts) {
		i.Agent = strings.TrimPrefix(i.Agent, identity.AgentPrefix)
	}
}

func (i *Info) resolveVerb(method string, watchPath bool) {
	switch method {
	case http.MethodPost:
		i.Verb = "create"
	case http.MethodPut:
		i.Verb = "update"
	case http.MethodDelete:
		if i.Name == "" {
			i.Verb = "deletecollection"
		}
	case http.MethodGet, http.MethodHead:
		switch {
		case watchPath || i.Name == "" && i.Flag("watch"):
			i.Verb = "watch"
		case i.Name == "":
			i.Verb = "list"
		default:
			i.Verb = "get"
		}
		// A role that names objects covers a list or watch of exactly one of them.
		if selector := i.Query.Get("fieldSelector"); i.Name == "" && selector != "" {
			if parsed, err := fields.ParseSelector(selector); err == nil {
				if name, _ := parsed.RequiresExactMatch("metadata.name"); !strings.Contains(name, "/") {
					i.Name = name
				}
			}
		}
	}
}

// Flag reads a boolean query parameter as upstream does: anything but "false" and "0" is true.
func (i *Info) Flag(name string) bool {
	values := i.Query[name]
	return len(values) > 0 && values[0] != "0" && !strings.EqualFold(values[0], "false")
}

// GVR returns the group, version and resource.
func (i *Info) GVR() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: i.Group, Version: i.Version, Resource: i.Resource}
}

// FullResource returns the resource with its subresource, as roles name it.
func (i *Info) FullResource() string {
	if i.Subresource == "" {
		return i.Resource
	}
	return i.Resource + "/" + i.Subresource
}

// Key returns the namespace and name. A Namespace is in none, though authorization puts it in itself.
func (i *Info) Key() types.NamespacedName {
	if i.Group == "" && i.Resource == "namespaces" {
		return types.NamespacedName{Name: i.Name}
	}
	return types.NamespacedName{Namespace: i.Namespace, Name: i.Name}
}
