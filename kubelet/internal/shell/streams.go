package shell

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

const (
	fileMode = 0o666
)

// A stream is an open file or a pipe's end. It is closed when its last user, in any process, lets go.
// A nil stream is a descriptor that is not open.
type stream struct {
	reader io.Reader
	writer io.Writer
	close  func()
	users  int
}

// inherit returns a use of what a process was given to read or to write.
func inherit(reader io.Reader, writer io.Writer) *stream {
	if given, ok := reader.(*stream); ok {
		return given.retain()
	}
	if given, ok := writer.(*stream); ok {
		return given.retain()
	}
	return &stream{reader: reader, writer: writer, users: 1}
}

func (s *stream) retain() *stream {
	if s != nil {
		s.users++
	}
	return s
}

func (s *stream) release() {
	if s == nil {
		return
	}
	s.users--
	if s.users == 0 && s.close != nil {
		s.close()
	}
}

func (s *stream) Read(into []byte) (int, error) {
	if s == nil || s.reader == nil {
		return 0, syscall.EBADF
	}
	return s.reader.Read(into)
}

// ReadWithin is [kernel.Pipe.ReadWithin] for any stream.
func (s *stream) ReadWithin(into []byte, timeout time.Duration) (int, error) {
	if s != nil {
		if waiting, ok := s.reader.(kernel.WaitingReader); ok {
			return waiting.ReadWithin(into, timeout)
		}
	}
	return s.Read(into)
}

func (s *stream) Write(data []byte) (int, error) {
	if s == nil || s.writer == nil {
		return 0, syscall.EBADF
	}
	return s.writer.Write(data)
}

func (s *stream) Target() io.Writer {
	if s == nil {
		return nil
	}
	return s.writer
}

func (s *stream) Terminal() bool {
	return s != nil && (kernel.IsTerminal(s.reader) || kernel.IsTerminal(s.writer))
}

// descriptors holds a use of each stream.
type descriptors []*stream

func (d descriptors) get(fd int) *stream {
	if fd < 0 || fd >= len(d) {
		return nil
	}
	return d[fd]
}

// set takes over a use.
func (d *descriptors) set(fd int, to *stream) {
	for len(*d) <= fd {
		*d = append(*d, nil)
	}
	(*d)[fd].release()
	(*d)[fd] = to
}

func (d descriptors) clone() descriptors {
	for _, s := range d {
		s.retain()
	}
	return slices.Clone(d)
}

func (d descriptors) release() {
	for _, s := range d {
		s.release()
	}
}

// publishStreams gives the process the streams that the shell has now.
func (s *shell) publishStreams() {
	s.p.Stdin, s.p.Stdout, s.p.Stderr = s.fds[0], s.fds[1], s.fds[2]
}

// redirected runs f with redirections, unless one of them fails.
func (s *shell) redirected(redirects []*syntax.Redirect, f func()) {
	if len(redirects) == 0 {
		f()
		return
	}
	before := s.fds
	s.fds = before.clone()
	defer func() {
		s.fds.release()
		s.fds = before
		s.publishStreams()
	}()
	if s.redirect(redirects) {
		f()
	}
}

func (s *shell) redirect(redirects []*syntax.Redirect) (ok bool) {
	for _, r := range redirects {
		fd := 1
		if slices.Contains([]syntax.RedirOperator{syntax.RdrIn, syntax.RdrInOut, syntax.DplIn, syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc}, r.Op) {
			fd = 0
		}
		if r.N != nil {
			number, err := strconv.ParseUint(r.N.Value, 10, 8)
			if err != nil {
				s.lack("the descriptor %s", r.N.Value)
				return false
			}
			fd = int(number)
		}
		target, both, ok := s.openRedirect(r)
		if !ok {
			s.result(s.redirectStatus())
			return false
		}
		s.fds.set(fd, target)
		if both {
			s.fds.set(2, target.retain())
		}
	}
	return s.flow == onward
}

func (s *shell) redirectStatus() int {
	if s.dialect == dash {
		return statusMisuse
	}
	return 1
}

// openRedirect returns a use of a redirection's stream, and whether that takes the errors too.
func (s *shell) openRedirect(r *syntax.Redirect) (_ *stream, both, ok bool) {
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		return s.textStream(s.document(r)), false, true
	case syntax.WordHdoc:
		return s.textStream(s.literal(r.Word) + "\n"), false, true
	}
	if substitution, ok := r.Word.Parts[0].(*syntax.ProcSubst); ok {
		_, output := s.startInto(substitution.Stmts)
		return output, false, true
	}
	name, flag := s.literal(r.Word), os.O_WRONLY|os.O_CREATE|os.O_TRUNC
	if s.flow != onward {
		return nil, false, false
	}
	switch r.Op {
	case syntax.DplIn, syntax.DplOut:
		fd, err := strconv.Atoi(name)
		switch {
		case name == "-":
			return nil, false, true
		case err == nil && s.fds.get(fd) != nil:
			return s.fds[fd].retain(), false, true
		case err == nil || r.Op == syntax.DplIn:
			s.fail(1, "%s: Bad file descriptor", name)
			return nil, false, false
		}
	case syntax.RdrIn:
		flag = os.O_RDONLY
	case syntax.RdrInOut:
		flag = os.O_RDWR | os.O_CREATE
	case syntax.AppOut, syntax.AppAll:
		flag = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	case syntax.RdrOut:
		if s.noClobber {
			flag |= os.O_EXCL
		}
	}
	opened := s.open(name, flag)
	return opened, r.Op == syntax.RdrAll || r.Op == syntax.AppAll || r.Op == syntax.DplOut, opened != nil
}

func (s *shell) textStream(text string) *stream {
	p := s.p
	p.Hold(len(text))
	return &stream{reader: strings.NewReader(text), users: 1, close: func() { p.Hold(-len(text)) }}
}

// open returns a use of a file, or nil if it has reported why not.
func (s *shell) open(name string, flag int) *stream {
	if fd := slices.Index([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, name); fd >= 0 && s.fds[fd] != nil {
		return s.fds[fd].retain()
	}
	if s.dialect == bash && (strings.HasPrefix(name, "/dev/tcp/") || strings.HasPrefix(name, "/dev/udp/")) {
		return s.dial(name)
	}
	s.publishStreams()
	file, err := s.p.Open(name, flag, fileMode)
	creating := flag&os.O_CREATE != 0
	switch {
	case err == nil:
		return &stream{reader: file, writer: file, users: 1, close: func() { file.Close() }}
	case s.dialect == bash:
		s.fail(1, "%s: %s", name, cause(err))
	case creating && errors.Is(err, fs.ErrNotExist):
		s.fail(1, "can't create %s: nonexistent directory", name)
	case creating:
		s.fail(1, "can't create %s: %s", name, cause(err))
	case errors.Is(err, fs.ErrNotExist):
		s.fail(1, "can't open %s: no such file", name)
	default:
		s.fail(1, "can't open %s: %s", name, cause(err))
	}
	return nil
}

// dial opens bash's /dev/tcp/HOST/PORT, as scripts do that wait for a port. Nothing can be read from it.
func (s *shell) dial(name string) *stream {
	host, port, _ := strings.Cut(name[len("/dev/tcp/"):], "/")
	nc := s.programs("nc")
	if nc == nil || strings.HasPrefix(name, "/dev/udp/") {
		s.lack("the file %s", name)
		return nil
	}
	child := s.p.Fork(nc)
	child.Args, child.Stdout, child.Stderr = []string{"nc", "-z", host, port}, io.Discard, io.Discard
	if child.Run() != 0 {
		s.fail(1, "%s: Connection refused", name)
		return nil
	}
	return &stream{reader: unanswered{s.p.Kernel(), name}, writer: io.Discard, users: 1}
}

type unanswered struct {
	kernel *kernel.Kernel
	name   string
}

func (u unanswered) Read([]byte) (int, error) {
	u.kernel.Current().Lack("reading from %s", u.name)
	return 0, io.EOF
}
