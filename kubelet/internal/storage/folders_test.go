package storage

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

// meddler calls change as soon as the archive names a file.
type meddler struct {
	bytes.Buffer
	name   string
	change func()
}

func (m *meddler) Write(p []byte) (int, error) {
	if bytes.HasPrefix(p, []byte(m.name)) {
		m.change()
	}
	return m.Buffer.Write(p)
}

func TestArchiveOutlastsFilesThatGrowOrGo(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, folders := t.TempDir(), &Folders{}
	check(folders.Open(dir))
	defer folders.Close()
	write := func(name, text string) {
		check(folders.make(filepath.Dir(name)))
		check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	for _, name := range []string{"a/grows", "a/lost", "b/lost", "c/stays"} {
		write(name, "old")
	}
	out := &meddler{name: "a/grows", change: func() {
		write("a/grows", "old and new")
		check(errors.Join(folders.Remove("a/lost"), folders.Remove("b")))
	}}
	check(folders.Archive(out))

	got := ""
	for archive := tar.NewReader(out); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		text, err := io.ReadAll(archive)
		check(err)
		got += header.Name + "=" + string(text) + " "
	}
	if want := "a/= a/grows=old c/= c/stays=old "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
