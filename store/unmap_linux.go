package store

import (
	"bytes"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// unmapDatabase takes the database's pages out of the process. They stay in the system's cache for as
// long as that has room, and come back as they are read.
func (f *footprint) unmapDatabase() {
	if mapped := residentOfFiles(); mapped < f.leastMapped+mappedInMemory {
		f.leastMapped = min(f.leastMapped, mapped)
		return
	}
	// An open transaction keeps the mapping where it is, unless a leader's snapshot has just replaced its database.
	database := f.server.Backend()
	tx := database.ConcurrentReadTx()
	defer tx.RUnlock()
	if f.server.Backend() != database {
		return
	}
	if from, to, ok := onlyMappingOf(f.database); ok {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED) // it is advice
	}
	f.leastMapped = residentOfFiles()
}

// residentOfFiles returns how much of the process's resident memory is mapped files, or 0.
func residentOfFiles() int64 {
	var size, resident, pages int64
	line, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(line), &size, &resident, &pages)
	return pages * int64(os.Getpagesize())
}

// onlyMappingOf finds where a file is mapped for reading. It fails if there is a second mapping, also
// of a file that has had the path before.
func onlyMappingOf(path string) (from, to uintptr, ok bool) {
	mappings, _ := os.ReadFile("/proc/self/maps") // with none, none is found
	found := 0
	for line := range bytes.Lines(mappings) {
		if bytes.Contains(line, []byte(" "+path)) {
			_, err := fmt.Sscanf(string(line), "%x-%x r--s", &from, &to)
			found, ok = found+1, err == nil && bytes.HasSuffix(line, []byte(path+"\n"))
		}
	}
	return from, to, ok && found == 1
}

// mapAtOnce is the flag of a mapping that is about to be read whole, which spares a fault for each page.
const mapAtOnce = unix.MAP_POPULATE
