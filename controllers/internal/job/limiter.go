package job

import "time"

// instantPods is how many pods more than its parallelism a Job may create at one instant.
const instantPods = 1000

// createLimiter slows down a Job whose pods finish at once, or the clock would stand still until it
// had run them all. Once a Job has created too many at one instant, it gets its parallelism each second.
type createLimiter struct {
	instant   time.Time
	created   int // at that instant
	throttled bool
	until     time.Time
}

// allow returns how many of the wanted pods may be created now and, if that is not all, when to ask again.
func (l *createLimiter) allow(wanted, parallelism int, now time.Time) (allowed int, again time.Duration) {
	if wanted == 0 {
		return 0, 0
	}
	if now.Before(l.until) {
		return 0, l.until.Sub(now)
	}
	if !now.Equal(l.instant) {
		l.instant, l.created = now, 0
	}
	most := parallelism
	if !l.throttled {
		most += instantPods
	}
	allowed = min(wanted, max(0, most-l.created))
	if allowed == wanted {
		return allowed, 0
	}
	l.throttled = true
	l.until = now.Add(time.Second)
	return allowed, time.Second
}
