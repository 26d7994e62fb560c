package planner

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/miniplane/miniplane/internal/model/placement"
)

// TestScenarios runs the files in testdata. After a change in behaviour, refresh them and read the diff:
//
//	go test ./scheduler/internal/planner -rewrite
//
// A command is followed by its input, "----", each scheduling cycle that comes of it, and the pods
// that are then still in the queue.
//
//	change              changes objects, one a line; all are seen before the first cycle (see objects.change)
//	fail POD            the pod's binding fails, with the input as the error
//	bind-volumes POD    the writes that an assumed pod's claims need, and how long it would wait for them
//	reserve POD         the writes that the ResourceClaims of a pod need, which was assumed at some time
//	wait DURATION       lets time pass, and timers fire
//	reset               starts again, with an empty cluster at 0s
//
// Decisions are not carried out: a pod stays assumed, and a victim runs on, until a change says otherwise.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := newScenario()
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.out.Reset()
			switch d.Cmd {
			case "change":
				for line := range strings.Lines(d.Input) {
					s.objects.change(t, s.planner, line, s.now)
				}
			case "fail":
				s.fail(s.bindings[d.CmdArgs[0].Key].Pod, errors.New(d.Input))
			case "bind-volumes":
				s.bindVolumes(s.bindings[d.CmdArgs[0].Key])
			case "reserve":
				s.reserve(s.bindings[d.CmdArgs[0].Key])
			case "wait":
				s.wait(must(time.ParseDuration(d.CmdArgs[0].Key)))
			case "reset":
				s = newScenario()
			default:
				d.Fatalf(t, "unknown command %q", d.Cmd)
			}
			s.run()
			s.printQueue()
			if changed := s.objects.changedInPlace(); changed != "" {
				d.Fatalf(t, "%s went in, and has been changed", changed)
			}
			return cmp.Or(s.out.String(), "ok")
		})
	})
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A scenario stands in for package loop.
type scenario struct {
	out      strings.Builder
	objects  *objects
	planner  *Planner
	now      time.Time
	bindings map[string]*binding // the latest of each pod
	timers   []timer             // earliest first
}

type binding struct {
	Decision
	volumesSince time.Time
}

type timer struct {
	at      time.Time
	backoff Backoff
}

func newScenario() *scenario {
	objects := newObjects()
	return &scenario{objects: objects, planner: New(objects, placement.Options{}), now: epoch, bindings: map[string]*binding{}}
}

func (s *scenario) printf(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

// run schedules until there is nothing left to do.
func (s *scenario) run() {
	s.planner.Flush(s.now)
	for {
		s.planner.Requeue()
		if s.planner.NextPod() == nil {
			return
		}
		for s.planner.NextPod() != nil {
			s.scheduleNext()
		}
	}
}

func (s *scenario) scheduleNext() {
	name := s.planner.NextPod().Name
	skipped := s.planner.freedRoomIsTaken(s.planner.queue.active[0])
	decision, write := s.planner.ScheduleNext()
	switch {
	case write:
		s.printDecision(decision)
	case skipped:
		s.printf("%s: not tried, the freed room is taken", name)
	default:
		s.printf("%s: tried, nothing new to write", name)
	}
	if decision.Node != "" {
		s.bindings[name] = &binding{Decision: decision}
	}
}

func (s *scenario) fail(pod *placement.Pod, err error) {
	decision, backoff, ok := s.planner.Failed(pod, err)
	if !ok {
		s.printf("%s: the failure is ignored", pod.Name)
		return
	}
	s.printDecision(decision)
	s.printf("  back off for %s", backoff.Duration)
	s.timers = append(s.timers, timer{s.now.Add(backoff.Duration), backoff})
	slices.SortStableFunc(s.timers, func(a, b timer) int { return a.at.Compare(b.at) })
}

func (s *scenario) bindVolumes(b *binding) {
	if b.volumesSince.IsZero() {
		b.volumesSince = s.now
		for _, choice := range b.Volumes {
			write, err := WriteFor(choice, s.objects)
			switch {
			case err != nil:
				s.fail(b.Pod, err)
				return
			case write.Claim != nil:
				s.printf("update claim %s: %v", write.Claim.Name, write.Claim.Annotations)
				s.objects.claims.put(s.objects, write.Claim)
			case write.Volume != nil:
				s.printf("update volume %s: claimRef %s", write.Volume.Name, write.Volume.Spec.ClaimRef.Name)
				s.objects.volumes.put(s.objects, write.Volume)
			}
		}
	}
	wait, err := b.WaitForVolumes(s.objects, b.volumesSince, s.now)
	switch {
	case err != nil:
		s.fail(b.Pod, err)
	case wait > 0:
		s.printf("%s: waits up to %s for its claims", b.Pod.Name, wait)
	default:
		s.printf("%s: its claims are bound", b.Pod.Name)
	}
}

func (s *scenario) wait(d time.Duration) {
	end := s.now.Add(d)
	for {
		next := s.planner.NextFlush()
		backoffIsNext := len(s.timers) > 0 && (next.IsZero() || !s.timers[0].at.After(next))
		if backoffIsNext {
			next = s.timers[0].at
		}
		if next.IsZero() || next.After(end) {
			break
		}
		s.now = next
		if backoffIsNext {
			s.printf("at %s, a back-off ends", s.now.Sub(epoch))
			s.planner.BackoffEnded(s.timers[0].backoff)
			s.timers = s.timers[1:]
		} else {
			s.printf("at %s, the flush", s.now.Sub(epoch))
		}
		s.run()
	}
	s.now = end
}

func (s *scenario) printDecision(d Decision) {
	if d.Node != "" {
		s.printf("%s: bind to %s", d.Pod.Name, d.Node)
	} else {
		why, preemption, found := strings.Cut(d.Message, " preemption: ")
		s.printf("%s: %s: %s", d.Pod.Name, d.Reason, strings.TrimSuffix(why, " no new claims to deallocate,"))
		if found {
			s.printf("  preemption: %s", preemption)
		}
	}
	for _, choice := range d.Volumes {
		if choice.Volume != nil {
			s.printf("  claim %s gets volume %s", choice.Claim.Name, choice.Volume.Name)
		} else {
			s.printf("  claim %s is to be provisioned for %s", choice.Claim.Name, choice.Node)
		}
	}
	for _, choice := range d.Devices {
		s.printf("  claim %s has %v", choice.Claim.Name, placement.Exclusive(choice.Allocation))
	}
	if d.Deallocate != nil {
		s.printf("  deallocate %s", d.Deallocate.Name)
	}
	if d.NominatedNode != "" {
		s.printf("  nominated to %s", d.NominatedNode)
	}
	for _, victim := range d.Victims {
		s.printf("  preempt %s", victim.Name)
	}
}

func (s *scenario) printQueue() {
	groups := map[string][]string{}
	for _, queued := range s.planner.queue.pods {
		group := "backing off"
		if _, ok := s.planner.queue.unschedulable[queued]; ok {
			group = "unschedulable"
		} else if s.planner.cluster.Placed(queued.pod.UID) != nil {
			group = "assumed"
		}
		groups[group] = append(groups[group], queued.pod.Name)
	}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		slices.Sort(groups[group])
		s.printf("(%s: %s)", group, strings.Join(groups[group], " "))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
