package hosts

import (
	"context"
	"net/http"
	"sync"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Answers tells a host what another kubelet works out from objects that a host may not read.
type Answers struct {
	Registry  *registry.Registry
	Authorize func(*request.Info) error
	// Caches get their first members with the first question about a name.
	Caches *kube.Caches

	once sync.Once
	zone *clusterdns.Zone
}

// ServeSharers answers controlapi.PathSharers.
func (a *Answers) ServeSharers(c *rest.Call) error {
	key := kube.Key{Namespace: c.Query.Get("namespace"), Name: c.Query.Get("name")}
	if err := a.Registry.Sync(c.Context()); err != nil {
		return err
	}
	get := &request.Info{User: c.User, Verb: "get", Group: kinds.Loads.Group, Resource: kinds.Loads.Plural, Namespace: key.Namespace, Name: key.Name}
	if err := a.Authorize(get); err != nil {
		return err
	}
	load, err := registry.Find[*miniplanev1.Load](c.Context(), a.Registry, kinds.Loads, key)
	if err != nil {
		return err
	}
	selector, sharers := selectorOf(load), 0
	for _, pod := range registry.List[*corev1.Pod](a.Registry, kinds.Pods, key.Namespace) {
		if selector.Matches(labels.Set(pod.Labels)) && podstate.Ready(pod) && !podstate.Terminating(pod) {
			sharers++
		}
	}
	return rest.ReplyJSON(c, http.StatusOK, sharers)
}

// ServeDNS answers controlapi.PathDNS.
func (a *Answers) ServeDNS(c *rest.Call) error {
	body, err := c.Body()
	if err != nil {
		return err
	}
	var question dns.Msg
	if err := question.Unpack(body); err != nil {
		return apierrors.NewBadRequest("the body is not a DNS message: " + err.Error())
	}
	a.once.Do(func() { a.zone = clusterdns.New(a.Caches) })
	if err := a.catchUp(c.Context()); err != nil {
		return err
	}
	answer, err := a.zone.Answer(&question).Pack()
	if err != nil {
		return err
	}
	c.W.Header().Set("Content-Type", clusterdns.MediaType)
	_, _ = c.W.Write(answer) // a client that has gone needs no answer
	return nil
}

func (a *Answers) catchUp(ctx context.Context) error {
	if err := a.Registry.Sync(ctx); err != nil {
		return err
	}
	return a.Caches.Reach(ctx, func(resource schema.GroupVersionResource) int64 {
		return a.Registry.Store.Table(resource.GroupResource()).Latest()
	})
}
