package job

import "time"

// instantPods is how many pods more than its parallelism a Job may make at one instant.
const instantPods = 1000

// pace makes a Job whose pods take no time take some, or the clock would stand still until it had
// run them all. Once it has made too many at one instant, each round takes a second.
type pace struct {
	instant time.Time
	made    int
	hasty   bool
	until   time.Time
}

// allow returns how many of the wanted pods may be made now and, if that is not all, when to ask again.
func (p *pace) allow(wanted, parallelism int, now time.Time) (allowed int, again time.Duration) {
	if wanted == 0 {
		return 0, 0
	} else if now.Before(p.until) {
		return 0, p.until.Sub(now)
	} else if !now.Equal(p.instant) {
		p.instant, p.made = now, 0
	}
	most := parallelism
	if !p.hasty {
		most += instantPods
	}
	allowed = min(wanted, max(0, most-p.made))
	if allowed == wanted {
		return allowed, 0
	}
	p.hasty, p.until = true, now.Add(time.Second)
	return allowed, time.Second
}
