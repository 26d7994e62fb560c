// Package outfile writes a file whole or not at all, and never over one that miniplane did not write.
package outfile

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Kind is a kind of file that a command writes where its user says.
type Kind struct {
	Name string
	Mode fs.FileMode
	// Is tells a file of this kind by its beginning.
	Is func(io.Reader) bool
}

// Mentions is an Is for the files that have a text near their beginning.
func Mentions(text string) func(io.Reader) bool {
	return func(file io.Reader) bool {
		head, _ := io.ReadAll(io.LimitReader(file, 4<<10)) // nothing does not match
		return bytes.Contains(head, []byte(text))
	}
}

// Check fails if writing to a path would destroy anything but an earlier file of this kind.
func (k Kind) Check(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case isStream(info), info.Mode().IsRegular() && info.Size() == 0:
		return nil
	case info.Mode().IsRegular():
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if k.Is(file) {
			return nil
		}
	}
	return fmt.Errorf("%s is there already, and is no %s: remove it, or name another file", path, k.Name)
}

func isStream(info fs.FileInfo) bool { return info.Mode()&(fs.ModeCharDevice|fs.ModeNamedPipe) != 0 }

// Write makes a file, or replaces an earlier one of this kind. A link, a pipe or a device stays what it is.
func (k Kind) Write(path string, write func(io.Writer) error) error {
	if err := k.Check(path); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if _, unlinked := os.Readlink(path); err == nil && isStream(info) || err != nil && unlinked == nil {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, k.Mode) // it is a stream, or a link to nothing yet
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return Replace(path, k.Mode, func(file *os.File) error {
		if err := write(file); err != nil {
			return err
		}
		return file.Sync()
	})
}

// Replace fills a new file beside a path that is the caller's own, and then moves it there.
func Replace(path string, mode fs.FileMode, write func(*os.File) error) error {
	file, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".miniplane-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // the first error is the one to tell
	}
	return err
}
