package history

import (
	"slices"
	"sort"
)

func stepsOf(samples []sample) (steps []int64) {
	for i := 1; i < len(samples); i++ {
		steps = append(steps, samples[i].at-samples[i-1].at)
	}
	return steps
}

// median returns the lower one, or 0 of none.
func median(steps []int64) int64 {
	if len(steps) == 0 {
		return 0
	}
	slices.Sort(steps)
	return steps[(len(steps)-1)/2]
}

// withinStep reports whether a time is so short that no sample is missing from it.
func withinStep(span, step int64) bool { return span < step-step/50 || span == 0 }

// sum adds series up at each time that one of them has. Between two of its samples a series follows a
// straight line. As in Prometheus it adds nothing before its first, after its last, or where samples are
// missing: its pod was not there. But where each pod is scraped at moments of its own, a value holds for half a
// step, and at the history's two ends for up to a whole one.
func sum(all [][]sample) []sample {
	if len(all) == 1 {
		return all[0]
	}
	var everyStep []int64
	for _, samples := range all {
		everyStep = append(everyStep, stepsOf(samples)...)
	}
	usual := median(everyStep)
	total, scattered := momentsOf(all, usual)
	start, end := total[0].at, total[len(total)-1].at
	// add follows a line from one sample up to another, which is left out.
	add := func(from, to sample) {
		for i := sort.Search(len(total), func(i int) bool { return total[i].at >= from.at }); i < len(total) && total[i].at < to.at; i++ {
			total[i].value += from.value + (to.value-from.value)*float64(total[i].at-from.at)/float64(to.at-from.at)
		}
	}
	for _, samples := range all {
		const enough = 3
		step := median(stepsOf(samples))
		if len(samples) == 1 || len(samples) <= enough && step > usual {
			step = usual
		}
		if first := samples[0]; scattered && withinStep(first.at-start, step) {
			add(sample{start, first.value}, first)
		}
		for i, p := range samples {
			switch last := i == len(samples)-1; {
			case !last && samples[i+1].at-p.at <= step+step/2:
				add(p, samples[i+1])
			case !scattered:
				add(p, sample{p.at + 1, p.value})
			case last && withinStep(end-p.at, step):
				add(p, sample{end + 1, p.value})
			default:
				add(p, sample{p.at + step/2 + 1, p.value})
			}
		}
	}
	return total
}

// momentsOf returns a zero at each time of the series. They are scattered if each series has its own,
// and of many such, those half a step apart are enough.
func momentsOf(all [][]sample, step int64) (moments []sample, scattered bool) {
	var times []int64
	longest := 0
	for _, samples := range all {
		longest = max(longest, len(samples))
		for _, p := range samples {
			times = append(times, p.at)
		}
	}
	slices.Sort(times)
	times = slices.Compact(times)
	for i, at := range times {
		if i == 0 || i == len(times)-1 || len(times) <= 4*longest || at-moments[len(moments)-1].at >= step/2 {
			moments = append(moments, sample{at: at})
		}
	}
	return moments, 2*len(times) >= 3*longest && 4*median(stepsOf(moments)) < 3*step || len(moments) < len(times)
}
