package network

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"sync"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/idle"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/host"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// cluster is what the network knows beyond this kubelet's containers. A method with a process may block it.
type cluster interface {
	// prepare comes before each use of answer and walk.
	prepare(p *kernel.Proc) error
	answer(p *kernel.Proc, question *dns.Msg) (*dns.Msg, error)
	walk(p *kernel.Proc, from *corev1.Pod, a netpath.Attempt) (netpath.Outcome, error)
	// call reaches a pod of another kubelet.
	call(p *kernel.Proc, call controlapi.PodCall) (kubeletapi.Answer, error)
	services(namespace string) []*corev1.Service
	// runs reports whether a node is this kubelet's.
	runs(node string) bool
}

// apiCluster reads caches, which are added for the first connection since most kubelets never see one. A host
// that joined is shown neither endpoints nor others' pods, and asks the apiserver.
type apiCluster struct {
	r      *runner.Runner
	kernel *kernel.Kernel
	host   *host.Host
	ctx    context.Context

	nodes        *kube.Cache[*corev1.Node]
	serviceCache *kube.Cache[*corev1.Service]
	views        func() (*netpath.Cached, *clusterdns.Zone)
	// filled is under the kernel's lock.
	filled bool
}

func newAPICluster(r *runner.Runner, k *kernel.Kernel, h *host.Host) *apiCluster {
	ctx, stop := context.WithCancel(context.Background())
	r.Serve(func(running context.Context) error {
		<-running.Done()
		stop()
		return nil
	})
	return &apiCluster{
		r: r, kernel: k, host: h, ctx: ctx, nodes: kube.CacheOf(r.Caches, kube.Nodes), serviceCache: kube.CacheOf(r.Caches, kube.Services),
		views: sync.OnceValues(func() (*netpath.Cached, *clusterdns.Zone) {
			return netpath.NewCached(r.Caches), clusterdns.New(r.Caches)
		}),
	}
}

// await blocks a process, and not the kernel, for something that takes real time. A skip waits for it.
func (c *apiCluster) await(p *kernel.Proc, f func(context.Context) error) error {
	var (
		failure error
		done    bool
		ended   kernel.Cond
	)
	c.r.Idle.Begin(idle.Foreground)
	go func() {
		defer c.r.Idle.End(idle.Foreground)
		ctx, cancel := context.WithTimeout(c.ctx, kube.Patience)
		defer cancel()
		err := f(ctx)
		c.kernel.Post(func() {
			failure, done = err, true
			ended.Wake()
		})
	}()
	for !done {
		p.Wait(&ended, kernel.Forever)
	}
	return failure
}

func (c *apiCluster) prepare(p *kernel.Proc) error {
	if c.filled || c.host.Joined {
		return nil
	}
	err := c.await(p, func(ctx context.Context) error {
		cached, _ := c.views()
		return cached.Fill(ctx)
	})
	c.filled = c.filled || err == nil
	return err
}

func (c *apiCluster) answer(p *kernel.Proc, question *dns.Msg) (*dns.Msg, error) {
	if !c.host.Joined {
		_, zone := c.views()
		return zone.Answer(question), nil
	}
	body, err := question.Pack()
	if err != nil {
		return nil, err
	}
	reply, err := c.ask(p, kube.Request{Method: http.MethodPost, Path: controlapi.PathDNS, Body: body, ContentType: clusterdns.MediaType})
	if err != nil {
		return nil, err
	}
	answer := new(dns.Msg)
	return answer, answer.Unpack(reply)
}

func (c *apiCluster) walk(p *kernel.Proc, from *corev1.Pod, a netpath.Attempt) (netpath.Outcome, error) {
	if !c.host.Joined {
		cached, _ := c.views()
		return netpath.Walk(cached, from, a), nil
	}
	return post[netpath.Outcome](c, p, controlapi.PathWalk, a)
}

func (c *apiCluster) call(p *kernel.Proc, call controlapi.PodCall) (kubeletapi.Answer, error) {
	return post[kubeletapi.Answer](c, p, controlapi.PathCall, call)
}

// post asks the apiserver on behalf of a process's pod.
func post[Reply, Body any](c *apiCluster, p *kernel.Proc, path string, body Body) (reply Reply, _ error) {
	query := url.Values{"namespace": {p.Box.Pod.Namespace}, "name": {p.Box.Pod.Name}}
	data, err := json.Marshal(body)
	if err == nil {
		data, err = c.ask(p, kube.Request{Method: http.MethodPost, Path: path, Query: query, Body: data, ContentType: "application/json"})
	}
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	return reply, err
}

func (c *apiCluster) ask(p *kernel.Proc, request kube.Request) ([]byte, error) {
	var reply []byte
	err := c.await(p, func(ctx context.Context) (err error) {
		reply, err = c.r.Client.Bytes(ctx, request)
		return err
	})
	return reply, err
}

func (c *apiCluster) services(namespace string) []*corev1.Service {
	return c.serviceCache.InNamespace(namespace)
}

func (c *apiCluster) runs(name string) bool {
	node, ok := c.nodes.Named(name)
	return ok && c.host.Runs(node)
}
