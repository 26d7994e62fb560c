// Package phrase puts lists and counts into the sentences that people read.
package phrase

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Some lists the first few names.
func Some(names []string) string {
	const most = 4
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names, ", ")
}

// Count gives a number with its noun, as in "1 pod" and "2 StorageClasses".
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "ss"):
		noun += "es"
	case strings.HasSuffix(noun, "y") && !strings.HasSuffix(noun, "ay") && !strings.HasSuffix(noun, "ey"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	case !strings.HasSuffix(noun, "s"):
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Printable keeps text from steering a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
