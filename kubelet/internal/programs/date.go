package programs

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

func date(c *command) {
	if zone := c.Getenv("TZ"); !c.has("u") && zone != "" && zone != "UTC" && zone != "Etc/UTC" && zone != "UTC0" {
		c.lack("the time zone %s", zone)
	}
	at := c.chosenTime()
	format := "%a %b %e %H:%M:%S %Z %Y"
	switch {
	case !c.needs(0, 1):
	case c.has("s") || len(c.operands) == 1 && !strings.HasPrefix(c.operands[0], "+"):
		c.lack("setting the time")
	case len(c.operands) == 1:
		format = c.operands[0][1:]
	case c.has("R"):
		format = "%a, %d %b %Y %T %z"
	case c.has("I"):
		format = c.precision(cmp.Or(c.value("I", ""), "date"), "T", ",")
	case c.has("rfc-3339"):
		format = c.precision(c.value("rfc-3339", ""), " ", ".")
	}
	c.println(c.strftime(format, at))
}

func (c *command) precision(unit, beforeTime, beforeNanos string) string {
	for _, known := range []option{{"date", ""}, {"hours", "%H"}, {"minutes", "%H:%M"}, {"seconds", "%T"}, {"ns", "%T" + beforeNanos + "%N"}} {
		switch {
		case !strings.HasPrefix(known.name, unit):
		case known.value == "":
			return "%F"
		default:
			return "%F" + beforeTime + known.value + "+00:00"
		}
	}
	c.fatalf("invalid argument '%s'", unit)
	return ""
}

// chosenTime returns the time that -d or -r gives, or the present.
func (c *command) chosenTime() time.Time {
	if c.has("r") {
		info, err := c.stat(c.value("r", ""), true)
		if !c.cannot("stat", c.value("r", ""), err) {
			return info.ModTime().UTC()
		}
		c.stopped = true
	}
	now := c.Now().UTC()
	if !c.has("d") {
		return now
	}
	text := c.value("d", "")
	if seconds, err := strconv.ParseInt(strings.TrimPrefix(text, "@"), 10, 48); err == nil && text[0] == '@' {
		return time.Unix(seconds, 0).UTC()
	}
	for _, layout := range []string{time.DateTime, time.DateOnly, "2006-01-02 15:04", time.RFC3339, "2006-01-02T15:04:05", time.RFC1123Z} {
		if at, err := time.Parse(layout, text); err == nil {
			return at.UTC()
		}
	}
	at, ok := relativeTime(now, strings.Fields(text))
	if !ok {
		c.lack("the date %q", text)
	} else if !c.gnu {
		c.fatalf("invalid date '%s'", text)
	}
	return at
}

// relativeTime reads such as "now", "+2 days" or "5 minutes ago".
func relativeTime(now time.Time, words []string) (_ time.Time, ok bool) {
	if days, known := map[string]int{"now": 0, "today": 0, "yesterday": -1, "tomorrow": 1}[strings.Join(words, " ")]; known {
		return now.AddDate(0, 0, days), true
	}
	if len(words) < 2 || len(words) > 3 || len(words) == 3 && words[2] != "ago" {
		return now, false
	}
	n, err := strconv.ParseInt(words[0], 10, 21)
	if len(words) == 3 {
		n = -n
	}
	unit := strings.TrimSuffix(words[1], "s")
	if length, known := map[string]time.Duration{"sec": time.Second, "second": time.Second, "min": time.Minute, "minute": time.Minute, "hour": time.Hour}[unit]; known {
		return now.Add(time.Duration(n) * length), err == nil
	}
	step, known := map[string][3]int{"day": {0, 0, 1}, "week": {0, 0, 7}, "month": {0, 1, 0}, "year": {1, 0, 0}}[unit]
	return now.AddDate(int(n)*step[0], int(n)*step[1], int(n)*step[2]), known && err == nil
}

func (c *command) strftime(format string, at time.Time) string {
	out := text{c: c}
	for !c.stopped {
		before, after, found := strings.Cut(format, "%")
		out.add(before)
		if !found {
			break
		}
		c.Work(1)
		rest := strings.TrimLeft(after, "-_^:0123456789")
		if rest == "" {
			out.add("%" + after)
			break
		}
		out.add(c.timeField(after[:len(after)-len(rest)], rest[0], at))
		format = rest[1:]
	}
	return out.done()
}

func (c *command) timeField(flags string, letter byte, at time.Time) string {
	const layoutLetters, formatLetters = "aAbBhpPZz", "cDFrRTxX"
	value, width, pad := "", 0, "0"
	if i := strings.IndexByte(layoutLetters, letter); i >= 0 {
		value = at.Format([...]string{"Mon", "Monday", "Jan", "January", "Jan", "PM", "pm", "MST", "-0700"}[i])
	} else if i := strings.IndexByte(formatLetters, letter); i >= 0 {
		value = c.strftime([...]string{"%a %b %e %T %Y", "%m/%d/%y", "%Y-%m-%d", "%I:%M:%S %p", "%H:%M", "%H:%M:%S", "%m/%d/%y", "%T"}[i], at)
	} else if i := strings.IndexByte("nt%", letter); i >= 0 {
		value = "\n\t%"[i : i+1]
	} else if number, digits, ok := timeNumber(letter, at); ok {
		value, width = strconv.FormatInt(number, 10), digits
	} else if letter != 'N' {
		c.lack("%%%c in a date", letter)
	}
	if strings.IndexByte("ekl", letter) >= 0 {
		pad = " "
	}
	switch {
	case letter == 'N' && len(flags) <= 1 && (flags == "" || flags > "0" && flags <= "9"):
		return fmt.Sprintf("%09d", at.Nanosecond())[:cmp.Or(flags, "9")[0]-'0']
	case flags == ":" && letter == 'z':
		return at.Format("-07:00")
	case flags == "^":
		value = strings.ToUpper(value)
	case flags == "-":
		width = 0
	case flags == "_" || flags == "0":
		pad = strings.ReplaceAll(flags, "_", " ")
	case flags != "":
		c.lack("%%%s%c in a date", flags, letter)
	}
	return strings.Repeat(pad, max(width-len(value), 0)) + value
}

func timeNumber(letter byte, at time.Time) (number int64, digits int, ok bool) {
	year, week := at.ISOWeek()
	day, hour := int(at.Weekday()), (at.Hour()+11)%12+1
	i := strings.IndexByte("YyCmdeHkIlMSjuwVGUW", letter)
	if i < 0 {
		return at.Unix(), 0, letter == 's'
	}
	field := [...][2]int{
		{at.Year(), 4}, {at.Year() % 100, 2}, {at.Year() / 100, 2}, {int(at.Month()), 2}, {at.Day(), 2}, {at.Day(), 2},
		{at.Hour(), 2}, {at.Hour(), 2}, {hour, 2}, {hour, 2}, {at.Minute(), 2}, {at.Second(), 2},
		{at.YearDay(), 3}, {(day+6)%7 + 1, 1}, {day, 1}, {week, 2}, {year, 4}, {(at.YearDay() + 6 - day) / 7, 2}, {(at.YearDay() + 6 - (day+6)%7) / 7, 2},
	}[i]
	return int64(field[0]), field[1], true
}
