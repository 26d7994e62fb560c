package aggregate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

const discoveryTimeout = 5 * time.Second

// aggregatorUser is who asks a server about itself.
var aggregatorUser = &request.User{Name: "system:kube-aggregator", Groups: []string{identity.Masters}}

// forwarded returns the group version that an APIService's server stands behind.
func (g *Aggregator) forwarded(s *apiService) rest.Group {
	return rest.Group{
		GroupVersion: versionOf(s),
		Handle:       func(c *rest.Call) error { return g.outcome(c.Context(), s, g.forward(c, s)) },
		Resources: func(ctx context.Context) ([]metav1.APIResource, error) {
			list, err := ask[metav1.APIResourceList](ctx, g, s, targetOf(s).Path)
			if err := g.outcome(ctx, s, err); err != nil {
				return nil, err
			}
			return list.APIResources, nil
		},
	}
}

// broken returns a group version that is listed, and whose every request fails, as upstream. It hides none
// of ours, since a simulated pod is all that it waits for.
func broken(s *apiService, fault *condition) rest.Group {
	err := unavailable(s, errors.New(fault.Message))
	return rest.Group{
		GroupVersion: versionOf(s),
		Fallback:     true,
		Handle:       func(*rest.Call) error { return err },
		Resources:    func(context.Context) ([]metav1.APIResource, error) { return nil, err },
	}
}

// outcome returns the error that a call to a server is for the client. If the call belies the APIService's
// condition, that is checked at once.
func (g *Aggregator) outcome(ctx context.Context, s *apiService, err error) error {
	if ctx.Err() == nil && helper.IsAPIServiceConditionTrue(s, apiregistrationv1.Available) != (err == nil) {
		g.task.Wake()
	}
	if err != nil {
		return unavailable(s, err)
	}
	return nil
}

func unavailable(s *apiService, cause error) error {
	return apierrors.NewServiceUnavailable(fmt.Sprintf("APIService %q is unavailable: %v", s.Name, cause))
}

// ask reads what a server says of itself. Every client waits for that, so one that has timed out is
// not asked until a check finds it again.
func ask[T any](ctx context.Context, g *Aggregator, s *apiService, path string) (*T, error) {
	if _, silent := g.silent.Load(s.Name); silent {
		return nil, fmt.Errorf("no answer within %s: %w", discoveryTimeout, context.DeadlineExceeded)
	}
	target, header := targetOf(s), http.Header{}
	target.Path = path
	identify(header, aggregatorUser)
	return backend.Exchange[T](ctx, g.caller, target, discoveryTimeout, nil, header)
}

// reach returns the address of an APIService's discovery, and the way there.
func (g *Aggregator) reach(s *apiService) (*url.URL, *http.Transport, error) {
	address, err := g.caller.Locate(targetOf(s))
	if err != nil {
		return nil, nil, err
	}
	transport, err := g.caller.Transport(targetOf(s))
	return address, transport, err
}

func (g *Aggregator) forward(c *rest.Call, s *apiService) error {
	address, transport, err := g.reach(s)
	if err != nil {
		return err
	}
	proxy := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: address.Scheme, Host: address.Host})
			identify(r.Out.Header, c.User)
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = cause },
	}
	proxy.ServeHTTP(c.W, c.R)
	return err
}

// identify puts a user in place of whatever the headers say of one.
func identify(header http.Header, user *request.User) {
	for name := range header {
		if name == "Authorization" || strings.HasPrefix(name, "Impersonate-") || strings.HasPrefix(name, "X-Remote-") {
			delete(header, name)
		}
	}
	header["X-Remote-User"], header["X-Remote-Group"] = []string{user.Name}, user.Groups
	if user.UID != "" {
		header.Set("X-Remote-Uid", user.UID)
	}
	for key, values := range user.Extra {
		header["X-Remote-Extra-"+url.QueryEscape(key)] = values
	}
}
