package server

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/miniplane/miniplane/kubelet/internal/logs"
)

// timestampLayout is RFC 3339 with all nine digits, as upstream prints it.
const timestampLayout = "2006-01-02T15:04:05.000000000Z07:00"

type logOptions struct {
	follow, previous, timestamps bool
	since                        time.Time
	tailLines, limitBytes        int64
}

func (s *Server) logs(w http.ResponseWriter, r *http.Request) error {
	options, err := parseLogOptions(r.URL.Query(), s.r.Clock.Now())
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	log, err := s.pods.OpenLog(podOf(r), r.PathValue("container"), options.previous)
	if err != nil {
		return err
	}
	stream := func(ctx context.Context, send func(string) error) {
		lines, next, more := log.Read(0)
		lines = lines[max(int64(len(lines))-options.tailLines, 0):]
		for {
			text := options.format(lines)
			text = text[:min(int64(len(text)), options.limitBytes)]
			options.limitBytes -= int64(len(text))
			if send(text) != nil || !options.follow || more == nil || options.limitBytes == 0 {
				return
			}
			select {
			case <-more:
			case <-ctx.Done():
				return
			}
			lines, next, more = log.Read(next)
		}
	}
	if wsstream.IsWebSocketRequest(r) {
		streamToSocket(w, r, stream)
		return nil
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	stream(r.Context(), func(text string) error {
		if _, err := io.WriteString(w, text); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	})
	return nil
}

func (o *logOptions) format(lines []logs.Line) string {
	var text strings.Builder
	for _, line := range lines {
		if line.At.Before(o.since) {
			continue
		}
		if o.timestamps {
			text.WriteString(line.At.UTC().Format(timestampLayout) + " ")
		}
		text.WriteString(line.Text)
	}
	return text.String()
}

func parseLogOptions(query url.Values, now time.Time) (logOptions, error) {
	options := logOptions{
		follow: flag(query, "follow"), previous: flag(query, "previous"), timestamps: flag(query, "timestamps"),
		tailLines: math.MaxInt64, limitBytes: math.MaxInt64,
	}
	var sinceSeconds int64
	for name, into := range map[string]*int64{"tailLines": &options.tailLines, "limitBytes": &options.limitBytes, "sinceSeconds": &sinceSeconds} {
		if !query.Has(name) {
			continue
		}
		number, err := strconv.ParseUint(query.Get(name), 10, 63)
		if err != nil {
			return options, fmt.Errorf("%s must be a whole number: %w", name, err)
		}
		*into = int64(number)
	}
	switch {
	case sinceSeconds > 0:
		options.since = now.Add(-time.Duration(min(sinceSeconds, math.MaxUint32)) * time.Second)
	case query.Has("sinceTime"):
		var err error
		options.since, err = time.Parse(time.RFC3339, query.Get("sinceTime"))
		if err != nil {
			return options, fmt.Errorf("sinceTime must be in RFC 3339 form: %w", err)
		}
	}
	return options, nil
}

// flag reads a boolean parameter as the API does: given, it is true unless it is 0 or false.
func flag(query url.Values, name string) bool {
	return query.Has(name) && !slices.Contains([]string{"0", "false"}, strings.ToLower(query.Get(name)))
}
