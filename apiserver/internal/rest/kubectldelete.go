package rest

import (
	"context"
	"time"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/store"
)

// goingTime is wall time, and longer than it takes a pod to go that stops at once.
const goingTime = time.Second

// letGo holds the get with which `kubectl delete` begins to wait for an object, while that is about to go.
//
// After that get, kubectl 1.34 lists by name, and waits for whatever it finds to be deleted. If a StatefulSet
// has replaced its pod in between, it waits for ever. On upstream a pod takes too long to stop for that to
// be likely; here the replacement comes within the same few milliseconds.
func (a *API) letGo(c *Call, res *resource.Resource) {
	if c.R.Header.Get("Kubectl-Command") != "kubectl delete" {
		return
	}
	ctx, cancel := context.WithTimeout(c.Context(), goingTime)
	defer cancel()
	for {
		revision := a.Registry.Store.Revision()
		record := a.Registry.Table(res).Get(store.Name(c.Key()))
		if record == nil {
			return
		}
		o, err := registry.Shared[resource.Object](ctx, res, record)
		if err != nil || o.GetDeletionTimestamp() == nil || a.Registry.Store.Reach(ctx, revision+1) != nil {
			return
		}
	}
}
