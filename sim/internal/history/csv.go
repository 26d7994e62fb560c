package history

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// preambleRows is how far into a file its first sample is looked for.
const preambleRows = 50

// A row is a line that is not blank, without the blank cells at its end.
type row struct {
	line  int
	cells []string
}

func (r row) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %w", r.line, fmt.Errorf(format, args...))
}

// parseCSV reads a table with a column of times: the one that is headed so, or else the first.
func parseCSV(text []byte) ([]column, error) {
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	for _, separator := range "\t;," {
		head, _ := readRows(text, separator, preambleRows)
		first := slices.IndexFunc(timeFirst(head), func(r row) bool { return len(r.cells) > 1 && isTime(r.cells[0]) })
		if first < 0 {
			continue
		}
		rows, err := readRows(text, separator, -1)
		if err != nil {
			return nil, err
		}
		rows = timeFirst(rows)
		var header, unitRow row
		for _, above := range rows[:first] {
			if len(above.cells) <= len(header.cells) && namesUnits(above) {
				unitRow = above
			} else if len(above.cells) > 1 {
				header, unitRow = above, row{}
			}
		}
		if header.cells != nil && !slices.ContainsFunc(header.cells[1:], func(cell string) bool { return !startsAsNumber(cell) }) && startsAsNumber(header.cells[0]) {
			return nil, header.errorf("%q is not a time", header.cells[0])
		}
		return readTable(header, unitRow, rows[first:], separator)
	}
	return nil, fmt.Errorf("none of its first %d lines has a time and then a value, parted by a comma, a semicolon or a tab", preambleRows)
}

func headsTimes(cell string) bool {
	return slices.Contains([]string{"time", "timestamp", "date", "datetime"}, strings.ToLower(cell))
}

// namesUnits reports whether a row could be the one under the headings that gives their units.
func namesUnits(r row) bool {
	return len(r.cells) > 1 && !headsTimes(r.cells[0]) && !slices.ContainsFunc(r.cells[1:], func(cell string) bool {
		return units[cell] == 0 && cell != "%" && !isGap(cell) && !strings.ContainsAny(cell[:1], "([")
	})
}

// timeFirst moves the column that is headed as the time to the front.
func timeFirst(rows []row) []row {
	header := slices.IndexFunc(rows[:min(len(rows), preambleRows)], func(r row) bool { return slices.ContainsFunc(r.cells, headsTimes) })
	if header < 0 || header+1 < len(rows) && isTime(rows[header+1].cells[0]) && !startsAsQuantity(rows[header+1].cells[0]) {
		return rows
	}
	at := slices.IndexFunc(rows[header].cells, headsTimes)
	for _, r := range rows[header:] {
		if at < len(r.cells) {
			moved := r.cells[at]
			copy(r.cells[1:at+1], r.cells[:at])
			r.cells[0] = moved
		}
	}
	return rows
}

// startsAsQuantity reports whether a cell could be a value, and is not plainly a date.
func startsAsQuantity(cell string) bool {
	return !strings.ContainsAny(cell, "-/:") && strings.Count(cell, ".") < 2
}

// dropLabels blanks the columns in which no cell has a digit, such as a remark or a host's name.
func dropLabels(rows []row, columns int) {
	for k := 1; k <= columns; k++ {
		if slices.ContainsFunc(rows, func(r row) bool { return k < len(r.cells) && strings.ContainsAny(r.cells[k], "0123456789") }) {
			continue
		}
		for _, r := range rows {
			if k < len(r.cells) {
				r.cells[k] = ""
			}
		}
	}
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
			rows = append(rows, row{line, cells})
		}
	}
	return rows, nil
}

func readTable(header, unitRow row, rows []row, separator rune) ([]column, error) {
	if isTimeOfDay(rows[0].cells[1]) { // the date and the time have a column each
		for i, r := range rows {
			if len(r.cells) > 1 {
				rows[i].cells = slices.Replace(r.cells, 0, 2, r.cells[0]+" "+r.cells[1])
			}
		}
		header.cells, unitRow.cells = header.cells[min(1, len(header.cells)):], unitRow.cells[min(1, len(unitRow.cells)):]
	}
	columns := make([]column, max(len(header.cells), 1)-1)
	for i := range columns {
		columns[i].heading, columns[i].unit = header.cells[i+1], unitIn(header.cells[i+1])
		if i+1 < len(unitRow.cells) {
			columns[i].unit = cmp.Or(unitIn("("+unitRow.cells[i+1]), columns[i].unit)
		}
	}
	for header.cells == nil && len(columns) < len(rows[0].cells)-1 {
		columns = append(columns, column{heading: unnamed + strconv.Itoa(len(columns)+1)})
	}
	dropLabels(rows, len(columns))
	times, err := readTimes(rows)
	if err != nil {
		return nil, err
	}
	decimal, err := decimalMark(rows, separator)
	if err != nil {
		return nil, err
	}
	for i, r := range rows {
		if len(r.cells)-1 > len(columns) {
			return nil, r.errorf("it has %d values and the table has %d columns of them: are there decimal commas without quotes?", len(r.cells)-1, len(columns))
		}
		for k, cell := range r.cells[1:] {
			if isGap(cell) {
				continue
			}
			value, err := parseNumber(cell, decimal, columns[k].unit)
			if err != nil {
				return nil, r.errorf("%w", err)
			}
			columns[k].samples = append(columns[k].samples, sample{times[i], value})
		}
	}
	if times[0].After(times[len(times)-1]) {
		for _, c := range columns {
			slices.Reverse(c.samples)
		}
	}
	return columns, nil
}
