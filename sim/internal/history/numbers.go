package history

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// units are the suffixes of Kubernetes quantities, and those that Grafana's formatted export has.
var units = map[string]float64{
	"": 1, "m": 1e-3, "k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6, "G": 1e9, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40,
	"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40,
	"cores": 1, "millicores": 1e-3, "req/s": 1, "Kreq/s": 1e3, "ops/s": 1, "Kops/s": 1e3,
}

var (
	// spacing is what people put between thousands, and before a unit.
	spacing = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "")
	// grouped matches a number whose only marks could all be parting thousands.
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}([.,]\d{3})+$`)
)

func isGap(cell string) bool {
	return slices.ContainsFunc([]string{"", "-", "null", "nan", "n/a", "undefined"}, func(gap string) bool { return strings.EqualFold(cell, gap) })
}

func startsAsNumber(cell string) bool { return cell != "" && cell[0] >= '0' && cell[0] <= '9' }

func splitUnit(cell string) (digits, unit string) {
	cell = spacing.Replace(cell)
	end := strings.LastIndexAny(cell, "0123456789") + 1
	return cell[:end], cell[end:]
}

// unitIn returns the known unit that a heading ends in, as "Memory (GiB)" does.
func unitIn(heading string) string {
	bracket := strings.LastIndexAny(heading, "([")
	if unit := strings.TrimRight(heading[bracket+1:], ")]"); bracket >= 0 && units[unit] != 0 {
		return unit
	}
	return ""
}

// decimalMark works out from all of a file's numbers whether it has decimal points or commas.
func decimalMark(rows []row, separator rune) (byte, error) {
	var decided byte
	var doubt error
	for _, r := range rows {
		for _, cell := range r.cells[1:] {
			digits, _ := splitUnit(cell)
			last := strings.LastIndexAny(digits, ".,")
			if last < 0 {
				continue
			}
			mark := digits[last]
			switch first := strings.IndexAny(digits, ".,"); {
			case !grouped.MatchString(digits) || digits[first] != mark:
			case first != last: // 1,234,567
				mark = ',' + '.' - mark
			case (mark == ',') == (separator == ';'): // the usual mark for that separator, failing other evidence
				continue
			default:
				if doubt == nil {
					doubt = r.errorf("%q could have a decimal mark or a thousands mark, and no other number tells which", cell)
				}
				continue
			}
			if decided != 0 && decided != mark {
				return 0, r.errorf("%q has %q for its decimal mark, and earlier numbers have %q", cell, mark, decided)
			}
			decided = mark
		}
	}
	switch {
	case decided != 0:
		return decided, nil
	case separator == ';':
		return ',', doubt
	}
	return '.', doubt
}

func parseNumber(cell string, decimal byte, usualUnit string) (float64, error) {
	digits, unit := splitUnit(cell)
	unit = cmp.Or(unit, usualUnit)
	digits = strings.ReplaceAll(digits, string(rune(','+'.'-decimal)), "")
	value, err := strconv.ParseFloat(strings.Replace(digits, ",", ".", 1), 64)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%.40q is not a number", cell)
	case units[unit] == 0:
		return 0, fmt.Errorf("%.40q has the unknown unit %.20q: export plain numbers", cell, unit)
	case value < 0:
		return 0, fmt.Errorf("%q is negative, which a demand cannot be", cell)
	}
	return value * units[unit], nil
}
