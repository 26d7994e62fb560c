// Package forward reaches the kubelets for what is not stored: logs, exec, ports and usage. It dials only
// the real address that a kubelet has registered on a node, and trusts only the certificate that it
// registered with it. Simulated addresses are never dialled: what is for a pod goes to its kubelet.
package forward

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
)

// patience is how long a kubelet may take to connect, and to answer for its usage.
const patience = 10 * time.Second

// Dial connects to an address, or refuses one that the apiserver may not reach.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Kubelets is the way to every kubelet.
type Kubelets struct {
	registry    *registry.Registry
	certificate tls.Certificate
	dial        Dial
	nearby      *kubeletapi.Nearby
	endpoints   func() []kubeletapi.Endpoint

	// turn rotates the proxy among a Service's endpoints.
	turn atomic.Uint64

	mu         sync.Mutex
	transports map[kubeletapi.Endpoint]*http.Transport
}

// New returns a client that shows kubelets the apiserver's certificate.
func New(r *registry.Registry, certificate tls.Certificate, dial Dial, nearby *kubeletapi.Nearby) *Kubelets {
	return &Kubelets{
		registry: r, certificate: certificate, dial: dial, nearby: nearby, transports: map[kubeletapi.Endpoint]*http.Transport{},
		endpoints: registry.Derive(r, kinds.Nodes, func(nodes []*corev1.Node) (all []kubeletapi.Endpoint) {
			for _, node := range nodes {
				if e, ok := kubeletapi.EndpointOf(node); ok && !slices.Contains(all, e) {
					all = append(all, e)
				}
			}
			return all
		}),
	}
}

// Close drops the idle connections.
func (k *Kubelets) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, t := range k.transports {
		t.CloseIdleConnections()
	}
}

func (k *Kubelets) transport(e kubeletapi.Endpoint) *http.Transport {
	registered := k.endpoints()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.transports[e] == nil {
		for old, t := range k.transports {
			if !slices.Contains(registered, old) {
				t.CloseIdleConnections()
				delete(k.transports, old)
			}
		}
		k.transports[e] = &http.Transport{
			TLSClientConfig: e.TLS(k.certificate), TLSHandshakeTimeout: patience,
			MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute, DisableCompression: true,
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				return k.dial(ctx, network, address)
			},
		}
	}
	return k.transports[e]
}

// Volumes returns a tar of the volumes of the kubelet that runs a node.
func (k *Kubelets) Volumes(ctx context.Context, node *corev1.Node) (io.ReadCloser, error) {
	e, ok := kubeletapi.EndpointOf(node)
	if !ok {
		return nil, errors.New("it has registered no address")
	}
	return k.get(ctx, e, kubeletapi.PathVolumes, nil)
}

func (k *Kubelets) get(ctx context.Context, e kubeletapi.Endpoint, path string, query url.Values) (io.ReadCloser, error) {
	return k.send(ctx, e, http.MethodGet, url.URL{Path: path, RawQuery: query.Encode()}, nil)
}

func (k *Kubelets) send(ctx context.Context, e kubeletapi.Endpoint, method string, target url.URL, body io.Reader) (io.ReadCloser, error) {
	target.Scheme, target.Host = "https", e.Address
	request, err := http.NewRequestWithContext(ctx, method, target.String(), body)
	if err != nil {
		return nil, err
	}
	response, err := k.transport(e).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("it answers %s", response.Status), response.Body.Close())
	}
	return response.Body, nil
}

func unreachable(node string, cause error) error {
	return apierrors.NewServiceUnavailable(fmt.Sprintf("the kubelet of node %s does not answer: %v", node, cause))
}
