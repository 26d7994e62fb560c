package launch

import (
	"os"
	"strconv"
	"strings"
	"syscall"
)

// ForgetStartUp takes the program's own file out of the process's resident memory. A launch touches most
// of it once, and Linux maps far around each touch. What is used again comes back from the page cache.
func ForgetStartUp() {
	mappings, _ := os.ReadFile("/proc/self/smaps") // without it the pages stay
	var from, to uint64
	for line := range strings.Lines(string(mappings)) {
		first, rest, _ := strings.Cut(line, " ")
		if start, end, isMapping := strings.Cut(first, "-"); isMapping {
			from, to = 0, 0
			if strings.HasPrefix(rest, "r-") && strings.Contains(rest, " /") {
				from, _ = strconv.ParseUint(start, 16, 64)
				to, _ = strconv.ParseUint(end, 16, 64)
			}
		}
		// One with pages of its own has been written to, by the loader or a debugger, and is more than the file.
		if first == "Anonymous:" && strings.TrimSpace(rest) == "0 kB" && 0 < from && from < to {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, uintptr(from), uintptr(to-from), syscall.MADV_DONTNEED) // it is advice
		}
	}
}
