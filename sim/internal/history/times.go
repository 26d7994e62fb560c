package history

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// timeUnits are the values of Options.Times that say what a number counts.
var timeUnits = map[string]time.Duration{"milliseconds": time.Millisecond, "seconds": time.Second, "minutes": time.Minute, "hours": time.Hour, "days": day}

// The other values say how to read 01/02/2025.
const dayFirst, monthFirst = "day-first", "month-first"

func checkTimes(times string) error {
	if choices := append(slices.Sorted(maps.Keys(timeUnits)), dayFirst, monthFirst); times != "" && !slices.Contains(choices, times) {
		return fmt.Errorf("--times is %q, and must be one of %s", times, strings.Join(choices, ", "))
	}
	return nil
}

// A spelling reads the times of a file that are written one way.
type spelling struct {
	name string
	read func(cell string) (time.Time, bool)
}

var (
	timesOfDay = []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM", "3:04:05PM", "3:04PM"}
	// beforeClock is in "1/2/2025, 3:04 PM" and in Kibana's "Jan 2, 2025 @ 15:04:05".
	beforeClock = strings.NewReplacer(", ", " ", " @ ", " ", "\u202f", " ", "\u00a0", " ")
	clockFace   = regexp.MustCompile(`^\d\d?:\d\d`)
	// compactDate is 20250131, with the hour and minute or without.
	compactDate = regexp.MustCompile(`^20\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?$`)
	timeHeading = regexp.MustCompile(`^((unix|epoch|utc|local|elapsed|sample) ?)?(time|time ?stamp|date|date ?time|ts|time generated|epoch|elapsed)( (in )?(utc|gmt|local|iso|unix|epoch|ms|s|secs?|min|h|(milli)?seconds|minutes|hours|days))?$`)
)

func isTimeOfDay(cell string) bool { return clockFace.MatchString(cell) }

func headsTimes(cell string) bool {
	const longest = 60
	return len(cell) < longest && !startsAsNumber(cell) && timeHeading.MatchString(strings.Join(wordsOf(bracket.ReplaceAllString(cell, "")), " "))
}

// unitOfTimes returns the key of timeUnits that a heading such as "Time (min)" or "Hour" names, or "".
func unitOfTimes(heading string) string {
	words := wordsOf(heading)
	for name, short := range map[string]string{
		"milliseconds": "ms millis", "seconds": "s sec secs second", "minutes": "m min mins minute", "hours": "h hr hrs hour", "days": "d day",
	} {
		if len(words) > 0 && slices.Contains(append(strings.Fields(short), name), words[len(words)-1]) && !slices.Contains(words, "of") {
			return name
		}
	}
	return ""
}

// dates returns the spelling of dates in some layouts, each with or without a time and a zone.
func dates(name string, layouts ...string) spelling {
	var all []string
	for _, date := range layouts {
		all = append(all, date)
		for _, clock := range timesOfDay {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " MST", " -0700 MST"} {
				all = append(all, strings.TrimSpace(date+" "+clock+zone), date+"T"+clock+zone)
			}
		}
	}
	return spelling{name, func(cell string) (time.Time, bool) {
		cell = strings.ToUpper(beforeClock.Replace(cell))
		for i, layout := range all {
			if t, err := time.ParseInLocation(layout, cell, time.UTC); err == nil {
				all[0], all[i] = all[i], all[0] // the next row most likely has the same
				return t, true
			}
		}
		return time.Time{}, false
	}}
}

func parseCount(cell string) (float64, bool) {
	count, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	return count, err == nil && count >= 0 && count < 1e19
}

// counts returns the spelling of numbers that count some unit.
func counts(name string, unit time.Duration) spelling {
	const latest = 1e15
	return spelling{name, func(cell string) (time.Time, bool) {
		count, ok := parseCount(cell)
		at := time.UnixMilli(int64(math.Round(min(count*float64(unit)/float64(time.Millisecond), latest))))
		if unit == day { // a spreadsheet keeps too few digits for more
			at = at.Round(time.Second)
		}
		return at, ok
	}}
}

// unixTime returns the spelling of Unix time in the unit that gives a first number a date in our age.
func unixTime(first float64) spelling {
	unit := time.Second
	for ; first > 1e11; first /= 1000 {
		unit /= 1000
	}
	return counts("Unix time", unit)
}

// countsFor returns the one way to read times that are numbers.
func countsFor(rows []row, heading, told string) (spelling, error) {
	const earliestUnix, earliestDay, latestDay = 1e8, 30000, 70000
	first, _ := parseCount(rows[0].cells[0])
	if name := cmp.Or(told, unitOfTimes(heading)); timeUnits[name] != 0 && (told != "" || first < earliestUnix) {
		return counts(name, timeUnits[name]), nil
	}
	switch {
	case compactDate.MatchString(rows[0].cells[0]):
		return dates("dates", "20060102", "200601021504", "20060102150405"), nil
	case first >= earliestUnix:
		return unixTime(first), nil
	case anyOf(wordsOf(heading), []string{"week", "weeks", "month", "months", "year", "years"}):
		return spelling{}, rows[0].errorf("%q is no time: write dates as 2025-01-31, or say what it counts with --times", rows[0].cells[0])
	case first <= earliestDay || first >= latestDay:
		return counts("seconds (--times says otherwise)", time.Second), nil
	}
	// Nobody samples a load several times a second, so a step below 1 is one of a spreadsheet's days.
	for _, r := range rows {
		if next, ok := parseCount(r.cells[0]); ok && next != first {
			if math.Abs(next-first) < 1 {
				return counts("a spreadsheet's days", day), nil
			}
			break
		}
	}
	return spelling{}, rows[0].errorf("%q could count seconds or a spreadsheet's days: choose with --times seconds or --times days", rows[0].cells[0])
}

func writtenSpellings(told string) []spelling {
	all := []spelling{
		dates("dates", "2006-01-02", "2006/1/2", "2006.1.2", "Jan 2 2006", "January 2 2006", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06", "Mon Jan 2 2006", "Mon 2 Jan 2006"),
		dates("times of day", ""),
		{"durations", func(cell string) (time.Time, bool) {
			d, err := time.ParseDuration(cell)
			return time.UnixMilli(0).Add(d), err == nil
		}},
	}
	if told == monthFirst {
		return append(all, dates("dates, month first", "1/2/2006", "1/2/06", "1-2-2006", "1.2.2006", "1.2.06"))
	}
	if told != dayFirst {
		all = append(all, dates("dates, month first", "1/2/2006", "1/2/06", "1-2-2006"))
	}
	return append(all, dates("dates, day first", "2/1/2006", "2/1/06", "2-1-2006", "2.1.2006", "2.1.06"))
}

func isTime(cell string) bool {
	_, counted := parseCount(cell)
	return counted || strings.ContainsAny(cell, "0123456789") && slices.ContainsFunc(append(writtenSpellings(""), writtenSpellings(monthFirst)...), func(s spelling) bool {
		_, ok := s.read(cell)
		return ok
	})
}

// readTimes returns each row's time in milliseconds, and how they were read. One spelling must fit all
// rows and put each series in order, forward or backward; if two do, they must agree on the time between the rows.
func readTimes(rows []row, heading, told string) (times []int64, how string, _ error) {
	spellings := writtenSpellings(told)
	_, counted := parseCount(rows[0].cells[0])
	// "0" may start durations.
	if counted && (rows[0].cells[0] != "0" || !slices.ContainsFunc(rows, func(r row) bool { return strings.ContainsAny(r.cells[0], "smh") })) {
		only, err := countsFor(rows, heading, told)
		if err != nil {
			return nil, "", err
		}
		spellings = []spelling{only}
	} else if timeUnits[told] != 0 {
		return nil, "", rows[0].errorf("%q is no number of %s: drop --times", rows[0].cells[0], told)
	}
	var failure error
	furthest := -1
	for _, s := range spellings {
		found, err := readAs(s, rows)
		switch {
		case err != nil && len(found) > furthest:
			furthest, failure = len(found), err
		case err != nil:
		case times == nil:
			times, how = found, s.name
		default:
			for i, r := range rows {
				if found[i]-found[0] != times[i]-times[0] {
					return nil, "", r.errorf("%q could have the day or the month first, and no other date tells which: choose with --times %s or --times %s", r.cells[0], dayFirst, monthFirst)
				}
			}
			how = "dates, within one day"
		}
	}
	if times == nil {
		return nil, "", failure
	}
	return times, how, nil
}

func readAs(s spelling, rows []row) (times []int64, _ error) {
	const year = 365 * day
	type progress struct {
		last      time.Time
		direction int
	}
	bySeries := map[int]progress{}
	for _, r := range rows {
		t, ok := s.read(r.cells[0])
		before, seen := bySeries[r.series]
		direction := t.Compare(before.last)
		switch {
		case !ok || r.cells[0] == "":
			return times, r.errorf("%.40q is not a time like those before it", r.cells[0])
		case !seen:
			direction = 0
		case direction == 0:
			return times, r.errorf("the time %q comes twice, and no column such as \"pod\" tells the rows apart: if the clocks changed, export in UTC", r.cells[0])
		case direction == -before.direction, t.Year() == 0 && before.last.Sub(t) > day/2:
			return times, r.errorf("the time %q is out of order: export whole dates in UTC, sorted", r.cells[0])
		case t.Sub(before.last).Abs() >= year:
			return times, r.errorf("%q is read as a year or more from the time before it: write dates as 2025-01-31", r.cells[0])
		case changesZoneByName(before.last, t):
			return times, r.errorf("%q changes to a time zone that only has a name: export in UTC, or with offsets", r.cells[0])
		}
		bySeries[r.series] = progress{t, direction}
		times = append(times, t.UnixMilli())
	}
	return times, nil
}

// changesZoneByName reports a change such as that from CET to CEST, both of which package time takes for UTC.
func changesZoneByName(a, b time.Time) bool {
	nameA, offsetA := a.Zone()
	nameB, offsetB := b.Zone()
	return nameA != nameB && nameA != "" && nameB != "" && offsetA == offsetB
}
