package timeline

import (
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
)

func (t *Timeline) reading() controlapi.Clock {
	return controlapi.Clock{Now: t.registry.Clock.Now(), Offset: metav1.Duration{Duration: t.registry.Clock.Offset()}}
}

// ServeClock answers controlapi.PathClock.
func (t *Timeline) ServeClock(c *rest.Call) error {
	return rest.ReplyJSON(c, http.StatusOK, t.reading())
}

// ServeSkip answers controlapi.PathSkip.
func (t *Timeline) ServeSkip(c *rest.Call) error {
	d, err := time.ParseDuration(c.Query.Get("duration"))
	if err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("the parameter duration must be like 90s, 10m or 24h: %v", err))
	}
	lines := rest.NewLines[controlapi.SkipProgress](c)
	report := func(p controlapi.SkipProgress) {
		p.Clock = t.reading()
		_ = lines.Send(p) // a client that has gone ends the skip through its context
	}
	var reported time.Time
	var skipped metav1.Duration
	err = t.Skip(c.Context(), d, func(so time.Duration) {
		skipped.Duration = so
		if time.Since(reported) > 200*time.Millisecond {
			reported = time.Now()
			report(controlapi.SkipProgress{Skipped: skipped})
		}
	})
	switch {
	case err == nil:
		report(controlapi.SkipProgress{Skipped: metav1.Duration{Duration: d}, Done: true})
	case reported.IsZero():
		return err
	default:
		report(controlapi.SkipProgress{Skipped: skipped, Error: err.Error()})
	}
	return nil
}
