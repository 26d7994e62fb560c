package runner

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestEventsAreCorrelatedAsByClientGo(t *testing.T) {
	chance := rand.New(rand.NewPCG(1, 2))
	either := func(a, b string) string { return [...]string{a, b}[chance.IntN(2)] }
	clock := clocktesting.NewFakeClock(time.Unix(1e9, 0))
	ours, theirs := newCorrelator(), record.NewEventCorrelator(clock)
	names := map[string]string{}
	var dropped, combined, repeated int
	for i := range 6000 {
		clock.Step(time.Millisecond)
		if chance.IntN(400) == 0 {
			clock.Step(time.Duration(chance.IntN(120)) * time.Minute)
		}
		e := &pendingEvent{source: "kubelet", at: clock.Now(), stamp: int64(i), Event: Event{
			About: corev1.ObjectReference{Kind: "Pod", Namespace: "shop", Name: "web", UID: types.UID(either("1", "2")), FieldPath: either("", "app")},
			Type:  either(corev1.EventTypeNormal, corev1.EventTypeWarning), Host: either("a", "b"),
			Reason: "Recurs", Message: fmt.Sprint(chance.IntN(combineAfter - 1)),
		}}
		// Of too many messages client-go forgets any one, so among those none comes again.
		if chance.IntN(2) == 0 {
			e.Reason, e.Message = "Differs", fmt.Sprint(i)
		}
		want, err := theirs.EventCorrelate(e.build(tally{stamp: e.stamp, first: e.at, count: 1}, e.at))
		counted, wanted := ours.count(e, clock.Now())
		if err != nil || wanted == want.Skip {
			t.Fatalf("Event %d is kept: %v, and by client-go: %v, %v", i, wanted, !want.Skip, err)
		} else if !wanted {
			dropped++
			continue
		}
		got := e.build(counted, clock.Now())
		if _, ok := names[got.Name]; !ok {
			names[got.Name] = want.Event.Name
		}
		if got.Name = names[got.Name]; !equality.Semantic.DeepEqual(got, want.Event) {
			t.Fatalf("Event %d is\n%v\nand by client-go\n%v", i, got, want.Event)
		}
		if counted.combined {
			combined++
		} else if counted.count > 1 {
			repeated++
		}
	}
	if dropped == 0 || combined == 0 || repeated == 0 {
		t.Errorf("%d Events were dropped, %d combined and %d repeated", dropped, combined, repeated)
	}
}

func TestMemoryKeepsTheLatestAndNoMoreThanTwiceAsMany(t *testing.T) {
	var m memory[uint64]
	for i := uint64(rememberedEvents); i < 5*rememberedEvents; i++ {
		m.set(i, i)
		oldest := max(i+1-rememberedEvents, rememberedEvents)
		if got, _ := m.get(oldest); got != oldest || len(m.newer)+len(m.older) > 2*rememberedEvents {
			t.Fatalf("after %d it holds %d for %d, among %d", i, got, oldest, len(m.newer)+len(m.older))
		}
	}
}
