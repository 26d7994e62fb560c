package history

import (
	"bytes"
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

// parseCSV reads a table whose first column is the time.
func parseCSV(text []byte) ([]column, error) {
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	for _, separator := range "\t;," {
		head, _ := readRows(text, separator, preambleRows)
		first := slices.IndexFunc(head, func(r row) bool { return len(r.cells) > 1 && isTime(r.cells[0]) })
		if first < 0 {
			continue
		}
		rows, err := readRows(text, separator, -1)
		if err != nil {
			return nil, err
		}
		var header row
		for _, above := range rows[:first] {
			if len(above.cells) > 1 {
				header = above
			}
		}
		if header.cells != nil && !slices.ContainsFunc(header.cells[1:], func(cell string) bool { return !startsAsNumber(cell) }) && startsAsNumber(header.cells[0]) {
			return nil, header.errorf("%q is not a time", header.cells[0])
		}
		return readTable(header, rows[first:], separator)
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
			rows = append(rows, row{line, cells})
		}
	}
	return rows, nil
}

func readTable(header row, rows []row, separator rune) ([]column, error) {
	if isTimeOfDay(rows[0].cells[1]) { // the date and the time have a column each
		for i, r := range rows {
			if len(r.cells) > 1 {
				rows[i].cells = slices.Replace(r.cells, 0, 2, r.cells[0]+" "+r.cells[1])
			}
		}
		header.cells = header.cells[min(1, len(header.cells)):]
	}
	columns := make([]column, max(len(header.cells), 1)-1)
	for i := range columns {
		columns[i].heading = header.cells[i+1]
	}
	for header.cells == nil && len(columns) < len(rows[0].cells)-1 {
		columns = append(columns, column{heading: unnamed + strconv.Itoa(len(columns)+1)})
	}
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
			value, err := parseNumber(cell, decimal)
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
