// Package snapshot is the format of a snapshot file: a gzipped tar of
//
//	snapshot.json      the format's number
//	objects/N          the store's dump, batch by batch
//	volumes/HOST/…     each kubelet's volume folder
//	complete           empty, and last
//
// Damage shows in gzip's checksum, and a file that was cut off lacks its last entry.
//
// Its Go names are not for other programs, and may change in any release.
package snapshot

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// format is the number in snapshot.json. Every earlier one must stay readable. In format 2 the
// stored values have checksums.
const format = 2

const (
	headEntry     = "snapshot.json"
	objectsPrefix = "objects/"
	volumesPrefix = "volumes/"
	lastEntry     = "complete"
	// maxEntry bounds what is read into memory.
	maxEntry = 8 << 20
)

type head struct {
	Format int `json:"format"`
}

// Writer writes a snapshot. It is whole only after Close.
type Writer struct {
	zip     *gzip.Writer
	tar     *tar.Writer
	batches int
}

// NewWriter begins a snapshot.
func NewWriter(w io.Writer) (*Writer, error) {
	zip, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(head{Format: format})
	if err != nil {
		return nil, err
	}
	snapshot := &Writer{zip: zip, tar: tar.NewWriter(zip)}
	return snapshot, snapshot.add(headEntry, data)
}

func (w *Writer) add(name string, data []byte) error {
	if err := w.tar.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(data))}); err != nil {
		return err
	}
	_, err := w.tar.Write(data)
	return err
}

// AddObjects adds a batch of the store's dump.
func (w *Writer) AddObjects(batch []byte) error {
	w.batches++
	return w.add(fmt.Sprint(objectsPrefix, w.batches), batch)
}

// AddVolumes adds a host's volumes, from a tar of their folder.
func (w *Writer) AddVolumes(host string, archive io.Reader) error {
	if err := w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: volumesPrefix + host + "/", Mode: 0o700}); err != nil {
		return err
	}
	for files := tar.NewReader(archive); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := path.Clean(header.Name)
		if !fs.ValidPath(name) {
			return fmt.Errorf("the archive has the path %q", header.Name)
		}
		header.Name, header.Format = path.Join(volumesPrefix, host, name), tar.FormatPAX
		if err := w.tar.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(w.tar, files); err != nil {
			return err
		}
	}
}

// Close ends the snapshot.
func (w *Writer) Close() error {
	return errors.Join(w.add(lastEntry, nil), w.tar.Close(), w.zip.Close())
}

// Visitor is told of a snapshot's contents. A nil function skips them.
type Visitor struct {
	Objects func(batch []byte) error
	// Volume is called for a host's folder, as ".", and then for all that is in it.
	Volume func(host, name string, header *tar.Header, contents io.Reader) error
}

// Read visits a snapshot. Only when it returns nil is what was visited known to be sound.
func Read(r io.Reader, visit Visitor) error {
	zip, err := gzip.NewReader(r)
	if err != nil {
		return errNoSnapshot
	}
	entries := tar.NewReader(zip)
	if err := readHead(entries); err != nil {
		return err
	}
	for {
		header, err := entries.Next()
		if err != nil {
			return damaged(err)
		}
		if header.Name == lastEntry {
			_, err := io.Copy(io.Discard, zip) // the checksum comes last
			return damaged(err)
		}
		if err := visit.entry(header, entries); err != nil {
			return err
		}
	}
}

var errNoSnapshot = errors.New("it is not a miniplane snapshot, or is damaged")

func readHead(entries *tar.Reader) error {
	var h head
	if header, err := entries.Next(); err != nil || header.Name != headEntry || json.NewDecoder(io.LimitReader(entries, maxEntry)).Decode(&h) != nil || h.Format < 1 {
		return errNoSnapshot
	}
	if h.Format > format {
		return fmt.Errorf("it has format %d, newer than the %d that this miniplane knows: upgrade miniplane", h.Format, format)
	}
	return nil
}

func (v Visitor) entry(header *tar.Header, contents io.Reader) error {
	name := strings.TrimSuffix(header.Name, "/")
	inVolumes, isVolume := strings.CutPrefix(name, volumesPrefix)
	switch {
	case !fs.ValidPath(name), !isVolume && (!strings.HasPrefix(name, objectsPrefix) || header.Size > maxEntry):
		return damaged(fmt.Errorf("unexpected entry %q", header.Name))
	case isVolume && v.Volume != nil:
		host, inside, _ := strings.Cut(inVolumes, "/")
		return v.Volume(host, path.Clean(inside), header, contents)
	case isVolume || v.Objects == nil:
		return nil
	}
	batch, err := io.ReadAll(contents)
	if err != nil {
		return damaged(err)
	}
	return v.Objects(batch)
}

func damaged(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it is cut off")
	}
	return fmt.Errorf("it is damaged: %w", err)
}
