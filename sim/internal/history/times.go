package history

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A spelling reads the times of a file that are written one way.
type spelling func(cell string) (time.Time, bool)

var (
	timesOfDay = []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM"}
	// commaBeforeClock is in "1/2/2025, 3:04 PM".
	commaBeforeClock = strings.NewReplacer(", ", " ")
	clockFace        = regexp.MustCompile(`^\d\d?:\d\d`)
)

func isTimeOfDay(cell string) bool { return clockFace.MatchString(cell) }

// dates returns the spelling of dates in some layouts, each with or without a time and a zone.
func dates(layouts ...string) spelling {
	var all []string
	for _, date := range layouts {
		all = append(all, date)
		for _, clock := range timesOfDay {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " MST", " -0700 MST"} {
				all = append(all, strings.TrimSpace(date+" "+clock+zone), date+"T"+clock+zone)
			}
		}
	}
	return func(cell string) (time.Time, bool) {
		cell = strings.ToUpper(commaBeforeClock.Replace(strings.ReplaceAll(cell, "\u202f", " ")))
		for i, layout := range all {
			if t, err := time.Parse(layout, cell); err == nil {
				all[0], all[i] = all[i], all[0] // the next row most likely has the same
				return t, true
			}
		}
		return time.Time{}, false
	}
}

// counts returns the spelling of numbers: Unix time in any unit, a spreadsheet's days, or seconds.
// The first number that it meets decides.
func counts() spelling {
	var unit float64
	return func(cell string) (time.Time, bool) {
		count, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
		if err != nil || !(count >= 0 && count < 1e19) {
			return time.Time{}, false
		}
		if unit == 0 {
			unit = 1
			for count*unit > 1e11 {
				unit /= 1000
			}
			if count > 30000 && count < 70000 {
				unit = 24 * 3600
			}
		}
		if unit > 1 {
			return time.Unix(int64(math.Round(min(count*unit, 1e12))), 0), true
		}
		return time.UnixMilli(int64(math.Round(min(count*unit, 1e12) * 1000))), true
	}
}

func spellings() []spelling {
	return []spelling{
		dates("2006-01-02", "2006/1/2", "2.1.2006", "2.1.06", "Jan 2 2006", "2 Jan 2006", "2-Jan-2006", ""),
		dates("1/2/2006", "1/2/06", "1-2-2006"),
		dates("2/1/2006", "2/1/06", "2-1-2006"),
		counts(),
		func(cell string) (time.Time, bool) {
			d, err := time.ParseDuration(cell)
			return time.Time{}.Add(d), err == nil
		},
	}
}

func isTime(cell string) bool {
	return cell != "" && slices.ContainsFunc(spellings(), func(read spelling) bool { _, ok := read(cell); return ok })
}

// readTimes returns each row's time. One spelling must fit all rows and put them in order, forward
// or backward; if two do, they must agree on the time between the rows.
func readTimes(rows []row) (times []time.Time, _ error) {
	var failure error
	furthest := -1
	for _, read := range spellings() {
		found, err := readAs(read, rows)
		switch {
		case err != nil && len(found) > furthest:
			furthest, failure = len(found), err
		case err != nil:
		case times == nil:
			times = found
		default:
			for i, r := range rows {
				if found[i].Sub(found[0]) != times[i].Sub(times[0]) {
					return nil, r.errorf("%q could have the day or the month first, and no other date tells which: write dates as 2025-01-31", r.cells[0])
				}
			}
		}
	}
	if times == nil {
		return nil, failure
	}
	return times, nil
}

func readAs(read spelling, rows []row) (times []time.Time, _ error) {
	for i, r := range rows {
		t, ok := read(r.cells[0])
		switch {
		case !ok || r.cells[0] == "":
			return times, r.errorf("%.40q is not a time like those before it", r.cells[0])
		case i > 0 && t.Equal(times[i-1]):
			return times, r.errorf("the time %q is that of the line before", r.cells[0])
		case i > 1 && t.After(times[i-1]) != times[1].After(times[0]):
			return times, r.errorf("the time %q is out of order: if the clocks changed, export in UTC", r.cells[0])
		}
		times = append(times, t)
	}
	return times, nil
}
