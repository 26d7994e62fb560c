package dumpfile

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// The limits. A cluster of 5,000 nodes and 150,000 pods takes 1 to 3 GiB.
const (
	maxFile    = 8 << 30
	maxTotal   = 32 << 30
	maxEntries = 2_000_000
	// maxValue bounds one object, and whatever else stands between two.
	maxValue = 32 << 20
)

var errLimit = errors.New("the limit")

func (r *Reader) walk(root string) error {
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return r.walkFS(os.DirFS(root))
	}
	file, err := os.Open(root)
	if err != nil {
		return err
	}
	defer file.Close()
	contents, err := unzipped(file)
	if err != nil {
		return err
	}
	const tarMagicAt = 257
	switch head, _ := contents.Peek(tarMagicAt + len("ustar")); {
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		archive, err := zip.NewReader(file, info.Size())
		if err != nil {
			return fmt.Errorf("the archive can't be read: %w", err)
		}
		return r.walkZip(archive)
	case len(head) > tarMagicAt && string(head[tarMagicAt:]) == "ustar":
		return r.walkTar(contents)
	}
	if err := r.count(root, info.Size()); err != nil {
		return err
	}
	return r.readFile(filepath.Base(root), contents, true)
}

// unzipped takes gzip's compression off, if there is any.
func unzipped(file io.Reader) (*bufio.Reader, error) {
	contents := bufio.NewReader(file)
	if head, _ := contents.Peek(2); string(head) != "\x1f\x8b" {
		return contents, nil
	}
	inflated, err := gzip.NewReader(contents)
	if err != nil {
		return nil, err
	}
	return bufio.NewReader(inflated), nil
}

func (r *Reader) walkFS(files fs.FS) error {
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			if err == nil && hidden(name) {
				return fs.SkipDir
			}
			return err
		}
		info, err := entry.Info()
		if err != nil || !wanted(name) {
			return err
		}
		return r.entry(name, info, func() (io.ReadCloser, error) { return files.Open(name) })
	})
}

func (r *Reader) walkZip(archive *zip.Reader) error {
	for _, file := range archive.File {
		// Windows has written them with backslashes.
		if err := r.entry(strings.ReplaceAll(file.Name, `\`, "/"), file.FileInfo(), file.Open); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) walkTar(contents io.Reader) error {
	archive := tar.NewReader(contents)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// gzip's checksum comes last.
			_, err = io.Copy(io.Discard, io.LimitReader(contents, maxValue))
			if err == nil {
				return nil
			}
		}
		if err != nil {
			return fmt.Errorf("the archive is damaged or cut off: %w", err)
		}
		if err := r.entry(header.Name, header.FileInfo(), func() (io.ReadCloser, error) { return io.NopCloser(archive), nil }); err != nil {
			return err
		}
	}
}

// hidden reports whether a path leads through what tools keep for themselves, such as .git or macOS's ._ files.
func hidden(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return part == "__MACOSX" || strings.HasPrefix(part, ".") && part != "." && part != ".."
	})
}

func extensionOf(name string) string {
	return path.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
}

// named reports whether a file is named as JSON or YAML.
func named(name string) bool {
	return slices.Contains([]string{".json", ".yaml", ".yml"}, extensionOf(name))
}

// wanted reports whether a file may hold objects. People send kubectl's output to any name, but a container's log is none.
func wanted(name string) bool {
	isLog := path.Base(name) == "logs.txt" || slices.Contains(strings.Split(name, "/"), "logs")
	return !hidden(name) && (named(name) || !isLog && slices.Contains([]string{"", ".txt", ".out", ".log", ".dump"}, extensionOf(name)))
}

func (r *Reader) count(name string, size int64) error {
	r.entries++
	r.total += size
	switch {
	case size > maxFile || size < 0:
		return fmt.Errorf("%s is larger than %w of %d GiB for a file", name, errLimit, maxFile>>30)
	case r.total > maxTotal:
		return fmt.Errorf("it is larger than %w of %d GiB", errLimit, maxTotal>>30)
	case r.entries > maxEntries:
		return fmt.Errorf("it has more than %w of %d files", errLimit, maxEntries)
	}
	return context.Cause(r.ctx)
}

func (r *Reader) entry(name string, info fs.FileInfo, open func() (io.ReadCloser, error)) error {
	if err := r.count(name, info.Size()); err != nil || info.IsDir() || !wanted(name) {
		return err
	}
	if !info.Mode().IsRegular() || !filepath.IsLocal(name) {
		if named(name) { // bundles link to each log
			r.Strays = append(r.Strays, name)
		}
		return nil
	}
	file, err := open()
	if err != nil {
		return err
	}
	defer file.Close()
	contents, err := unzipped(file)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return r.readFile(path.Clean(name), contents, false)
}
