package cronjob

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTiming(t *testing.T) {
	at := func(text string) time.Time {
		moment, _ := time.Parse(time.DateTime, text) // "" is the zero time
		return moment
	}
	for name, tc := range map[string]struct{ schedule, zone, created, now, due, next string }{
		"not yet":             {"0 * * * *", "UTC", "2025-01-01 00:00:00", "2025-01-01 00:59:59", "", "2025-01-01 01:00:00"},
		"on the dot":          {"0 * * * *", "UTC", "2025-01-01 00:00:00", "2025-01-01 01:00:00", "2025-01-01 01:00:00", "2025-01-01 02:00:00"},
		"years of misses":     {"* 9-16 * * 1-5", "UTC", "2005-01-01 00:00:00", "2025-01-05 12:00:00", "2025-01-03 16:59:00", "2025-01-06 09:00:00"},
		"into summer time":    {"0 9 * * *", "Europe/Berlin", "2025-03-29 00:00:00", "2025-03-29 12:00:00", "2025-03-29 08:00:00", "2025-03-30 07:00:00"},
		"a day that never is": {"0 0 30 2 *", "UTC", "2025-01-01 00:00:00", "2026-01-01 00:00:00", "", ""},
	} {
		c := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(at(tc.created))}, Spec: batchv1.CronJobSpec{Schedule: tc.schedule, TimeZone: &tc.zone}}
		schedule, _, err := scheduleOf(c)
		if err != nil {
			t.Fatal(err)
		}
		if got := timingOf(c, schedule, at(tc.now)); !got.due.Equal(at(tc.due)) || !got.next.Equal(at(tc.next)) {
			t.Errorf("%s: due at %v and next at %v, want %q and %q", name, got.due, got.next, tc.due, tc.next)
		}
	}
}
