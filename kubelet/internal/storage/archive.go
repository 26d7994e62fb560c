package storage

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
)

// Archive writes everything as a tar. Pods run on meanwhile: what they remove is left out, and so
// is what they add to a file that is being read.
func (f *Folders) Archive(w io.Writer) error {
	archive := tar.NewWriter(w)
	err := fs.WalkDir(f.root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		if err == nil && name != "." {
			err = f.archive(archive, name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func (f *Folders) archive(archive *tar.Writer, name string) error {
	info, err := f.root.Lstat(name)
	if err != nil {
		return err
	}
	var link string
	var file *os.File
	switch {
	case info.IsDir():
		name += "/"
	case info.Mode().IsRegular():
		file, err = f.root.Open(name)
		if err == nil {
			defer file.Close()
		}
	default:
		link, err = f.root.Readlink(name)
	}
	if err != nil {
		return err
	}
	header, err := tar.FileInfoHeader(info, link)
	if err != nil {
		return err
	}
	header.Name = name
	err = archive.WriteHeader(header)
	if err == nil && file != nil {
		_, err = io.CopyN(archive, file, header.Size)
	}
	return err
}
