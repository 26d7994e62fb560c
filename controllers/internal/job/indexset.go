package job

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

type indexes = sets.Set[int]

// parseIndexes reads a list such as "0-2,5", and keeps what is below the limit.
func parseIndexes(text string, limit int32) indexes {
	parsed := indexes{}
	for interval := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(interval, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		for i := first; firstErr == nil && lastErr == nil && i <= min(last, int(limit)-1); i++ {
			parsed.Insert(i)
		}
	}
	return parsed
}

func formatIndexes(set indexes) string {
	var intervals []string
	for sorted := sets.List(set); len(sorted) > 0; {
		length := 1
		for length < len(sorted) && sorted[length] == sorted[0]+length {
			length++
		}
		switch length {
		case 1:
			intervals = append(intervals, strconv.Itoa(sorted[0]))
		case 2:
			intervals = append(intervals, fmt.Sprintf("%d,%d", sorted[0], sorted[1]))
		default:
			intervals = append(intervals, fmt.Sprintf("%d-%d", sorted[0], sorted[length-1]))
		}
		sorted = sorted[length:]
	}
	return strings.Join(intervals, ",")
}
