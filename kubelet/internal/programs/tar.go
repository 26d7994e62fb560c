package programs

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

const tarSyntax = `c x t z j v m p o h k O f: C: create=c extract=x get=x list=t gzip=z gunzip=z bzip2=j verbose=v touch=m preserve-permissions=p
	same-permissions=p no-same-owner=o dereference=h keep-old-files=k to-stdout=O file=f directory=C no-same-permissions overwrite numeric-owner
	strip-components: exclude:`

// zipBytes is what a compressor holds, and more than a decompressor or a tar header can.
const zipBytes = 1 << 20

type archiver struct {
	*command
	excluded func(name string) bool
	// folder is what -C names.
	folder string
}

func tarProgram(c *command) {
	c.failure = pick(c, 1, 2)
	args := withDashes(c.operands)
	c.operands = nil
	c.parse(args, tarSyntax)
	matches := c.globs(c.values("exclude"))
	a := &archiver{command: c, folder: c.value("C", "."), excluded: func(name string) bool {
		// A pattern may match any run of whole names.
		names := strings.Split(strings.TrimSuffix(name, "/"), "/")
		for start := 0; start < len(names) && c.has("exclude"); start++ {
			for end := start + 1; end <= len(names); end++ {
				if matches(strings.Join(names[start:end], "/")) {
					return true
				}
			}
		}
		return false
	}}
	if _, err := c.stat(a.folder+"/", true); err != nil {
		c.fatalf(pick(c, "can't change directory to '%s': %s", "%s: Cannot open: %s"), a.folder, reason(err))
	}
	switch mode := c.last("c", "x", "t"); {
	case c.stopped:
	case len(c.values("C")) > 1 || mode == "c" && c.has("j"):
		c.lack("tar with several -C, or writing bzip2")
	case mode == "":
		c.fatalf("one of -c, -x and -t is needed")
	case mode == "c":
		a.create()
	default:
		for _, in := range c.opened([]string{c.value("f", "-")}) {
			a.read(in)
		}
	}
}

// withDashes turns the old style, "cfz FILE", into options.
func withDashes(args []string) (dashed []string) {
	if len(args) == 0 || strings.HasPrefix(args[0], "-") || len(args[0]) > maxOptions {
		return args
	}
	letters, rest := args[0], args[1:]
	for _, letter := range letters {
		dashed = append(dashed, "-"+string(letter))
		if (letter == 'f' || letter == 'C') && len(rest) > 0 {
			dashed, rest = append(dashed, rest[0]), rest[1:]
		}
	}
	return append(dashed, rest...)
}

func (a *archiver) locate(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return join(a.folder, name)
}

// memberName drops what would lead out of the folder in which an archive is unpacked.
func memberName(name string) string {
	if at := strings.LastIndex("/"+name+"/", "/../"); at >= 0 {
		name = name[min(at+3, len(name)):]
	}
	return strings.TrimLeft(name, "/")
}

// A meteredWriter counts the work of compressing.
type meteredWriter struct {
	c  *command
	to io.Writer
}

func (m meteredWriter) Write(data []byte) (int, error) {
	m.c.Work(len(data) / 64)
	return m.to.Write(data)
}

func (a *archiver) create() {
	if len(a.operands) == 0 {
		a.fatalf("%s", pick(a.command, "empty archive", "Cowardly refusing to create an empty archive"))
		return
	}
	out, names, own := io.Writer(a.command), a.Stderr, ""
	if name := a.value("f", "-"); name != "-" {
		file, err := a.command.create(name)
		if a.cannot("open", name, err) {
			return
		}
		defer file.Close()
		out, names = file, a.command
		own, _ = a.canonical(name, 1)
	}
	finish := func() error { return nil }
	if a.has("z") {
		a.Hold(zipBytes)
		zip := gzip.NewWriter(out)
		out, finish = meteredWriter{a.command, zip}, zip.Close
	}
	archive, users, groups, warned := tar.NewWriter(out), a.users(), a.userGroups(), false
	for _, operand := range a.operands {
		top := a.locate(operand)
		info, err := a.stat(top, a.has("h"))
		if a.failOn(operand+pick(a.command, "", ": Cannot stat"), err) {
			continue
		}
		if stripped := operand[:len(operand)-len(memberName(operand))]; stripped != "" && !warned {
			a.warnf(pick(a.command, "removing leading '%s' from member names", "Removing leading `%s' from member names"), stripped)
			warned = true
		}
		a.walk(walk{follow: a.has("h"), enter: func(name string, info *vfs.Info, _ int) bool {
			shown := operand + name[len(top):]
			if a.excluded(shown) || info.Path == own || info.Mode()&fs.ModeDevice != 0 {
				return false
			}
			header := &tar.Header{
				Name: cmp.Or(memberName(shown), "."), Mode: int64(vfs.ToUnix(info.Mode())), ModTime: info.ModTime().Truncate(time.Second),
				Uid: info.UID, Gid: info.GID, Uname: users.name(info.UID), Gname: groups.name(info.GID),
			}
			if a.add(archive, header, name, info) && a.has("v") {
				fmt.Fprintln(names, header.Name)
			}
			return true
		}}, top, info)
	}
	if err := errors.Join(archive.Close(), finish()); err != nil {
		a.fatalf("write error: %s", reason(err))
	}
	if a.status != 0 {
		a.failf("%s", pick(a.command, "error exit delayed from previous errors", "Exiting with failure status due to previous errors"))
	}
}

func (a *archiver) add(archive *tar.Writer, header *tar.Header, name string, info *vfs.Info) (ok bool) {
	var in io.Reader = strings.NewReader("")
	switch {
	case info.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, join(header.Name, "")
	case isLink(info):
		header.Typeflag, header.Linkname = tar.TypeSymlink, info.Target
	default:
		file, err := a.Open(name, os.O_RDONLY, 0)
		if a.cannot("open", name, err) {
			return false
		}
		defer file.Close()
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		in = io.LimitReader(file, header.Size)
	}
	err := archive.WriteHeader(header)
	if err == nil {
		err = a.copy(archive, in)
	}
	if err != nil {
		a.fatalf("%s: %s", name, reason(err))
	}
	return err == nil
}

// unpacked returns a stream without its compression, which its first bytes tell.
func (c *command) unpacked(in io.Reader) (io.Reader, error) {
	c.Hold(zipBytes)
	buffered := bufio.NewReader(in)
	switch start, _ := buffered.Peek(4); {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(start, []byte("BZh")):
		c.Hold(4 * zipBytes)
		return bzip2.NewReader(buffered), nil
	case string(start) == "\xfd7zX" || string(start) == "\x28\xb5\x2f\xfd":
		c.lack("xz and zstd")
	}
	return buffered, nil
}

// A meteredReader counts the work of a stream that may be far longer than the file that it comes from.
type meteredReader struct {
	c    *command
	from io.Reader
}

func (m meteredReader) Read(into []byte) (int, error) {
	n, err := m.from.Read(into)
	m.c.Work(1 + n/128)
	return n, err
}

func (a *archiver) read(in io.Reader) {
	in, err := a.unpacked(in)
	strip, seen := int(a.count("strip-components", 0)), make([]bool, len(a.operands))
	// A folder gets its mode and time last, since it may forbid what goes into it.
	var folders []*tar.Header
	for archive := tar.NewReader(meteredReader{a.command, in}); err == nil && !a.stopped; {
		var header *tar.Header
		header, err = archive.Next()
		if err != nil || !a.wanted(header.Name, seen) {
			continue
		}
		if a.has("t") || a.has("v") && !a.has("O") {
			a.println(a.listing(header))
		}
		header.Name = stripNames(memberName(header.Name), strip)
		switch {
		case a.has("t") || header.Name == "":
		case a.has("O"):
			a.show(meteredReader{a.command, archive})
		case a.failOn(header.Name, a.extract(header, archive, strip)):
		case header.Typeflag == tar.TypeDir:
			a.Hold(len(header.Name) + 8*itemBytes)
			folders = append(folders, &tar.Header{Typeflag: tar.TypeDir, Name: header.Name, Mode: header.Mode, Uid: header.Uid, Gid: header.Gid, ModTime: header.ModTime})
		default:
			a.restore(header)
		}
	}
	if !errors.Is(err, io.EOF) {
		a.fatalf("%s", pick(a.command, "invalid tar magic", "This does not look like a tar archive"))
	}
	for _, header := range slices.Backward(folders) {
		a.restore(header)
	}
	for i, operand := range a.operands {
		if !seen[i] {
			a.failf(pick(a.command, "%s: not found in archive", "%s: Not found in archive"), operand)
		}
	}
	if !a.has("f") || a.value("f", "") == "-" {
		_ = a.copy(io.Discard, io.LimitReader(in, 10<<10)) // the padding, whose writer must not get SIGPIPE
	}
}

func (a *archiver) wanted(name string, seen []bool) bool {
	a.Work(len(a.operands))
	at := slices.IndexFunc(a.operands, func(operand string) bool { return strings.HasPrefix(join(name, ""), join(operand, "")) })
	if at >= 0 {
		seen[at] = true
	}
	return (at >= 0 || len(seen) == 0) && len(name) <= 4096 && !a.excluded(name)
}

func stripNames(name string, count int) string {
	for ; count > 0 && name != ""; count-- {
		_, name, _ = strings.Cut(name, "/")
	}
	return name
}

func (a *archiver) listing(header *tar.Header) string {
	if !a.has("t") || !a.has("v") {
		return header.Name
	}
	owner := cmp.Or(header.Uname, strconv.Itoa(header.Uid)) + "/" + cmp.Or(header.Gname, strconv.Itoa(header.Gid))
	line := fmt.Sprintf("%s %s %*d %s %s", modeString(header.FileInfo().Mode()), owner, pick(a.command, 9, max(18-len(owner), 1)), header.Size,
		header.ModTime.UTC().Format(pick(a.command, time.DateTime, "2006-01-02 15:04")), header.Name)
	if header.Linkname != "" {
		line += " -> " + header.Linkname
	}
	return line
}

func (a *archiver) extract(header *tar.Header, contents io.Reader, strip int) error {
	name := a.locate(header.Name)
	switch header.Typeflag {
	case tar.TypeXGlobalHeader:
		return nil
	case tar.TypeDir:
		_, err := a.makeFolders(name, nil)
		return err
	}
	if _, err := a.makeFolders(folderOf(name), nil); err != nil {
		return err
	}
	flag := os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	if a.has("k") {
		flag |= os.O_EXCL
	} else if !a.has("overwrite") {
		_ = a.files().Remove(a.abs(name)) // as a rule there is none
	}
	switch header.Typeflag {
	case tar.TypeSymlink:
		return a.files().Symlink(header.Linkname, a.abs(name))
	case tar.TypeLink:
		return a.files().Link(a.abs(a.locate(stripNames(memberName(header.Linkname), strip))), a.abs(name))
	case tar.TypeReg, tar.TypeGNUSparse:
		return a.withFile(name, flag, fs.FileMode(header.Mode).Perm(), func(file io.ReadWriter) error { return a.copy(file, contents) })
	}
	a.lack("a device or a pipe in an archive")
	return nil
}

// restore gives a file what the user may give it of its owner, mode and time.
func (a *archiver) restore(header *tar.Header) {
	name, root := a.abs(a.locate(header.Name)), a.Box.UID == 0
	if header.Typeflag == tar.TypeXGlobalHeader || a.stopped {
		return
	}
	if root && !a.has("o") {
		_ = a.files().Chown(name, header.Uid, header.Gid)
	}
	if header.Typeflag == tar.TypeSymlink {
		return
	}
	mode := vfs.FromUnix(uint32(header.Mode))
	if a.has("no-same-permissions") || !root && !a.has("p") {
		mode = mode.Perm() &^ a.Umask
	}
	_ = a.files().Chmod(name, mode)
	if !a.has("m") {
		_ = a.files().Chtimes(name, header.ModTime)
	}
}
