package cronjob

import (
	"fmt"
	"math"
	"time"
	_ "time/tzdata" // a schedule means the same on a machine without a time zone database

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
)

// maxMissed is the number of missed starts beyond which a CronJob is warned.
const maxMissed = 100

// timing is where a CronJob stands in its schedule.
type timing struct {
	// due is the latest start that has come and has not been made; zero if there is none.
	due time.Time
	// late says that due is past the starting deadline.
	late bool
	// tooManyMissed says that very many starts were missed before it.
	tooManyMissed bool
	// next is the first start still to come; zero if the schedule never fires.
	next time.Time
}

func zoneOf(c *batchv1.CronJob) (*time.Location, error) {
	return time.LoadLocation(ptr.Deref(c.Spec.TimeZone, "UTC"))
}

// scheduleOf reads a CronJob's schedule. Without a time zone it is in UTC.
func scheduleOf(c *batchv1.CronJob) (_ cron.Schedule, reason string, err error) {
	zone, err := zoneOf(c)
	if err != nil {
		return nil, "UnknownTimeZone", fmt.Errorf("invalid timeZone: %q: %w", *c.Spec.TimeZone, err)
	}
	schedule, err := cron.ParseStandard("TZ=" + zone.String() + " " + c.Spec.Schedule)
	if err != nil {
		return nil, "UnparseableSchedule", fmt.Errorf("unparseable schedule: %q : %w", c.Spec.Schedule, err)
	}
	return schedule, "", nil
}

// lastStart returns the time up to which a CronJob's starts are dealt with.
func lastStart(c *batchv1.CronJob) time.Time {
	return ptr.Deref(c.Status.LastScheduleTime, c.CreationTimestamp).Time
}

func timingOf(c *batchv1.CronJob, schedule cron.Schedule, now time.Time) timing {
	var t timing
	missed := 0
	t.next = schedule.Next(lastStart(c))
	for !t.next.IsZero() && !t.next.After(now) {
		t.due = t.next
		missed++
		if missed > maxMissed {
			t.tooManyMissed = true
			// Leap over half of what is left, if a start comes after that.
			if leap := schedule.Next(t.due.Add(now.Sub(t.due) / 2)); !leap.IsZero() && !leap.After(now) {
				t.due = leap
			}
		}
		t.next = schedule.Next(t.due)
	}
	if deadline := c.Spec.StartingDeadlineSeconds; deadline != nil && !t.due.IsZero() {
		t.late = now.Sub(t.due).Truncate(time.Second) > time.Duration(min(*deadline, math.MaxInt32))*time.Second
	}
	return t
}
