// Package access is the one authorizer. Every route, and every answer about rights, asks it. Like
// upstream's Node,RBAC it allows what a role allows, and what a host needs to run its own nodes.
package access

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/apiserver/internal/access/hosts"
	"github.com/miniplane/miniplane/apiserver/internal/access/rbac"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/store"
)

// Authorizer decides what a user may do.
type Authorizer struct {
	Registry *registry.Registry
	Roles    *rbac.Authorizer
	Hosts    *hosts.Guard
}

// decide returns whether a request is allowed as it stands, and if there is more to say, why not.
func (a *Authorizer) decide(info *request.Info) (allowed bool, reason string) {
	switch {
	case a.Roles.Allows(info):
		return true, ""
	case info.User.In(identity.Hosts):
		return a.Hosts.Decide(info)
	}
	return false, a.Roles.WhyNot(info)
}

// Authorize returns the error for a request that is not allowed.
func (a *Authorizer) Authorize(info *request.Info) error {
	if allowed, reason := a.decide(info); !allowed {
		return forbidden(info, reason)
	}
	return nil
}

// AuthorizeCall is Authorize, but narrows a host's list or watch to what it may get, rather than refuse it.
func (a *Authorizer) AuthorizeCall(c *rest.Call) error {
	err := a.authorizeCall(c)
	if c.Witness != nil {
		decision, reason := "allow", a.Roles.Why(c.Info)
		if err != nil {
			decision, reason = "forbid", a.Roles.WhyNot(c.Info)
		}
		c.Witness.Annotate("authorization.k8s.io/decision", decision)
		c.Witness.Annotate("authorization.k8s.io/reason", reason)
	}
	return err
}

func (a *Authorizer) authorizeCall(c *rest.Call) error {
	if !c.User.In(identity.Hosts) || a.Roles.Allows(c.Info) {
		return a.Authorize(c.Info)
	}
	c.Visible = a.Hosts.Narrow(c.Info)
	if c.Visible != nil || a.Authorize(c.Info) == nil {
		return nil
	}
	// The host may have heard of a new pod from another apiserver.
	if err := a.Registry.Sync(c.Context()); err != nil {
		return err
	}
	return a.Authorize(c.Info)
}

// Shows reports whether a get, which names an object, may be shown one of its changes.
func (a *Authorizer) Shows(get *request.Info, change *store.Change) bool {
	return a.Roles.Allows(get) || get.User.In(identity.Hosts) && a.Hosts.Shows(get, change)
}

func forbidden(info *request.Info, reason string) error {
	what := fmt.Sprintf("path %q", info.Path)
	if info.Resource != "" {
		what = fmt.Sprintf("resource %q in API group %q at the cluster scope", info.FullResource(), info.Group)
		if info.Namespace != "" {
			what = fmt.Sprintf("resource %q in API group %q in the namespace %q", info.FullResource(), info.Group, info.Namespace)
		}
	}
	if reason != "" {
		what += ": " + reason
	}
	return apierrors.NewForbidden(info.GVR().GroupResource(), info.Name, fmt.Errorf("User %q cannot %s %s", info.User.Name, info.Verb, what))
}
