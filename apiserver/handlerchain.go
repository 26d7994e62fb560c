package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/apiserver/internal/access/auth"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/audit"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/loopback"
)

// requestTimeout bounds a request that is not a stream.
const requestTimeout = time.Minute

// handlerChain is what every request passes before its route: authentication, authorization and the
// limit on requests in flight.
type handlerChain struct {
	server *Server
	router *mux.Router
	// around wrap the route of an authorized call, outermost first.
	around        []func(*rest.Call, rest.Handler) error
	reads, writes chan struct{}
	requests      *prometheus.CounterVec

	// remoteParts counts the watches that our parts hold from other processes.
	remoteParts atomic.Int64
	// serving is read-locked by each request from the network.
	serving sync.RWMutex
}

func newHandlerChain(s *Server) *handlerChain {
	h := &handlerChain{
		server: s,
		router: mux.NewRouter().SkipClean(true),
		reads:  make(chan struct{}, max(1, cmp.Or(s.options.MaxRequestsInflight, defaultReads))),
		writes: make(chan struct{}, max(1, cmp.Or(s.options.MaxMutatingRequestsInflight, defaultWrites))),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "apiserver_request_total", Help: "Requests that were authorized, by their outcome.",
		}, []string{"verb", "group", "resource", "subresource", "code"}),
	}
	s.setup.Registry.MustRegister(h.requests)
	return h
}

// route lets the router, which deals in http.Handlers, hold a rest.Handler.
type route struct {
	http.Handler
	handle rest.Handler
}

// drain waits for the requests from the network, and lets no more in.
func (h *handlerChain) drain() { h.serving.Lock() }

func (h *handlerChain) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.RemoteAddr != loopback.RemoteAddr {
		if !h.serving.TryRLock() {
			panic(http.ErrAbortHandler)
		}
		defer h.serving.RUnlock()
	}
	c := &rest.Call{Info: request.Parse(r, w.Header()), W: w, R: r}
	var record *audit.Record
	defer func() { record.End() }()
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
			panic(cause)
		} else if cause != nil {
			h.server.setup.Log.Error("a request panicked", "path", c.Path, "cause", cause, "stack", string(debug.Stack()))
			c.Fail(apierrors.NewInternalError(fmt.Errorf("%v", cause)))
		}
	}()
	sender, err := h.authenticate(r)
	record = h.server.standIn.Audit.Begin(c, sender, isStream(c))
	if err == nil {
		err = h.checkAccess(c, sender)
	}
	if err != nil {
		c.Fail(err)
		return
	}
	if err := h.dispatchWithinLimits(c); err != nil {
		c.Fail(err)
	}
	h.count(c)
}

func (h *handlerChain) authenticate(r *http.Request) (*request.User, error) {
	if h.server.standIn.Insecure != nil && r.TLS == nil && r.RemoteAddr != loopback.RemoteAddr {
		return &request.User{Name: "system:unsecured", Groups: []string{identity.Masters, request.Authenticated}}, nil
	}
	return h.server.authenticator.Authenticate(r)
}

// checkAccess refuses those who may not. Our own clusters ask a stranger for credentials, where upstream forbids.
func (h *handlerChain) checkAccess(c *rest.Call, sender *request.User) error {
	err := h.authorize(c, sender)
	if err != nil && sender.Name == request.Anonymous && h.server.setup.StandIn == nil {
		return apierrors.NewUnauthorized("Unauthorized")
	}
	return err
}

func (h *handlerChain) authorize(c *rest.Call, sender *request.User) error {
	if err := h.server.members.Admit(c.Context(), sender); err != nil {
		return err
	}
	user, err := auth.Impersonate(sender, c.R.Header, h.server.authorizer.Authorize)
	if err != nil {
		return err
	}
	c.Identify(user)
	return h.server.authorizer.AuthorizeCall(c)
}

// dispatchWithinLimits bounds a call in time, and turns it away if too many are being served. Our own parts and
// node leases always get through, so that a flood does not take the cluster down with it.
func (h *handlerChain) dispatchWithinLimits(c *rest.Call) error {
	if c.Verb == "watch" && c.User.In(identity.Parts) && c.R.RemoteAddr != loopback.RemoteAddr {
		h.remoteParts.Add(1)
		defer h.remoteParts.Add(-1)
	}
	if least := int(h.server.standIn.WatchTimeout / time.Second); least > 0 && c.Verb == "watch" && cmp.Or(c.Query.Get("timeoutSeconds"), "0") == "0" {
		c.Query = c.R.URL.Query()
		c.Query.Set("timeoutSeconds", strconv.Itoa(least+rand.IntN(least)))
	}
	if isStream(c) || c.User.In(identity.Parts) {
		return h.dispatch(c)
	}
	if !h.exempt(c) {
		slots := h.writes
		if c.R.Method == http.MethodGet {
			slots = h.reads
		}
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		default:
			return apierrors.NewTooManyRequests("Too many requests, please try again later.", 1)
		}
	}
	timeout := cmp.Or(h.server.standIn.RequestTimeout, requestTimeout)
	ctx, cancel := context.WithTimeout(c.Context(), timeout)
	defer cancel()
	c.R = c.R.WithContext(ctx)
	// A client that trickles its body, or does not read the reply, must not keep its slot.
	stalled := time.AfterFunc(timeout+time.Second, func() {
		control := http.NewResponseController(c.W)
		_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now())
	})
	defer stalled.Stop()
	return h.dispatch(c)
}

// exempt reports whether a call is served however many others are.
func (h *handlerChain) exempt(c *rest.Call) bool {
	return c.Namespace == corev1.NamespaceNodeLease || isHealthCheck(c.Path) || h.server.setup.StandIn != nil && c.User.In(identity.Masters)
}

func isStream(c *rest.Call) bool {
	switch c.Subresource {
	case "log", "exec", "attach", "portforward":
		return true
	}
	return c.Verb == "watch" || c.Resource == "" && (strings.HasPrefix(c.Path, "/miniplane/") || strings.HasPrefix(c.Path, "/debug/"))
}

func (h *handlerChain) dispatch(c *rest.Call) error {
	var match mux.RouteMatch
	switch {
	case c.Resource != "":
		return h.wrap(c, 0, h.server.api.Serve)
	case h.router.Match(c.R, &match):
		return match.Handler.(route).handle(c)
	case match.MatchErr == mux.ErrMethodMismatch: //nolint:errorlint // the router sets it as it is
		return rest.WrongMethod()
	}
	http.NotFound(c.W, c.R)
	c.Code = http.StatusNotFound
	return nil
}

func (h *handlerChain) wrap(c *rest.Call, depth int, handle rest.Handler) error {
	if depth == len(h.around) {
		return handle(c)
	}
	return h.around[depth](c, func(c *rest.Call) error { return h.wrap(c, depth+1, handle) })
}

func (h *handlerChain) count(c *rest.Call) {
	code := cmp.Or(c.Code, http.StatusOK)
	verb, group, resource, subresource := strings.ToUpper(c.Verb), c.Group, c.Resource, c.Subresource
	if res := h.server.catalog.Resource(c.GVR()); res == nil || code == http.StatusMethodNotAllowed || code == http.StatusNotFound && subresource != "" {
		verb, group, resource, subresource = "", "", "", "" // made-up paths must not grow the metric
	}
	h.requests.WithLabelValues(verb, group, resource, subresource, strconv.Itoa(code)).Inc()
}
