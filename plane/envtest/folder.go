// Package envtest is miniplane in the place of the programs that controller-runtime's envtest starts:
// the folder that holds them, their flags, and their lives.
//
// Its Go names are not for other programs, and may change in any release.
package envtest

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/miniplane/miniplane/internal/runtime/outfile"
	"github.com/miniplane/miniplane/plane/envtest/launch"
)

var programs = []string{launch.Etcd, launch.APIServer, launch.Kubectl}

// MakeFolder fills a folder with this program under envtest's names, and returns its path. The folder holds
// a copy, so it outlives the program's file. An empty dir means one in the user's cache.
func MakeFolder(dir string) (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", fmt.Errorf("finding miniplane's own file: %w", err)
	}
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("there is no cache to keep the folder in (%w): name one with --dir", err)
		}
		// Two installations must not take turns in one folder.
		dir = filepath.Join(cache, "miniplane", fmt.Sprintf("envtest-%.4x", sha256.Sum256([]byte(self))))
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	for _, name := range programs {
		if err := checkFree(filepath.Join(dir, name)); err != nil {
			return "", err
		}
	}
	if err := fill(dir, self); err != nil {
		return "", fmt.Errorf("cannot fill %s (%w): fix that, or choose another --dir", dir, err)
	}
	return dir, nil
}

// checkFree fails if a path holds anything but our link.
func checkFree(path string) error {
	if _, err := os.Lstat(path); err != nil {
		return nil //nolint:nilerr // if it is not just missing, making it will say why
	}
	if target, _ := os.Readlink(path); target != launch.OwnCopy {
		return fmt.Errorf("%s is there already, and miniplane did not make it: move it away, or choose another --dir", path)
	}
	return nil
}

func fill(dir, self string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := mirror(self, filepath.Join(dir, launch.OwnCopy)); err != nil {
		return err
	}
	if err := mirror(filepath.Join(filepath.Dir(self), "minictl"), filepath.Join(dir, launch.MinictlCopy)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range programs {
		path := filepath.Join(dir, name)
		err := os.Symlink(launch.OwnCopy, path)
		if errors.Is(err, fs.ErrExist) {
			err = checkFree(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mirror makes a path hold a program, in one step, so that a test which runs it meanwhile gets the old or the new.
func mirror(program, path string) error {
	program, err := filepath.EvalSymlinks(program)
	if err != nil {
		return err
	}
	want, err := os.Stat(program)
	if err != nil {
		return err
	}
	if have, err := os.Stat(path); err == nil && have.Size() == want.Size() && have.ModTime().Equal(want.ModTime()) {
		return nil
	}
	link := filepath.Join(filepath.Dir(path), ".miniplane-"+rand.Text())
	if os.Link(program, link) == nil {
		defer os.Remove(link) // renaming leaves it if another run has made the same link
		return os.Rename(link, path)
	}
	source, err := os.Open(program)
	if err != nil {
		return err
	}
	defer source.Close()
	return outfile.Replace(path, 0o755, func(file *os.File) error {
		if _, err := io.Copy(file, source); err != nil {
			return err
		}
		return os.Chtimes(file.Name(), want.ModTime(), want.ModTime())
	})
}
