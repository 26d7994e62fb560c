package trace

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// ServePastObject answers controlapi.PathPastObject.
func (t Tracer) ServePastObject(c *rest.Call) error {
	name := schema.ParseGroupResource(c.Query.Get("resource"))
	kind, known := t.storedKinds()[name]
	key := kube.Key{Namespace: c.Query.Get("namespace"), Name: c.Query.Get("name")}
	get := &request.Info{User: c.User, Verb: "get", Group: name.Group, Resource: name.Resource, Name: key.Name}
	switch {
	case !known || kind.Namespaced:
		get.Namespace = key.Namespace
	case name == kube.Namespaces.GroupResource():
		get.Namespace, key.Namespace = key.Name, ""
	default:
		key.Namespace = ""
	}
	// Only roles count: what a host may get now, it need not have been shown then.
	if !t.Authorizer.Roles.Allows(get) {
		return apierrors.NewForbidden(name, key.Name, fmt.Errorf("User %q cannot get it", c.User.Name))
	}
	revision, err := number(c, "revision")
	switch {
	case err != nil:
		return err
	case !kind.Journaled:
		return apierrors.NewBadRequest(fmt.Sprintf("the journal holds no %q: give a plural with its group, such as deployments.apps", name))
	case revision == 0 || key.Name == "" || kind.Namespaced && key.Namespace == "":
		return apierrors.NewBadRequest("give the parameters revision, name and, for this resource, perhaps namespace")
	}
	record := t.Registry.Store.Table(name).Get(store.Name(key))
	if err := t.Registry.Sync(c.Context()); err != nil {
		return err
	}
	floor, changes := t.Registry.Store.Journal.Kept()
	if revision < floor {
		return apierrors.NewResourceExpired(fmt.Sprintf("the journal begins at revision %d, after %d", floor, revision))
	}
	for _, change := range slices.Backward(changes) {
		if change.Resource != name || change.Latest().Name != store.Name(key) {
			continue
		}
		if change.Revision <= revision {
			record = change.New
			break
		}
		record = change.Old
	}
	// Whoever may get one name must not reach another namespace's by a slash in it.
	if record == nil || record.Key() != key {
		return apierrors.NewNotFound(name, key.Name)
	}
	res := t.Catalog.Find(name)
	if res == nil { // its definition has gone
		return rest.ReplyJSON(c, http.StatusOK, json.RawMessage(record.Object))
	}
	o, err := registry.Decode(c.Context(), res, record)
	if err != nil {
		return err
	}
	return rest.ReplyJSON(c, http.StatusOK, o)
}
