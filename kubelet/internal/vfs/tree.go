package vfs

import (
	"io/fs"
	"path"
	"strings"
	"time"
)

// programMagic starts the file of a program. Its name follows, so that a copy runs too.
const programMagic = "\x7fELF miniplane\x00"

// Entry is a file, a folder or a link that is kept in memory.
type Entry struct {
	// Mode has the type, and 0 is a plain file.
	Mode     fs.FileMode
	UID, GID int
	// Text is a file's contents, or a link's target.
	Text string
	// Load, if set, gives the contents in place of Text.
	Load func() string
	// Generated says that [Config.Generate] gives them.
	Generated bool
	// Partial marks a folder that has more in it in a real container.
	Partial bool
	// Unmodelled marks what a real container has and this one has not. It is in no listing.
	Unmodelled bool

	children []string
}

// ProgramFile returns the entry of a program.
func ProgramFile(name string) Entry { return Entry{Mode: 0o755, Text: programMagic + name} }

// Link returns the entry of a symbolic link.
func Link(target string) Entry { return Entry{Mode: fs.ModeSymlink | 0o777, Text: target} }

// Folder returns the entry of a folder.
func Folder(perm fs.FileMode) Entry { return Entry{Mode: fs.ModeDir | perm} }

// Tree is files in memory. It is not changed once it is in use.
type Tree struct {
	entries  map[string]*Entry
	modified time.Time
}

// NewTree returns a tree that has only its root. All its files date from one time.
func NewTree(root Entry, modified time.Time) *Tree {
	return &Tree{entries: map[string]*Entry{"/": &root}, modified: modified}
}

// Add adds or replaces an entry, with the folders above it.
func (t *Tree) Add(name string, entry Entry) {
	name = path.Clean("/" + name)
	if old := t.entries[name]; old != nil {
		entry.children = old.children
	} else {
		above := path.Dir(name)
		if t.entries[above] == nil {
			t.Add(above, Folder(0o755))
		}
		t.entries[above].children = append(t.entries[above].children, path.Base(name))
	}
	t.entries[name] = &entry
}

// Has reports whether the tree has an entry of exactly this name.
func (t *Tree) Has(name string) bool { return t.entries[name] != nil }

// Text returns that of an entry, or "".
func (t *Tree) Text(name string) string {
	if entry := t.entries[name]; entry != nil {
		return entry.Text
	}
	return ""
}

// follow returns a path without the links to folders that are on the way to it.
func (t *Tree) follow(name string) string {
	for end := 1; end <= len(name); end++ {
		if end < len(name) && name[end] != '/' {
			continue
		}
		entry := t.entries[name[:end]]
		if entry == nil {
			break
		}
		if entry.Mode&fs.ModeSymlink == 0 {
			continue
		}
		target := entry.Text
		if !path.IsAbs(target) {
			target = path.Join(path.Dir(name[:end]), target)
		}
		if to := t.entries[target]; to != nil && to.Mode.IsDir() {
			return t.follow(target + name[end:])
		}
	}
	return name
}

// within reports whether a path is another, or is below it.
func within(name, folder string) bool {
	return folder == "/" || strings.HasPrefix(name, folder) && (len(name) == len(folder) || name[len(folder)] == '/')
}
