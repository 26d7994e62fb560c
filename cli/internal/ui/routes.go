package ui

import (
	"embed"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/chart"
)

//go:embed page
var files embed.FS

func (s *server) routes() http.Handler {
	page, _ := fs.Sub(files, "page") // the folder is embedded
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.HandleFunc("GET /chart.js", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/javascript")
		_, _ = io.WriteString(w, chart.Script) // a browser that has gone needs no answer
	})
	for pattern, handler := range map[string]http.Handler{
		"GET /overview": answer(s, s.overview), "GET /find": answer(s, s.find), "GET /seek": answer(s, seek),
		"GET /subject": about(s, subjectOf), "GET /flow": about(s, s.flows.view), "GET /why": about(s, present(s.why)),
		"GET /related": about(s, related), "GET /connections": about(s, s.connections), "GET /chart": about(s, s.charts),
		"GET /events": about(s, present(s.events)), "GET /logs": about(s, present(s.logs)), "GET /yaml": about(s, s.yaml),
		"POST /scale": about(s, present(s.scale)), "POST /delete": about(s, present(s.deletePod)), "POST /fault": about(s, present(s.fault)),
		"POST /skip": answer(s, present(s.skip)),
	} {
		mux.Handle(pattern, handler)
	}
	return mux
}

// answer sends a value as JSON, or an error as text.
func answer[T any](s *server, produce func(question) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var value T
		q, err := s.read(r)
		if err == nil {
			value, err = produce(q)
		}
		if err != nil {
			code, text := explain(err)
			http.Error(w, text, code)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // a browser that has gone needs no answer
	})
}

// explain returns an error's cause in words, with 502 if asking again may help, and otherwise 422.
func explain(err error) (code int, text string) {
	var status apierrors.APIStatus
	var refused refusal
	switch {
	case errors.Is(err, mirror.ErrReading):
		return http.StatusBadGateway, "Reading the cluster…"
	case apierrors.IsUnauthorized(err):
		return http.StatusBadGateway, "The cluster no longer accepts your credentials. Renew your kubeconfig, and start `minictl ui` again."
	case errors.As(err, &refused), errors.As(err, &status) && status.Status().Code < http.StatusInternalServerError:
		return http.StatusUnprocessableEntity, err.Error()
	case status != nil:
		return http.StatusBadGateway, "The cluster answers with an error: " + err.Error()
	}
	cause := err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return http.StatusBadGateway, "The cluster does not answer (" + cause.Error() + ")."
}
