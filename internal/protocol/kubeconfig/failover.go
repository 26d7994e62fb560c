package kubeconfig

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
)

// Failover sends requests to whichever of a cluster's apiservers answers.
type Failover struct {
	mu    sync.Mutex
	hosts []string // the one in use is first
}

// NewFailover returns one that starts with the first of the servers.
func NewFailover(first string, others []string) *Failover {
	f := &Failover{}
	f.SetServers(append([]string{first}, others...))
	return f
}

// SetServers replaces the list. The server in use stays so until it fails.
func (f *Failover) SetServers(servers []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	hosts := slices.Clone(f.hosts[:min(1, len(f.hosts))])
	for _, server := range servers {
		if parsed, err := url.Parse(server); err == nil && parsed.Host != "" && !slices.Contains(hosts, parsed.Host) {
			hosts = append(hosts, parsed.Host)
		}
	}
	f.hosts = hosts
}

func (f *Failover) list() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.hosts
}

// demote puts a host last, unless another request has done so.
func (f *Failover) demote(host string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hosts[0] == host {
		f.hosts = append(slices.Clone(f.hosts[1:]), host)
	}
}

// Wrap is for rest.Config.Wrap.
func (f *Failover) Wrap(next http.RoundTripper) http.RoundTripper { return failoverTransport{f, next} }

type failoverTransport struct {
	*Failover
	next http.RoundTripper
}

// WrappedRoundTripper lets client-go find the TLS settings underneath.
func (t failoverTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// RoundTrip tries the next server only if that can't make a write twice.
func (t failoverTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	hosts := t.list()
	if len(hosts) < 2 {
		return t.next.RoundTrip(r)
	}
	for i, host := range hosts {
		attempt := r.Clone(r.Context())
		attempt.URL.Host, attempt.Host = host, host
		if i > 0 && r.GetBody != nil {
			var err error
			if attempt.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err := t.next.RoundTrip(attempt)
		if r.Context().Err() != nil || err == nil && response.StatusCode != http.StatusServiceUnavailable {
			return response, err
		}
		t.demote(host)
		var refused *net.OpError
		unsent := errors.As(err, &refused) && refused.Op == "dial" && (r.Body == nil || r.GetBody != nil)
		// Removing a member twice does no harm, and a control node leaves its own removal to another.
		repeatable := r.Method == http.MethodGet || strings.HasPrefix(r.URL.Path, controlapi.PathMembers)
		if i == len(hosts)-1 || !unsent && !repeatable {
			return response, err
		}
		if response != nil {
			_ = response.Body.Close() // it is not going to be read
		}
	}
	return nil, errors.New("no apiserver is known")
}
