package plane

import (
	"bytes"
	"fmt"
	"os"
)

// folderFormat is the number in a data folder's file "format". Raise it only with a migration.
// In format 2 the stored values have checksums, which the store adds when it opens.
const folderFormat = 2

// raiseFormat keeps earlier releases out of a folder whose store is about to be migrated.
func (f *Folder) raiseFormat() error {
	want := fmt.Appendln(nil, folderFormat)
	if text, err := os.ReadFile(f.Path(formatFile)); err == nil && bytes.Equal(text, want) {
		return nil
	}
	return f.Write(formatFile, want)
}
