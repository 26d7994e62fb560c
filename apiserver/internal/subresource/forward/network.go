package forward

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Network carries pods' connections between kubelets, and tells of them. Each route answers only those
// who may get the pod that is asked about, or that asks.
type Network struct {
	Kubelets  *Kubelets
	Authorize func(*request.Info) error
	// Caches get their members with the first walk, which only a host that joined asks for.
	Caches *kube.Caches
}

// pod returns the pod that the query names, if the caller may get it.
func (n *Network) pod(c *rest.Call) (*corev1.Pod, error) {
	key := kube.Key{Namespace: c.Query.Get("namespace"), Name: c.Query.Get("name")}
	if err := n.Kubelets.registry.Sync(c.Context()); err != nil {
		return nil, err
	}
	if err := n.Authorize(&request.Info{User: c.User, Verb: "get", Resource: kinds.Pods.Plural, Namespace: key.Namespace, Name: key.Name}); err != nil {
		return nil, err
	}
	return registry.Find[*corev1.Pod](c.Context(), n.Kubelets.registry, kinds.Pods, key)
}

func bodyOf[T any](c *rest.Call) (value T, _ error) {
	body, err := c.Body()
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, apierrors.NewBadRequest("the body can't be read: " + err.Error())
	}
	return value, nil
}

// ServeWalk answers controlapi.PathWalk.
func (n *Network) ServeWalk(c *rest.Call) error {
	from, err := n.pod(c)
	if err != nil {
		return err
	}
	attempt, err := bodyOf[netpath.Attempt](c)
	if err != nil {
		return err
	}
	cluster := netpath.NewCached(n.Caches)
	err = n.Caches.Reach(c.Context(), func(resource schema.GroupVersionResource) int64 {
		return n.Kubelets.registry.Store.Table(resource.GroupResource()).Latest()
	})
	if err != nil {
		return err
	}
	outcome := netpath.Walk(cluster, from, attempt)
	if outcome.Result != netpath.Arrives {
		outcome.Pods, outcome.Node = nil, "" // a host learns only of the pods that its own can reach
	}
	return rest.ReplyJSON(c, http.StatusOK, outcome)
}

// ServeCall answers controlapi.PathCall. It asks the policies again, since a host that joined is not trusted to have.
func (n *Network) ServeCall(c *rest.Call) error {
	from, err := n.pod(c)
	if err != nil {
		return err
	}
	call, err := bodyOf[controlapi.PodCall](c)
	if err != nil {
		return err
	}
	to, err := registry.Find[*corev1.Pod](c.Context(), n.Kubelets.registry, kinds.Pods, call.To)
	if err != nil {
		return err
	}
	rules, client, server := storedRules{n.Kubelets.registry}, netpath.PeerOf(from), netpath.PeerOf(to)
	port := netpath.Port{Number: call.Port, Protocol: call.Protocol}
	if !netpath.Egress(rules, client, server, port).Allowed() || !netpath.Ingress(rules, client, server, port).Allowed() {
		return apierrors.NewForbidden(kube.Pods.GroupResource(), to.Name, errors.New("a NetworkPolicy drops this connection"))
	}
	return n.answer(c, to, call.Call)
}

// ServeListener answers controlapi.PathListener.
func (n *Network) ServeListener(c *rest.Call) error {
	pod, err := n.pod(c)
	if err != nil {
		return err
	}
	port, err := strconv.ParseUint(c.Query.Get("port"), 10, 16)
	if err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("invalid port %q", c.Query.Get("port")))
	}
	call := kubeletapi.Call{Port: int32(port), Protocol: corev1.Protocol(c.Query.Get("protocol")), Targeted: c.Flag("targeted")}
	return n.answer(c, pod, call)
}

func (n *Network) answer(c *rest.Call, pod *corev1.Pod, call kubeletapi.Call) error {
	if pod.Spec.NodeName == "" {
		return noHost(pod)
	}
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	node, endpoint, err := n.Kubelets.kubeletOf(ctx, pod)
	if err != nil {
		return err
	}
	question, err := json.Marshal(call)
	if err != nil {
		return err
	}
	body, err := n.Kubelets.send(ctx, endpoint, http.MethodPost, url.URL{Path: podPath(kubeletapi.PathCall, pod)}, bytes.NewReader(question))
	if err != nil {
		return unreachable(node.Name, err)
	}
	defer body.Close()
	var answer kubeletapi.Answer
	if err := json.NewDecoder(body).Decode(&answer); err != nil {
		return unreachable(node.Name, err)
	}
	return rest.ReplyJSON(c, http.StatusOK, answer)
}
