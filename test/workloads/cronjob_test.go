package workloads

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// starts tells the scheduled times of the Jobs there are. The clock starts at midnight UTC.
func starts(s stage.Stage) []string {
	return stage.Each(stage.All(s, kube.Jobs), func(job *batchv1.Job) string {
		at := testkit.Must(time.Parse(time.RFC3339, job.Annotations[batchv1.CronJobScheduledTimestampAnnotation]))(s.T)
		s.Want("name", job.Name, fmt.Sprintf("tick-%d", at.Unix()/60))
		return at.UTC().Format("15:04")
	})
}

func TestCronJobFiresAsOftenAsItShouldAndKeepsALittleHistory(t *testing.T) {
	s := stage.New(t)
	pods := s.RecordPods()
	s.Apply(stage.App{Name: "tick"}.CronJob(`schedule: "*/2 * * * *"`))
	s.Skip(21 * time.Minute)
	s.Want("pods made", strings.Count(stage.Lives(pods.Take()), "+"), "10")
	s.Want("Jobs kept", starts(s), "[00:16 00:18 00:20]")
	status := stage.Get(s, kube.CronJobs, "tick").Status
	s.Want("status", []any{len(status.Active), status.LastScheduleTime.UTC().Format(time.TimeOnly), status.LastSuccessfulTime.UTC().Format(time.TimeOnly)}, "[0 00:20:00 00:20:01]")

	s.Apply(stage.App{Name: "tick", Simulate: "exit-code=1 run-for=1s", Spec: "backoffLimit: 0"}.CronJob(`schedule: "*/2 * * * *"`))
	s.Skip(4 * time.Minute)
	s.Want("Jobs kept, one of them failed", starts(s), "[00:16 00:18 00:20 00:24]")
}

func TestCronJobReadsItsScheduleInItsTimeZone(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "tick"}.CronJob(`schedule: "@hourly", timeZone: Asia/Kathmandu`))
	s.Skip(20 * time.Minute)
	s.Want("Jobs", starts(s), "[00:15]")
	s.Want("its time", stage.All(s, kube.Jobs)[0].Annotations[batchv1.CronJobScheduledTimestampAnnotation], "2025-01-01T06:00:00+05:45")
	s.WantRefusal(stage.App{Name: strings.Repeat("x", 53)}.CronJob(`schedule: "@hourly"`), "52")
	s.WantRefusal(stage.App{Name: "bad"}.CronJob(`schedule: "@hourly", timeZone: Mars/Olympus`), "timeZone")
}

func TestCronJobConcurrencyPolicies(t *testing.T) {
	for policy, want := range map[string]string{"Allow": "[00:01 00:02 00:03]", "Forbid": "[00:01 00:03]", "Replace": "[00:03]"} {
		t.Run(policy, func(t *testing.T) {
			s := stage.New(t)
			s.Apply(stage.App{Name: "tick", Simulate: "run-for=150s"}.CronJob(`schedule: "* * * * *", concurrencyPolicy: ` + policy))
			s.Skip(3*time.Minute + 45*time.Second)
			s.Want("Jobs", starts(s), want)
			s.Want("told of waiting", strings.Contains(s.EventLog("tick"), "JobAlreadyActive"), fmt.Sprint(policy == "Forbid"))
		})
	}
}

func TestCronJobCountsAJobThatItsStatusHasMissed(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "tick", Simulate: "run-for=1h"}.CronJob(`schedule: "* * * * *", concurrencyPolicy: Forbid`) + stage.ControllersFault("resources: [cronjobs/status]"))
	s.Skip(150 * time.Second)
	s.Want("Jobs", starts(s), "[00:01]")
	stage.Remove(s, kube.APIFaults, "outage")
	s.Skip(time.Minute)
	status := stage.Get(s, kube.CronJobs, "tick").Status
	s.Want("Jobs and status", []any{starts(s), len(status.Active), status.LastScheduleTime.UTC().Format(time.TimeOnly)}, "[[00:01] 1 00:01:00]")
}

func TestResumedCronJobMakesUpOnlyItsLatestStart(t *testing.T) {
	for name, tc := range map[string]struct{ deadline, jobs, event string }{
		"without a deadline": {"", "[01:45]", "TooManyMissedTimes"},
		"past its deadline":  {", startingDeadlineSeconds: 10", "[]", "MissSchedule"},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.With(t, cluster.Options{Nodes: 1})
			spec := `schedule: "* * * * *"` + tc.deadline
			s.Apply(stage.App{Name: "tick"}.CronJob(spec + ", suspend: true"))
			s.Skip(105*time.Minute + 30*time.Second)
			s.Want("Jobs while suspended", starts(s), "[]")
			s.Apply(stage.App{Name: "tick"}.CronJob(spec))
			s.Want("Jobs", starts(s), tc.jobs)
			s.WantEvent("tick", tc.event)
		})
	}
}
