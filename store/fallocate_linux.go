package store

import (
	"errors"
	"os"
	"syscall"
)

// fallocate gives a file blocks for a range of bytes, and leaves its size as it is.
func fallocate(path string, offset, length int64) error {
	const keepSize = 1 // FALLOC_FL_KEEP_SIZE
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(syscall.Fallocate(int(file.Fd()), keepSize, offset, length), file.Close())
}
