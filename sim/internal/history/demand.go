package history

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A demand is the history of CPU in cores, of memory in bytes, or of one metric.
type demand struct {
	target  string
	samples []sample
	// how says in a few phrases where it came from.
	how []string
}

// demandOf turns a target's series into one.
func demandOf(target string, all []*series, o Options) (*demand, error) {
	d := &demand{target: target, how: []string{headings(all)}}
	if len(all) > 1 {
		d.how[0] = fmt.Sprintf("the sum of %d series, %s", len(all), d.how[0])
	}
	counter, note, err := isCounter(target, all, o)
	if err != nil {
		return nil, err
	}
	scale, err := d.scaleFor(all, counter, o)
	if err != nil {
		return nil, err
	}
	start := slices.MinFunc(all, func(a, b *series) int { return cmp.Compare(a.samples[0].at, b.samples[0].at) }).samples[0].at
	var parts [][]sample
	rateNote := "a counter's rate per second"
	for _, s := range all {
		samples := s.samples
		if counter {
			samples = rate(samples, start)
			if zigzags(samples) {
				samples, rateNote = smoothed(samples), "a counter's rate per second, over "+span(smoothing.Milliseconds())+" where it zigzags"
			}
		}
		if len(samples) > 0 {
			parts = append(parts, samples)
		}
	}
	switch {
	case parts == nil:
		return nil, fmt.Errorf("%s is a counter, whose rate needs two samples or more", headings(all))
	case counter:
		d.how = append(d.how, rateNote)
	case note != "":
		d.how = append(d.how, note)
	}
	if all[0].calls("avg", "min", "max") || strings.HasPrefix(all[0].name, "avg:") {
		d.how = append(d.how, "taken as the total of all pods, though the query is no sum")
	} else if len(all) == 1 && isResource(target) && anyOf(wordsOf(all[0].name), []string{"avg", "average", "mean", "median", "per"}) {
		d.how = append(d.how, "taken as the total of all pods, though its name may mean one")
	}
	d.samples = slices.Clone(sum(parts))
	for i := range d.samples {
		d.samples[i].value *= scale
	}
	_, scaled := o.Scale[target]
	return d, d.checkSize(all, scaled)
}

// scaleFor returns the factor for the values. Those that are not in cores or bytes need one from the user.
func (d *demand) scaleFor(all []*series, counter bool, o Options) (float64, error) {
	scale, scaled := o.Scale[d.target]
	var names []string
	for _, s := range all {
		for _, u := range s.units {
			if u.name != "" && !slices.Contains(names, u.name) {
				names = append(names, u.name)
			}
		}
		if err := checkUnits(d.target, s, counter); err != nil && !scaled {
			return 0, err
		}
	}
	if names != nil {
		d.how = append(d.how, "in "+strings.Join(names, " and "))
	} else if !scaled && !counter && isResource(d.target) {
		d.how = append(d.how, "with no unit, so in "+baseUnit(d.target))
	}
	if !scaled {
		return 1, nil
	}
	// A scale that only says what the heading says must not convert a second time.
	if u := all[0].units[0]; isResource(d.target) && len(names) == 1 && u.factor != 1 && math.Abs(scale/u.factor-1) < 0.1 {
		d.how = append(d.how, fmt.Sprintf("which the scale of %g converts", scale))
		return scale / u.factor, nil
	}
	d.how = append(d.how, fmt.Sprintf("times %g", scale))
	return scale, nil
}

func baseUnit(target string) string {
	if target == cpu {
		return "cores"
	}
	return "bytes"
}

// checkUnits returns why a series can't be taken for cores or bytes as it is.
func checkUnits(target string, s *series, counter bool) error {
	if !isResource(target) {
		return nil
	}
	name, base := headings([]*series{s}), baseUnit(target)
	for _, u := range s.units {
		switch inSeconds := slices.Contains([]string{"s", "sec", "secs", "seconds"}, u.name); {
		case u.of == ofSomeAll:
			example := map[string]string{cpu: "0.04 if 100 stands for 4 cores", memory: "4e7 if 100 stands for 4 GB"}[target]
			return fmt.Errorf("%s is in percent or another share, and nothing says of what: give the %s for 1, as in --scale %s=%s", name, base, target, example)
		case u.of != "" && u.of != dimension(target) && (!counter || !inSeconds):
			return fmt.Errorf("%s is in %s, not in %s: convert it with --scale %s=FACTOR, or if it counts up say --counter %[4]s=true", name, u.name, base, target)
		}
	}
	if s.calls("*", "increase", "delta", "idelta", "count", "sum_over_time", "count_over_time") {
		return fmt.Errorf("the query %s may not give %s: convert it with --scale %s=FACTOR, or 1 if it does", name, base, target)
	}
	return nil
}

func (d *demand) peak() sample {
	return slices.MaxFunc(d.samples, func(a, b sample) int { return cmp.Compare(a.value, b.value) })
}

// checkSize refuses what is too large for a Load and, unless the user has given a scale, what no workload uses.
func (d *demand) checkSize(all []*series, scaled bool) error {
	const mostCores, leastBytes = 10_000, 1e6
	switch peak := d.peak().value; {
	case !(peak <= maxValue):
		return fmt.Errorf("%s gives %v for %s, which must be from 0 to %g", headings(all), peak, d.target, maxValue)
	case scaled || peak == 0:
	case d.target == cpu && peak > mostCores:
		return fmt.Errorf("%s would peak at %.0f cores: if it is in another unit give --scale cpu=FACTOR (1 if it is not), and if it is a counter --counter cpu=true", headings(all), peak)
	case d.target == memory && peak < leastBytes:
		return fmt.Errorf("%s would peak at %.6g bytes: put its unit in the heading, as in \"Memory (MiB)\", or give --scale memory=FACTOR", headings(all), peak)
	}
	return nil
}
