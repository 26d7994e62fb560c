// Package ui serves the web page: the cluster now and as it was, all about one object, and a few actions.
//
// It listens on loopback and acts with the user's own credentials, so every path starts with a
// secret, and a request must name this server as its Host and its Origin.
package ui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

type server struct {
	client *kube.Client
	mirror *mirror.Mirror
	flows  *flows
	// clock is the last time that the cluster has told.
	clock atomic.Pointer[time.Time]
}

// Serve runs the page on a port of 127.0.0.1, or a free one for 0, until ctx ends. It calls ready
// with the page's address.
func Serve(ctx context.Context, client *kube.Client, port int, ready func(url string)) error {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return fmt.Errorf("%w: choose another --port", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	s := &server{client: client, mirror: mirror.New(), flows: &flows{ctx: ctx, client: client, traces: map[mirror.ID]*trace{}}}
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { s.mirror.Run(ctx, client) })

	host, secret := listener.Addr().String(), rand.Text()
	web := &http.Server{
		Handler: guard(host, secret, s.routes()), ReadHeaderTimeout: 10 * time.Second,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	context.AfterFunc(ctx, func() { _ = web.Close() }) // nothing is left to tell of a failure
	ready("http://" + host + "/" + secret + "/")
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func guard(host, secret string, next http.Handler) http.Handler {
	next = http.StripPrefix("/"+secret, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		given, _, slash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		origin := r.Header.Get("Origin")
		if r.Host != host || origin != "http://"+host && (origin != "" || r.Method != http.MethodGet) ||
			subtle.ConstantTimeCompare([]byte(given), []byte(secret)) != 1 {
			http.Error(w, "This is not the address that `minictl ui` printed. It prints a new one at each start: open that.", http.StatusForbidden)
			return
		}
		if !slash { // the page's other paths are relative
			http.Redirect(w, r, "/"+secret+"/", http.StatusFound)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}
