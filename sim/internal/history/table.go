package history

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// What a column's heading, in lower case and with "_" between its words, says about its cells.
var (
	// measureHeadings say what is measured, the first of them best.
	measureHeadings = strings.Fields("__name__ metric_name metricname metric resource field measurement query series name label")
	// ownerHeadings say whose the values are.
	ownerHeadings = strings.Fields(`pod pod_name podname pod_id container container_name namespace instance instance_id host hostname node node_name
		replica deployment workload service app job group scope tags id image unit units`)
	remarkHeadings = strings.Fields("note notes comment comments remark remarks description annotation")
)

func (t *table) heading(k int) string {
	if t.header.cells == nil {
		return "value" + strconv.Itoa(k)
	}
	return t.header.cell(k)
}

func (t *table) headed(k int, list []string) bool {
	return slices.Contains(list, t.heading(k)) || slices.Contains(list, metricName(t.heading(k)))
}

// parseCSV reads a table that has a column for each series, a row for each series at each time, or both.
func parseCSV(text []byte, told string) (*file, error) {
	t, err := findTable(text)
	if err != nil {
		return nil, err
	}
	if first := t.header.cell(0); resourceOf(first) != "" && !headsTimes(first) && !isDate(t.rows[0].cells[0]) && told == "" {
		return nil, fmt.Errorf("no column is headed as the time, and the first, %s, has values: add a column \"Time\"", few([]string{first}))
	}
	values, texts, err := t.sortColumns()
	if err != nil {
		return nil, err
	}
	keys, err := t.keyColumns(texts)
	if err != nil {
		return nil, err
	}
	for _, k := range texts {
		if !slices.Contains(keys, k) {
			t.leftOut = append(t.leftOut, "the column "+few([]string{t.heading(k)})+", which is not of values")
		}
	}
	if count := t.numberSeries(keys); count*len(values) > maxSeries {
		return nil, errTooManySeries
	}
	times, how, err := readTimes(t.rows, t.header.cell(0)+" "+t.units.cell(0), told)
	if err != nil {
		return nil, err
	}
	decimal, err := decimalMark(t.rows, values, t.separator)
	if err != nil {
		return nil, err
	}
	f := &file{times: how, leftOut: t.leftOut}
	for i, r := range t.rows {
		for n, k := range values {
			at := r.series*len(values) + n
			if at == len(f.series) {
				f.series = append(f.series, t.seriesOf(r, k, keys))
			}
			if s := f.series[at]; s.flaw == nil && !isGap(r.cell(k)) {
				value, in, err := parseNumber(r.cell(k), decimal, s.unit)
				if err != nil {
					s.flaw = r.errorf("%w", err)
				}
				s.add(times[i], value, in)
			}
		}
	}
	for _, s := range f.series {
		if len(s.samples) > 1 && s.samples[0].at > s.samples[1].at {
			slices.Reverse(s.samples)
		}
	}
	return f, nil
}

// sortColumns tells the columns of values from those of text. Empty ones are neither.
func (t *table) sortColumns() (values, texts []int, _ error) {
	width := len(t.header.cells)
	if t.header.cells == nil {
		width = len(t.rows[0].cells)
	}
	numbers, words := make([]int, width), make([]int, width)
	for _, r := range t.rows {
		if len(r.cells) > width {
			return nil, nil, r.errorf("it has %d values and the table has %d columns of them: are there decimal commas without quotes?", len(r.cells)-1, width-1)
		}
		for k := 1; k < len(r.cells); k++ {
			if looksLikeNumber(r.cells[k]) {
				numbers[k]++
			} else if !isGap(r.cells[k]) {
				words[k]++
			}
		}
	}
	for k := 1; k < width; k++ {
		switch heading := t.heading(k); {
		case numbers[k]+words[k] == 0:
			if resourceOf(heading) != "" {
				t.leftOut = append(t.leftOut, "the column "+few([]string{heading})+", which is empty")
			}
		case headsTimes(heading) && numbers[k] > 0 && words[k] == 0, t.countsRows(k):
			t.leftOut = append(t.leftOut, "the column "+few([]string{heading})+", which is not of values")
		case t.headed(k, remarkHeadings), t.headed(k, ownerHeadings) && t.namesOwners(k):
			texts = append(texts, k)
		case numbers[k] >= words[k], resourceOf(heading) != "" && (numbers[k] > 0 || t.hasDigits(k)):
			values = append(values, k)
		default:
			texts = append(texts, k)
		}
	}
	return values, texts, nil
}

// hasDigits reports whether a column has a cell such as "~1.5", which is meant as a value, unlike "total" or "cpu01".
func (t *table) hasDigits(k int) bool {
	return slices.ContainsFunc(t.rows, func(r row) bool {
		return strings.ContainsAny(r.cell(k), "0123456789") && !strings.HasPrefix(r.cell(k), cpu)
	})
}

// countsRows reports whether a column only numbers the rows, as the first one that pandas writes does.
func (t *table) countsRows(k int) bool {
	return slices.Contains([]string{"", "index", "row", "no", "unnamed_0"}, metricName(t.heading(k))) && !slices.ContainsFunc(t.rows, func(r row) bool {
		_, err := strconv.Atoi(r.cell(k))
		return err != nil
	}) && (metricName(t.heading(k)) != "" || t.heading(k) == "#" || t.heading(k) == "" && k < len(t.header.cells)-1)
}

// namesOwners tells a column "app" or "replica" that says whose a row is from one that has the values of something so named.
func (t *table) namesOwners(k int) bool {
	times := map[string]bool{}
	return slices.ContainsFunc(t.rows, func(r row) bool {
		repeated := times[r.cells[0]]
		times[r.cells[0]] = true
		return repeated || !isGap(r.cell(k)) && !looksLikeNumber(r.cell(k))
	})
}

// keyColumns returns the columns of text that say which series a row belongs to: those that are headed
// so and, if a time would still come twice in one series, all but the remarks.
func (t *table) keyColumns(texts []int) (keys []int, _ error) {
	var others []int
	for _, k := range texts {
		switch {
		case t.isOccasional(k):
		case t.headed(k, measureHeadings), t.headed(k, ownerHeadings):
			keys = append(keys, k)
		case !t.headed(k, remarkHeadings) && !isDate(t.rows[0].cell(k)):
			others = append(others, k)
		}
	}
	if others == nil {
		return keys, nil
	}
	t.numberSeries(keys)
	type moment struct {
		series int
		time   string
	}
	seen := map[moment]bool{}
	for _, r := range t.rows {
		if seen[moment{r.series, r.cells[0]}] {
			return slices.Concat(keys, others), nil
		}
		seen[moment{r.series, r.cells[0]}] = true
	}
	for _, k := range others {
		if t.takesTurns(k) {
			return nil, fmt.Errorf("the column %q may say whose each row is: head it \"pod\" to have their values summed, or \"note\" to have it left out", t.heading(k))
		}
	}
	return keys, nil
}

// isOccasional reports whether a column is mostly empty in a table that has one row for each time, as
// one of remarks is, or one that names its only pod once.
func (t *table) isOccasional(k int) bool {
	times, filled := map[string]bool{}, 0
	for _, r := range t.rows {
		if times[r.cells[0]] {
			return false
		}
		times[r.cells[0]] = true
		if r.cell(k) != "" {
			filled++
		}
	}
	return 2*filled <= len(t.rows) && !t.headed(k, []string{"container", "container_name", "image"})
}

// takesTurns reports whether a few texts follow each other down a column, as the names of pods that are measured at different moments would.
func (t *table) takesTurns(k int) bool {
	distinct, last, changes := map[string]bool{}, map[int]string{}, 0
	for _, r := range t.rows {
		if r.cell(k) == "" {
			return false
		}
		if before, ok := last[r.series]; ok && before != r.cell(k) {
			changes++
		}
		distinct[r.cell(k)], last[r.series] = true, r.cell(k)
	}
	return 2*len(distinct) <= len(t.rows) && 2*changes > len(t.rows)
}

// numberSeries gives the rows that agree in some columns one number, and returns how many there are.
func (t *table) numberSeries(keys []int) int {
	numbers := map[string]int{}
	for i := range t.rows {
		var key strings.Builder
		for _, k := range keys {
			key.WriteString(t.rows[i].cell(k) + "\x00")
		}
		if _, ok := numbers[key.String()]; !ok {
			numbers[key.String()] = len(numbers)
		}
		t.rows[i].series = numbers[key.String()]
	}
	return len(numbers)
}

// seriesOf returns the series, still empty, of a row's value in a column.
func (t *table) seriesOf(r row, column int, keys []int) *series {
	s := newSeries(t.heading(column))
	stated := cmp.Or(unitOfName("("+strings.Trim(t.units.cell(column), "()[]")+")"), s.unit)
	if keys != nil {
		name, labels := s.heading, map[string]string{}
		for _, k := range keys {
			labels[cmp.Or(metricName(t.heading(k)), "label"+strconv.Itoa(k))] = r.cell(k)
		}
		// Under a heading that says nothing, or only "Average", another column may say what is measured.
		if summary := saysOnly(s.name, summaryWords) && resourceOf(s.name) == ""; s.name == "" || summary {
			for _, heading := range measureHeadings {
				at := slices.IndexFunc(keys, func(k int) bool { return t.headed(k, []string{heading}) && r.cell(k) != "" })
				if at >= 0 {
					name = strings.TrimSpace(r.cell(keys[at]) + " " + s.name)
					delete(labels, metricName(t.heading(keys[at])))
					break
				}
			}
		}
		s = labelled(name, labels)
		if name := s.label("unit", "units"); name != "" && !isGap(name) {
			stated = cmp.Or(units[unitKey(name)], unit{name, 1, ofOther})
		}
	}
	s.unit = cmp.Or(stated, s.unit)
	return s
}
