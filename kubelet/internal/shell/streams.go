package shell

import (
	"bytes"
	"context"
	"io"
	"os"
	"path"
	"strings"
	"sync/atomic"

	"mvdan.cc/sh/v3/interp"
)

// redirect serves the redirections.
func (s *session) redirect(ctx context.Context, name string, flag int, _ os.FileMode) (io.ReadWriteCloser, error) {
	if device, err := s.openCountingDevice(ctx, name); device != nil {
		return device, err
	}
	opened, err := s.open(ctx, name, flag)
	if file, ok := opened.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return s.asFile(file) // or no limit could interrupt `read`
		}
	}
	return opened, err
}

// open opens a file, a device or a pipeline's buffer.
func (s *session) open(ctx context.Context, name string, flag int) (io.ReadWriteCloser, error) {
	name = absolute(ctx, name)
	writing := flag&(os.O_WRONLY|os.O_RDWR) != 0
	streams := interp.HandlerCtx(ctx)
	switch {
	case name == "/dev/null", name == "/dev/stdout", name == "/dev/stderr":
		return writeOnly(map[string]io.Writer{"/dev/null": io.Discard, "/dev/stdout": streams.Stdout, "/dev/stderr": streams.Stderr}[name], nil), nil
	case strings.HasPrefix(name, pipePrefix) && writing:
		s.pipes[name] = &bytes.Buffer{}
		return writeOnly(s.counted(s.pipes[name], &s.moved), nil), nil
	case s.pipes[name] != nil:
		defer delete(s.pipes, name)
		return s.asFile(io.NopCloser(s.pipes[name]))
	case !writing:
		m, inside := s.Files.locate(name)
		file, err := m.Root.Open(inside)
		if err != nil {
			return nil, pathError("open", name, err)
		}
		if info, err := file.Stat(); err == nil {
			if err := s.spend(&s.moved, int(info.Size())); err != nil {
				file.Close()
				return nil, context.Cause(ctx)
			}
		}
		return file, nil
	}
	root, inside, err := s.Files.writable("open", name)
	if err != nil {
		return nil, err
	}
	if _, missing := root.Stat(inside); missing != nil {
		if err := s.spend(&s.written, entryCost); err != nil {
			return nil, err
		}
	}
	file, err := root.OpenFile(inside, flag, fileMode)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	return writeOnly(s.counted(file, &s.written), file), nil
}

// asFile makes input of a reader: the interpreter reads only from files. Closing the file ends the
// copy, however much was read.
func (s *session) asFile(from io.ReadCloser) (*os.File, error) {
	out, in, err := os.Pipe()
	if err != nil {
		from.Close()
		return nil, err
	}
	go func() {
		defer from.Close()
		defer in.Close()
		_, _ = io.Copy(lineLimiter{in, &s.line}, from)
	}()
	return out, nil
}

// A line is what `read` is reading.
type line struct {
	size atomic.Int64
	stop context.CancelCauseFunc
}

// A lineLimiter stops the script when a line is too long. It runs ahead of the reader by what a pipe holds.
type lineLimiter struct {
	pipe io.Writer
	line *atomic.Pointer[line]
}

func (f lineLimiter) Write(p []byte) (written int, err error) {
	const step = 32 << 10
	for len(p) > written && err == nil {
		var n int
		n, err = f.pipe.Write(p[written:min(len(p), written+step)])
		written += n
		if l := f.line.Load(); l != nil {
			size := l.size.Add(int64(n))
			if size > maxLine {
				l.stop(overLimit("a line is %d MiB", maxLine>>20))
			}
		}
	}
	return written, err
}

func absolute(ctx context.Context, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(interp.HandlerCtx(ctx).Dir, name)
}

type stream struct {
	io.Reader
	io.Writer
	closer io.Closer
}

func writeOnly(to io.Writer, closer io.Closer) stream { return stream{&bytes.Buffer{}, to, closer} }

func (s stream) Close() error {
	if s.closer == nil {
		return nil
	}
	return s.closer.Close()
}

// metered counts what is written toward a limit.
type metered struct {
	io.Writer
	limits *limits
	meter  *meter
	weight int
}

func (l *limits) counted(to io.Writer, m *meter) *metered { return &metered{to, l, m, 1} }

func (m *metered) Write(p []byte) (int, error) {
	if err := m.limits.spend(m.meter, len(p)*m.weight); err != nil {
		return 0, err
	}
	n, err := m.Writer.Write(p)
	return n, pathError("write", "", err)
}
