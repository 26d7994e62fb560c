package liveness

import (
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func clockOf(api *testkit.API) time.Time {
	return testkit.Must(kube.JSON[controlapi.Clock](api.T.Context(), api.Client, kube.Request{Path: controlapi.PathClock}))(api.T).Now
}

// wantResumed checks that a cluster's clock is past a time that it has stored, and that no timer was
// passed over: the CronJob has run within the last hour.
func wantResumed(t *testing.T, api *testkit.API, stored time.Time) {
	t.Helper()
	now := clockOf(api)
	if now.Before(stored) {
		t.Errorf("the clock shows %s, before the stored %s", now, stored)
	}
	jobs := testkit.List(api, kube.Jobs, "default", "")
	if len(jobs) == 0 {
		t.Fatal("there is no Job")
	}
	for _, job := range jobs {
		if age := now.Sub(job.CreationTimestamp.Time); age < 0 || age > 6*time.Hour {
			t.Errorf("at %s Job %s is %s old, though one is made each hour and three are kept", now, job.Name, age)
		}
	}
}

func TestARestartGoesOnFromWhereAKilledSkipHadGotTo(t *testing.T) {
	t.Parallel()
	for name, withSnapshot := range map[string]bool{"plain": false, "after a snapshot": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, snapshot := t.TempDir(), filepath.Join(t.TempDir(), "snapshot")
			up, api := testkit.Up(t, dir)
			testkit.Must(api.TryMinictl(stage.App{Name: "hourly"}.CronJob(`schedule: "0 * * * *"`), "apply", "-f", "-"))(t)
			lastRun := func() time.Time {
				if last := testkit.Get(api, kube.CronJobs, "default", "hourly").Status.LastScheduleTime; last != nil {
					return last.Time
				}
				return time.Time{}
			}
			start, saved, stored := clockOf(api), time.Time{}, time.Time{}
			_, err := controlapi.Skip(t.Context(), api.Client, "87600h", func(p controlapi.SkipProgress) {
				switch {
				case p.Skipped.Duration < 5*time.Hour || !stored.IsZero():
				case withSnapshot && saved.IsZero():
					start = lastRun()
					api.Minictl("snapshot", "save", snapshot)
					saved = clockOf(api)
				case p.Clock.Now.Sub(saved) > 5*time.Hour:
					stored = lastRun()
					up.End(syscall.SIGKILL)
				}
			})
			if err == nil || stored.IsZero() {
				t.Fatalf("the skip was not killed: %v", err)
			}
			_, api = testkit.Up(t, dir)
			wantResumed(t, api, stored)
			if withSnapshot {
				_, api = testkit.Up(t, t.TempDir(), "--from-snapshot", snapshot)
				wantResumed(t, api, start)
			}
		})
	}
}
