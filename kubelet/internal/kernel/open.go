package kernel

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A call to the file system counts as fileSteps, and a read or a write as ioSteps, beside its bytes.
const (
	fileSteps = 100
	ioSteps   = 4
	// bulk is how much cheaper a byte is that is only stored, dropped or zero.
	bulk = 4
)

// Open opens a file or a device. Reads and writes count as work. What is missing here and may be there in
// the real container is a Lack.
func (p *Proc) Open(name string, flag int, perm fs.FileMode) (io.ReadWriteCloser, error) {
	if name == "" {
		return nil, &fs.PathError{Op: "open", Err: syscall.ENOENT}
	}
	name = p.Path(name)
	if d := p.device(name); d != nil {
		return d, nil
	}
	p.Work(fileSteps)
	opened, err := p.Box.Files.OpenFile(name, flag, perm&^p.Umask)
	if err == nil {
		return &countedFile{opened, p.job.kernel}, nil
	}
	if linked, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, syscall.ENXIO) {
		if d := p.device(linked.Path); d != nil {
			return d, nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) && p.Lacks(name) {
		p.Lack("the file %s", name)
	}
	return nil, err
}

type countedFile struct {
	File
	kernel *Kernel
}

func (f *countedFile) Read(into []byte) (int, error) {
	n, err := f.File.Read(into)
	f.kernel.Current().Work(ioSteps + n/BytesPerStep)
	return n, err
}

func (f *countedFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data)
	f.kernel.Current().Work(ioSteps + n/BytesPerStep/bulk)
	return n, err
}

// A device reads and writes something that it does not own.
type device struct {
	io.Reader
	io.Writer
}

func (*device) Close() error { return nil }

func (d *device) Terminal() bool { return IsTerminal(d.Writer) }

func (p *Proc) device(name string) *device {
	if !strings.HasPrefix(name, "/dev/") && !strings.HasPrefix(name, "/proc/") {
		return nil
	}
	k := p.job.kernel
	switch name {
	case "/dev/null":
		return &device{strings.NewReader(""), sink{k}}
	case "/dev/zero":
		return &device{source{k, func(into []byte) { clear(into) }}, sink{k}}
	case "/dev/random", "/dev/urandom":
		random := p.Rand()
		return &device{source{k, func(into []byte) {
			for i := range into {
				into[i] = byte(random.Uint32())
			}
			k.Current().workOn(len(into))
		}}, sink{k}}
	case "/dev/stdin", "/dev/stdout", "/dev/stderr":
		return p.stream(slices.Index([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, name))
	case "/dev/tty":
		if j := p.job; IsTerminal(j.Stdout) {
			return &device{j.first.Stdin, j.Stdout}
		}
	}
	owner, number, isStream := strings.Cut(strings.TrimPrefix(name, "/proc/"), "/fd/")
	fd, err := strconv.Atoi(number)
	if !isStream || err != nil {
		return nil
	}
	if owner == "self" || owner == "/dev" {
		return p.stream(fd)
	}
	for _, other := range p.Box.PIDs.procs {
		if strconv.Itoa(other.pid) == owner {
			return other.stream(fd)
		}
	}
	return nil
}

func (p *Proc) stream(fd int) *device {
	switch fd {
	case 0:
		return &device{p.Stdin, sink{p.job.kernel}}
	case 1:
		return &device{strings.NewReader(""), p.Stdout}
	case 2:
		return &device{strings.NewReader(""), p.Stderr}
	}
	return nil
}

// A source never ends.
type source struct {
	kernel *Kernel
	fill   func([]byte)
}

func (s source) Read(into []byte) (int, error) {
	into = into[:min(len(into), pipeBytes)]
	s.fill(into)
	s.kernel.Current().workOn(len(into) / bulk)
	return len(into), nil
}

type sink struct{ kernel *Kernel }

func (s sink) Write(data []byte) (int, error) {
	s.kernel.Current().workOn(len(data) / bulk)
	return len(data), nil
}
