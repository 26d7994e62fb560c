package server

import (
	"errors"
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

	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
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
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	lines, wait := log.Read()
	lines = lines[max(int64(len(lines))-options.tailLines, 0):]
	for {
		text := options.format(lines)
		text = text[:min(int64(len(text)), options.limitBytes)]
		options.limitBytes -= int64(len(text))
		_, _ = io.WriteString(w, text) // a caller that has gone ends the request's context
		if !options.follow || wait == nil || options.limitBytes == 0 {
			return nil
		}
		if err := http.NewResponseController(w).Flush(); err != nil {
			return nil
		}
		wait(r.Context())
		if r.Context().Err() != nil {
			return nil
		}
		lines, wait = log.Read()
	}
}

func (o *logOptions) format(lines []lifecycle.Line) string {
	var text strings.Builder
	for _, line := range lines {
		if line.At.Before(o.since) {
			continue
		}
		if o.timestamps {
			text.WriteString(line.At.UTC().Format(timestampLayout) + " ")
		}
		text.WriteString(line.Text + "\n")
	}
	return text.String()
}

func parseLogOptions(query url.Values, now time.Time) (logOptions, error) {
	options := logOptions{
		follow: flag(query, "follow"), previous: flag(query, "previous"), timestamps: flag(query, "timestamps"),
		tailLines: math.MaxInt64, limitBytes: math.MaxInt64,
	}
	var sinceSeconds int64
	for _, number := range []struct {
		name  string
		least int64
		into  *int64
	}{{"tailLines", 0, &options.tailLines}, {"limitBytes", 1, &options.limitBytes}, {"sinceSeconds", 1, &sinceSeconds}} {
		if !query.Has(number.name) {
			continue
		}
		var err error
		*number.into, err = strconv.ParseInt(query.Get(number.name), 10, 64)
		if err != nil || *number.into < number.least {
			return options, fmt.Errorf("%s must be a whole number of at least %d, not %q", number.name, number.least, query.Get(number.name))
		}
	}
	switch {
	case sinceSeconds > 0 && query.Has("sinceTime"):
		return options, errors.New("at most one of sinceTime and sinceSeconds may be given")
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
