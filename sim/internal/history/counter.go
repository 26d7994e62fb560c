package history

import (
	"fmt"
	"slices"
	"strings"
)

// A shape is how the values of some series move from each sample to the next.
type shape struct {
	steps, rises int
	// resets are the falls to what one step could have counted from zero, and falls the others.
	resets, falls int
	peak          float64
}

func shapeOf(all []*series) (sh shape) {
	for _, s := range all {
		var fastest float64
		for i, p := range s.samples {
			sh.peak = max(sh.peak, p.value)
			if i > 0 {
				fastest = max(fastest, (p.value-s.samples[i-1].value)/float64(p.at-s.samples[i-1].at))
			}
		}
		for i := 1; i < len(s.samples); i++ {
			before, p := s.samples[i-1], s.samples[i]
			sh.steps++
			switch {
			case p.value > before.value:
				sh.rises++
			case p.value == before.value:
			case p.value <= before.value/100, p.value <= before.value/2 && p.value <= 2*fastest*float64(p.at-before.at):
				sh.resets++
			default:
				sh.falls++
			}
		}
	}
	return sh
}

// counterName reports whether a series is named as Prometheus names counters, and whether nobody
// would name anything else so: a spreadsheet's "cpu_total" is a sum over pods.
func (s *series) counterName(target string) (named, surely bool) {
	if target == memory && resourceOf(s.name) == memory || s.calls("rate", "irate", "deriv", "increase", "delta", "idelta") {
		return false, false
	}
	words := strings.Split(s.name, "_")
	if len(words) < 2 || strings.Contains(s.name, " ") {
		return false, false
	}
	switch words[len(words)-1] {
	case "total":
		if resourceOf(s.name) == cpu {
			return true, slices.Contains(words, "seconds")
		}
		return true, len(s.labels) > 0 || len(words) > 2
	case "count", "sum":
		return len(words) > 2, slices.Contains(words, "seconds")
	}
	return false, false
}

// isCounter decides from their name and their values together whether series count up, so that
// their rate is the demand. Where the two don't tell, it is an error.
func isCounter(target string, all []*series, o Options) (counter bool, note string, _ error) {
	if told, ok := o.Counter[target]; ok {
		return told, "", nil
	}
	// CPU values up to fewCores could well be a rate, and those above manyCores hardly.
	const fewCores, manyCores, longClimb = 10, 200, 10
	named, surely := all[0].counterName(target)
	for _, s := range all {
		if itsNamed, _ := s.counterName(target); itsNamed != named {
			return false, "", fmt.Errorf("only one of %s is named as a counter, so they can't be summed: narrow it with --column", headings([]*series{all[0], s}))
		}
	}
	sh := shapeOf(all)
	climbs := sh.rises > 0 && sh.falls == 0 && sh.resets*longClimb <= sh.rises
	var doubt string
	switch {
	case !named:
		bare := !slices.ContainsFunc(all, func(s *series) bool { return s.name != "" || s.functions != nil })
		_, scaled := o.Scale[target]
		if climbs && target != memory && ((bare || target != cpu && len(all[0].labels) > 0) && sh.rises >= longClimb || target == cpu && !scaled && sh.peak > manyCores && (bare || sh.rises > 1)) {
			doubt = "only ever rises, as a counter does"
		}
	case sh.peak == 0:
	case !surely && climbs:
		doubt = "only ever rises, and its name may be that of a counter"
	case !surely:
	case sh.steps == 0:
		return true, "", nil
	case 4*sh.falls >= sh.steps && (target != cpu || sh.peak <= manyCores), 5*(sh.falls+sh.resets) >= 2*sh.steps && sh.steps >= longClimb:
		// A bare name may be a legend that someone typed. One with labels is Prometheus's, whose rate() drops names.
		if len(all[0].labels) == 0 {
			return false, "named as a counter but rising and falling, so taken as a rate already", nil
		}
		doubt = "is named as a counter, but keeps falling, as a rate does, or the counter of a container that keeps restarting"
	case sh.falls*longClimb*longClimb > sh.steps:
		doubt = "is named as a counter, but falls without starting again from zero, as a sum of counters or a rate does"
	case sh.rises == 0 && (target != cpu || sh.peak <= manyCores):
		doubt = "is named as a counter, but never rises"
	case !climbs && target == cpu && sh.peak <= fewCores:
		doubt = "is named as a counter, but could as well be its rate"
	default:
		return true, "", nil
	}
	if doubt != "" {
		return false, "", fmt.Errorf("%s %s: say --counter %s=true to take its rate, or --counter %[3]s=false to take its values", headings(all[:1]), doubt, target)
	}
	return false, "", nil
}
