package runner

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
)

// Upstream's limits on Events.
const (
	rememberedEvents = 4096
	// Events that differ only in their message are combined, once there are so many within so long.
	combineAfter, combineSeconds = 10, 600
	// One source may say so much of one object at once, and then one thing more in five minutes.
	eventBurst, eventsPerSecond = 25, 1.0 / 300
)

// correlator combines, counts up and thins out Events as client-go's does, and with its parts. That
// one works out a patch for every repetition, even those that it then drops, as most of a rollout's are.
type correlator struct {
	combiner *record.EventAggregator
	filter   *record.EventSourceObjectSpamFilter
	tallies  *lru.Cache
}

// tally is the first of some like Events, and their number.
type tally struct {
	name  string
	first metav1.Time
	count int32
}

func newCorrelator(clock clock.PassiveClock) *correlator {
	return &correlator{
		combiner: record.NewEventAggregator(rememberedEvents, record.EventAggregatorByReasonFunc, record.EventAggregatorByReasonMessageFunc, combineAfter, combineSeconds, clock),
		filter:   record.NewEventSourceObjectSpamFilter(rememberedEvents, eventBurst, eventsPerSecond, clock, sourceAndObject),
		tallies:  lru.New(rememberedEvents),
	}
}

func sourceAndObject(e *corev1.Event) string {
	o := &e.InvolvedObject
	return strings.Join([]string{e.Source.Component, e.Source.Host, o.APIVersion, o.Kind, o.Namespace, o.Name, string(o.UID), e.Type}, " ")
}

// count returns an Event as it is to be stored, or nil if its source has said enough. It must not be
// called twice at once for one object.
func (c *correlator) count(e *corev1.Event) *corev1.Event {
	name := e.Name
	e, key := c.combiner.EventAggregate(e)
	e.Name = name // the combiner names by the clock, which may stand still
	if earlier, ok := c.tallies.Get(key); ok {
		t := earlier.(tally)
		e.Name, e.FirstTimestamp, e.Count = t.name, t.first, t.count+1
	}
	c.tallies.Add(key, tally{e.Name, e.FirstTimestamp, e.Count})
	if c.filter.Filter(e) {
		return nil
	}
	return e
}
