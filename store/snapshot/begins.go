package snapshot

import (
	"archive/tar"
	"compress/gzip"
	"io"
)

// Begins reports whether a file begins as a snapshot of any format does.
func Begins(r io.Reader) bool {
	zip, err := gzip.NewReader(r)
	if err != nil {
		return false
	}
	header, err := tar.NewReader(zip).Next()
	return err == nil && header.Name == headEntry
}
