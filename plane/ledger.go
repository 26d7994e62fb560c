package plane

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// ledgerDir has an empty file for each file or folder that miniplane has made in a data folder.
// A data folder may hold anything else too, and only what is listed is ever replaced or removed.
const ledgerDir = "made-by-miniplane"

func (f *Folder) entry(name string) string {
	return filepath.Join(f.dir, ledgerDir, url.PathEscape(name))
}

func (f *Folder) listed(name string) bool {
	_, err := os.Lstat(f.entry(name))
	return err == nil
}

// made reports whether a name is miniplane's, whether or not there is a file of that name now.
func (f *Folder) made(name string) bool { return slices.Contains(f.recognised, name) || f.listed(name) }

// list enters names in the ledger.
func (f *Folder) list(names ...string) error {
	if err := os.MkdirAll(f.Path(ledgerDir), 0o700); err != nil {
		return err
	}
	for _, name := range names {
		if err := os.WriteFile(f.entry(name), nil, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// checkFree fails if someone else's files are where these are to go.
func (f *Folder) checkFree(names ...string) error {
	taken := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		if !f.has(name) || f.made(name) {
			return true
		}
		entries, err := os.ReadDir(f.Path(name))
		return name == volumesDir && err == nil && len(entries) == 0 // such as a disk mounted for them
	})
	if len(taken) == 0 {
		return nil
	}
	return fmt.Errorf("data folder %s has %s, which miniplane did not make and would overwrite: move that away, or choose another --data-dir", f.dir, strings.Join(taken, ", "))
}

// claim lists a name before something is made there, and makes the folder that it is in.
func (f *Folder) claim(name string) error {
	if parent := path.Dir(name); parent != "." && !f.has(parent) {
		if err := f.list(parent); err != nil {
			return err
		}
		if err := os.Mkdir(f.Path(parent), 0o700); err != nil {
			return err
		}
	}
	if f.listed(name) {
		return nil
	}
	if err := f.checkFree(name); err != nil {
		return err
	}
	return f.list(name)
}

// Remove deletes those of the files and folders that miniplane has made, and likewise the folders
// that this leaves empty.
func (f *Folder) Remove(names ...string) (err error) {
	for _, name := range names {
		if !f.listed(name) {
			continue
		}
		if failure := os.RemoveAll(f.Path(name)); failure != nil {
			err = errors.Join(err, failure)
			continue
		}
		err = errors.Join(err, f.unlist(name))
		if parent := path.Dir(name); parent != "." && f.listed(parent) && os.Remove(f.Path(parent)) == nil {
			err = errors.Join(err, f.unlist(parent))
		}
	}
	return err
}

func (f *Folder) unlist(name string) error {
	if err := os.Remove(f.entry(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
