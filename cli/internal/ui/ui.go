// Package ui serves the web page: the cluster, the flow of writes to an object, and a few actions.
//
// It listens on loopback and acts with the user's own credentials, so every path starts with a
// secret, and a request must name this server as its Host and its Origin.
package ui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/chart"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

//go:embed page
var files embed.FS

type server struct {
	client *kube.Client
	kinds  kinds
	live   *live
	flows  *flows
}

// Serve runs the page on a port of 127.0.0.1, or a free one for 0, until ctx ends. It calls ready
// with the page's address.
func Serve(ctx context.Context, client *kube.Client, port int, ready func(url string)) error {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return fmt.Errorf("%w: choose another --port", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	caches := kube.NewCaches(client, slog.New(slog.DiscardHandler))
	s := &server{client: client, kinds: follow(caches), live: newLive(caches), flows: &flows{ctx: ctx, client: client, traces: map[string]*trace{}}}
	defer caches.Wait()
	defer cancel()
	caches.Start(ctx)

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
		given, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		origin := r.Header.Get("Origin")
		if r.Host != host || origin != "http://"+host && (origin != "" || r.Method != http.MethodGet) ||
			subtle.ConstantTimeCompare([]byte(given), []byte(secret)) != 1 {
			http.Error(w, "Open the address that `minictl ui` printed.", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func (s *server) routes() http.Handler {
	page, _ := fs.Sub(files, "page") // the folder is embedded
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.HandleFunc("GET /chart.js", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/javascript")
		_, _ = io.WriteString(w, chart.Script) // a browser that has gone needs no answer
	})
	mux.Handle("GET /overview", answer(s.overview))
	for name, view := range map[string]http.Handler{
		"GET /why": about(s, s.why), "GET /flow": about(s, s.flows.latest), "GET /owns": about(s, s.owns), "GET /yaml": about(s, s.yaml),
		"GET /events": about(s, s.events), "GET /logs": about(s, s.logs), "GET /chart": about(s, s.charts),
		"POST /scale": about(s, s.scale), "POST /delete": about(s, s.deletePod), "POST /fault": about(s, s.fault),
	} {
		mux.Handle(name, view)
	}
	mux.Handle("POST /skip", answer(s.skip))
	return mux
}

// answer sends a value as JSON, or an error as text: with 502 if the cluster could not be reached.
func answer[T any](produce func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		value, err := produce(r)
		var refusal apierrors.APIStatus
		switch {
		case errors.As(err, &refusal):
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		case err != nil:
			http.Error(w, err.Error(), http.StatusBadGateway)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(value) // a browser that has gone needs no answer
		}
	})
}

// about is answer for a request that names an object by kind, namespace and name.
func about[T any](s *server, produce func(*http.Request, subject) (T, error)) http.Handler {
	return answer(func(r *http.Request) (none T, err error) {
		o, err := s.kinds.subject(ref{r.FormValue("kind"), r.FormValue("namespace"), r.FormValue("name")})
		if err != nil {
			return none, err
		}
		return produce(r, o)
	})
}
