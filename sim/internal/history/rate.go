package history

import (
	"slices"
	"time"
)

// rate returns what a counter gains each second, at the end of each step. As in Prometheus, a fall is a start from zero.
// A series that is there from the history's start has its first rate at its first sample too.
func rate(samples []sample, start int64) (rates []sample) {
	samples = withoutRepeats(samples)
	for i := 1; i < len(samples); i++ {
		before, p := samples[i-1], samples[i]
		gain := p.value - before.value
		if gain < 0 {
			gain = p.value
		}
		perSecond := gain * 1000 / float64(p.at-before.at)
		if i == 1 && withinStep(before.at-start, p.at-before.at) {
			rates = append(rates, sample{before.at, perSecond})
		}
		rates = append(rates, sample{p.at, perSecond})
	}
	return rates
}

// withoutRepeats undoes a query whose step is shorter than the time between scrapes. It repeats each
// value, and the rate would be zero, zero, and then three times the truth.
func withoutRepeats(samples []sample) []sample {
	const fewestChanges, longestScrape = 3, 2 * time.Minute
	var changes []sample
	lastChange := -1
	for i := 1; i < len(samples); i++ {
		if samples[i].value == samples[i-1].value {
			continue
		}
		if lastChange == i-1 || lastChange >= 0 && samples[i].at-samples[lastChange].at > longestScrape.Milliseconds() {
			return samples
		}
		changes, lastChange = append(changes, samples[i]), i
	}
	if len(changes) < fewestChanges {
		return samples
	}
	// The repeats at each end are of a scrape whose time is unknown, so the rate next to them goes on.
	first, second, last, beforeLast := changes[0], changes[1], changes[len(changes)-1], changes[len(changes)-2]
	extend := func(from, other sample, to sample) sample {
		if scrape := from.at - other.at; max(to.at-from.at, from.at-to.at) <= max(scrape, -scrape) && (from.value > other.value) == (scrape > 0) {
			to.value = from.value + (from.value-other.value)*float64(to.at-from.at)/float64(scrape)
		}
		return to
	}
	changes = slices.Insert(changes, 0, extend(first, second, samples[0]))
	if end := samples[len(samples)-1]; end.at > last.at {
		changes = append(changes, extend(last, beforeLast, end))
	}
	return changes
}

// smoothing is the window that people give rate(), and for the same reason.
const smoothing = 5 * time.Minute

// zigzags reports whether rates jump up and down at every other step or so. They do where a query's
// step is no multiple of the time between scrapes, so that some steps hold one scrape more than others.
func zigzags(rates []sample) bool {
	const fewest, swing = 10, 1.15
	turns := 0
	for i := 2; i < len(rates); i++ {
		before, value, after := rates[i-2].value, rates[i-1].value, rates[i].value
		if value > swing*max(before, after) || swing*value < min(before, after) {
			turns++
		}
	}
	return len(rates) > fewest && 4*turns > len(rates) && 2*median(stepsOf(rates)) <= smoothing.Milliseconds()
}

// smoothed returns each rate's mean over the window that ends with it, or over the first whole window.
func smoothed(rates []sample) []sample {
	gained := make([]float64, len(rates))
	for i := 1; i < len(rates); i++ {
		gained[i] = gained[i-1] + rates[i].value*float64(rates[i].at-rates[i-1].at)
	}
	means, from, to := make([]sample, len(rates)), 0, 1
	for i, p := range rates {
		for to < len(rates)-1 && (to < i || rates[to].at-rates[0].at < smoothing.Milliseconds()) {
			to++
		}
		for rates[to].at-rates[from+1].at >= smoothing.Milliseconds() {
			from++
		}
		means[i] = sample{p.at, (gained[to] - gained[from]) / float64(rates[to].at-rates[from].at)}
	}
	return means
}
