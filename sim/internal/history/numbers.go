package history

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// spacing is what people put between thousands, and before a unit.
	spacing = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "\u2009", "", "'", "", "’", "")
	// grouped matches a number whose only marks could all be parting thousands.
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}([.,]\d{3})+$`)
	// wellGrouped matches what may stand before the decimal mark, with "," for the thousands mark.
	wellGrouped = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}$`)
	gaps        = strings.Fields("- -- – — null nil none nan na n/a #n/a undefined inf +inf -inf infinity ∞")
)

func isGap(cell string) bool {
	return cell == "" || !startsAsNumber(cell) && (slices.Contains(gaps, strings.ToLower(cell)) || strings.EqualFold(cell, "no data"))
}

func startsAsNumber(cell string) bool { return cell != "" && cell[0] >= '0' && cell[0] <= '9' }

func splitUnit(cell string) (digits, unit string) {
	cell = spacing.Replace(cell)
	end := strings.LastIndexAny(cell, "0123456789") + 1
	return cell[:end], cell[end:]
}

// looksLikeNumber reports whether a cell is digits and their marks, and then at most a short unit.
func looksLikeNumber(cell string) bool {
	const longestUnit = 12
	digits, unit := splitUnit(cell)
	digits = strings.TrimLeft(digits, "+-−")
	if at := strings.IndexAny(digits, "eE"); at > 0 {
		digits = digits[:at] + strings.TrimLeft(digits[at+1:], "+-")
	}
	return digits != "" && strings.Trim(digits, "0123456789.,") == "" && len(unit) <= longestUnit
}

// decimalMark works out from all the numbers in some columns whether they have decimal points or commas.
func decimalMark(rows []row, columns []int, separator rune) (byte, error) {
	var decided byte
	var doubt error
	for _, r := range rows {
		for _, k := range columns {
			cell := r.cell(k)
			digits, _ := splitUnit(cell)
			last := strings.LastIndexAny(digits, ".,")
			if last < 0 || !looksLikeNumber(cell) {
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
					doubt = r.errorf("%q could have a decimal mark or a thousands mark, and no other number tells which: export plain numbers, parted by commas", cell)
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

// parseNumber returns a cell's number and its unit, which is the usual one unless the cell has its own.
func parseNumber(cell string, decimal byte, usual unit) (float64, unit, error) {
	digits, suffix := splitUnit(cell)
	whole, fraction, hasFraction := strings.Cut(digits, string(rune(decimal)))
	if whole = strings.ReplaceAll(whole, ".", ","); strings.Contains(whole, ",") && wellGrouped.MatchString(whole) {
		whole = strings.ReplaceAll(whole, ",", "")
	}
	if hasFraction {
		whole += "." + fraction
	}
	value, err := strconv.ParseFloat(whole, 64)
	own, known := units[unitKey(suffix)]
	switch {
	case err != nil || !looksLikeNumber(cell):
		return 0, own, fmt.Errorf("%.40q is not a number", cell)
	case suffix != "" && !known:
		return 0, own, fmt.Errorf("%.40q has the unknown unit %.20q: export plain numbers", cell, suffix)
	case value < 0:
		return 0, own, fmt.Errorf("%q is negative, which a demand cannot be", cell)
	case own.of == "" && own.factor > 1 && usual.factor != 0 && usual.factor != 1:
		return 0, own, fmt.Errorf("%q could be a multiple of the column's %s or not: export plain numbers", cell, usual.name)
	case own.of == "" && suffix != "" && (usual.of == ofSomeAll || usual.of == ofOther) && own.factor > 1:
		own.of = usual.of
	}
	return value, cmp.Or(own, usual), nil
}
