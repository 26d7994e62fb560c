package history

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// preambleRows is how far into a file its first sample is looked for.
const preambleRows = 50

// A row is a line that is not blank, without the blank cells at its end.
type row struct {
	line  int
	cells []string
	// series numbers the pod, or whatever else the row is about, in a table that has a row for each.
	series int
}

func (r row) cell(k int) string {
	if k < len(r.cells) {
		return r.cells[k]
	}
	return ""
}

func (r row) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %w", r.line, fmt.Errorf(format, args...))
}

// A table has its times in column 0. It may lack a header, and a row of units under that.
type table struct {
	header, units row
	rows          []row
	separator     rune
	// leftOut says what is not a sample.
	leftOut []string
}

// findTable finds the table in a CSV file. Its times are in the column that is headed so, or else in the first.
func findTable(text []byte) (*table, error) {
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	for _, separator := range "\t;,|" {
		head, _ := readRows(text, separator, preambleRows)
		if firstSample(head) < 0 {
			continue
		}
		rows, err := readRows(text, separator, -1)
		if err != nil {
			return nil, err
		}
		first := firstSample(rows)
		t := &table{separator: separator}
		if err := t.takeHeader(rows[:first]); err != nil {
			return nil, err
		}
		t.takeSamples(rows[first:])
		t.joinDateAndTime()
		return t, nil
	}
	return nil, fmt.Errorf("none of its first %d lines has a time and then a value, parted by a comma, a semicolon or a tab", preambleRows)
}

func readRows(text []byte, separator rune, most int) (rows []row, _ error) {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes, reader.TrimLeadingSpace = separator, -1, true, separator != '\t'
	for len(rows) != most {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return rows, err
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if len(cells) > 0 {
			line, _ := reader.FieldPos(0)
			rows = append(rows, row{line: line, cells: cells})
		}
	}
	return rows, nil
}

// firstSample moves the column that is headed as the time to the front, and returns the index of the first row with a time, or -1.
func firstSample(rows []row) int {
	head := rows[:min(len(rows), preambleRows)]
	header := slices.IndexFunc(head, func(r row) bool {
		return len(r.cells) > 1 && slices.ContainsFunc(r.cells, headsTimes) && !slices.ContainsFunc(r.cells, isDate)
	})
	if header >= 0 && (header+1 == len(rows) || !isDate(rows[header+1].cells[0])) {
		at := slices.IndexFunc(rows[header].cells, headsTimes)
		for i := header; i < len(rows); i++ {
			r := &rows[i]
			moved := r.cell(at)
			if at < len(r.cells) {
				r.cells = slices.Delete(r.cells, at, at+1)
			}
			r.cells = slices.Insert(r.cells, 0, moved)
		}
	}
	for i := header + 1; i < len(head); i++ {
		if len(rows[i].cells) > 1 && isTime(rows[i].cells[0]) {
			return i
		}
	}
	return -1
}

// isDate reports whether a cell is a time that could not be a value.
func isDate(cell string) bool {
	return (strings.ContainsAny(cell, "-/:") || strings.Count(cell, ".") > 1) && isTime(cell)
}

func (t *table) takeHeader(above []row) error {
	for _, r := range above {
		switch {
		case t.header.cells != nil && r.isSummary():
			t.leaveOut(r)
		case len(r.cells) <= len(t.header.cells) && r.namesUnits():
			t.units = r
		case len(r.cells) < 2:
		case (startsAsNumber(r.cells[0]) || t.header.cells != nil) && !slices.ContainsFunc(r.cells[1:], func(cell string) bool { return !looksLikeNumber(cell) }) &&
			(startsAsNumber(r.cells[0]) || headsTimes(t.header.cells[0])):
			return r.errorf("%q is not a time", r.cells[0])
		case headsTimes(t.header.cell(0)) && !slices.ContainsFunc(t.header.cells, isDate) && !headsTimes(r.cells[0]):
			if startsAsNumber(r.cells[0]) {
				return r.errorf("%q is not a time", r.cells[0])
			} else if slices.ContainsFunc(r.cells, func(cell string) bool { return strings.Trim(cell, "-:= ") != "" }) {
				return r.errorf("it is neither a sample nor a row of known units: give the table one row of headings")
			}
		default:
			t.header, t.units = r, row{}
		}
	}
	return nil
}

// takeSamples keeps the rows that are neither a summary, nor the header again, nor a remark at the end.
func (t *table) takeSamples(rows []row) {
	for last := rows[len(rows)-1]; len(last.cells) == 1 && !startsAsNumber(last.cells[0]); last = rows[len(rows)-1] {
		t.leaveOut(last)
		rows = rows[:len(rows)-1]
	}
	t.rows = slices.DeleteFunc(rows, func(r row) bool {
		if r.isSummary() {
			t.leaveOut(r)
			return true
		}
		return slices.Equal(r.cells, t.header.cells)
	})
}

func (t *table) leaveOut(r row) {
	t.leftOut = append(t.leftOut, fmt.Sprintf("line %d, %s, which is no sample", r.line, few([]string{r.firstText()})))
}

func (r row) firstText() string {
	if at := slices.IndexFunc(r.cells, func(cell string) bool { return cell != "" }); at >= 0 {
		return r.cells[at]
	}
	return ""
}

// isSummary reports whether a row has a word such as "Total" in place of its time.
func (r row) isSummary() bool {
	return !startsAsNumber(r.cells[0]) && (r.cells[0] != "" || saysOnly(r.firstText(), summaryWords)) &&
		anyOf(wordsOf(r.firstText()), summaryWords) && !slices.ContainsFunc(r.cells, isDate) && slices.ContainsFunc(r.cells, looksLikeNumber)
}

// namesUnits reports whether a row could be the one under the headings that gives their units.
func (r row) namesUnits() bool {
	return len(r.cells) > 1 && !headsTimes(r.cells[0]) && !slices.ContainsFunc(r.cells[1:], func(cell string) bool {
		_, known := units[unitKey(cell)]
		return !known && !isGap(cell) && !strings.ContainsAny(cell[:1], "([")
	})
}

// joinDateAndTime makes one column of the date and the time of day, where each has its own.
func (t *table) joinDateAndTime() {
	first := t.rows[0].cells
	isDay := func(cell string) bool { return isDate(cell) && !strings.Contains(cell, ":") }
	date, clock := 0, slices.IndexFunc(first, isTimeOfDay)
	if clock == 0 {
		date = slices.IndexFunc(first, isDay)
	}
	if date < 0 || clock < 0 || !isDay(first[date]) {
		return
	}
	other := max(date, clock)
	drop := func(r *row) {
		if other < len(r.cells) {
			r.cells = slices.Delete(r.cells, other, other+1)
		}
	}
	for i := range t.rows {
		r := &t.rows[i]
		r.cells[0] = strings.TrimSpace(r.cell(date) + " " + r.cell(clock))
		drop(r)
	}
	drop(&t.header)
	drop(&t.units)
}
