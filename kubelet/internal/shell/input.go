package shell

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// A lineFormat says how far to read.
type lineFormat struct {
	end      byte
	maxBytes int
	timeout  time.Duration
}

var wholeLine = lineFormat{end: '\n', maxBytes: -1, timeout: kernel.Forever}

// readLine reads byte by byte, since what follows the line is for the next command.
func (s *shell) readLine(from *stream, format lineFormat) (string, error) {
	const heldEvery = 4 << 10
	var line []byte
	defer func() { s.p.Hold(-len(line) / heldEvery * heldEvery) }()
	var next [1]byte
	for len(line) != format.maxBytes {
		n, err := from.ReadWithin(next[:], format.timeout)
		if n == 0 && err != nil || n == 1 && next[0] == format.end {
			return string(line), err
		}
		line = append(line, next[:n]...)
		if n == 1 && len(line)%heldEvery == 0 {
			s.p.Hold(heldEvery)
		}
	}
	return string(line), nil
}

// runInput runs each command as soon as the lines of the input complete it.
func (s *shell) runInput() {
	if s.interactive {
		s.p.Handle(kernel.SIGINT, kernel.Catch)
	}
	s.p.Attend()
	for pending := ""; s.flow == onward; {
		s.prompt(pending != "")
		line, err := s.readLine(s.fds[0], wholeLine)
		pending += line + "\n"
		if errors.Is(err, syscall.EINTR) {
			pending = ""
			s.runTraps()
		} else if parsed := s.lookUp(pending); err != nil || !syntax.IsIncomplete(parsed.failure) && !strings.HasSuffix(line, `\`) {
			if strings.TrimSpace(pending) != "" {
				s.runText(pending)
			}
			pending = ""
			if err != nil {
				return
			}
		}
		if s.interactive && s.flow != exiting {
			s.flow = onward
		}
	}
}

func (s *shell) prompt(continued bool) {
	if !s.interactive {
		return
	}
	mark, dir, user := "# ", s.p.Dir, "root"
	if s.p.Box.UID != 0 {
		mark, user = "$ ", "I have no name!"
	}
	if dir != "/" && dir == s.get("HOME").String() {
		dir = "~"
	}
	switch {
	case continued:
		mark = "> "
	case s.dialect == ash:
		mark = dir + " " + mark
	case s.dialect == bash:
		mark = user + "@" + s.p.Box.Hostname + ":" + dir + mark
	}
	_, _ = io.WriteString(s.fds.get(2), mark) // as fail
}

func read(s *shell, args []string) (status int) {
	format, from, raw, array := wholeLine, s.fds[0], false, ""
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		letters := strings.TrimLeft(args[0][1:], "rse-")
		raw = raw || strings.Contains(args[0][:len(args[0])-len(letters)], "r")
		args = args[1:]
		if letters == "" {
			continue
		}
		if s.dialect == dash && letters[0] != 'p' || s.dialect == ash && letters[0] == 'a' {
			return s.fail(statusMisuse, "read: Illegal option -%c", letters[0])
		}
		value := letters[1:]
		if value == "" && len(args) > 0 {
			value, args = args[0], args[1:]
		}
		amount, _ := strconv.ParseFloat(value, 64) // what is no number counts as 0
		switch letters[0] {
		case 'a':
			array = value
		case 'd':
			format.end = (value + "\x00")[0]
		case 'n':
			format.maxBytes = int(amount)
		case 't':
			format.timeout = time.Duration(min(amount, 1e9) * float64(time.Second))
		case 'u':
			from = s.fds.get(int(amount))
		case 'p':
			if from.Terminal() {
				_, _ = io.WriteString(s.fds.get(2), value) // as fail
			}
		default:
			return s.lack("read -%c", letters[0])
		}
	}
	line, err := s.readLine(from, format)
	for !raw && err == nil && (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 {
		var more string
		more, err = s.readLine(from, format)
		line = line[:len(line)-1] + more
		s.spend(len(line))
	}
	s.spend(len(line) * stringBytes)
	s.assignFields(line, args, array, raw)
	if errors.Is(err, os.ErrDeadlineExceeded) && s.dialect == bash {
		return 142
	}
	return statusOf(err == nil)
}

func (s *shell) assignFields(line string, names []string, array string, raw bool) {
	switch {
	case array != "":
		s.assign(array, variable{Set: true, Kind: expand.Indexed, List: expand.ReadFields(s.config(), line, -1, raw)})
	case len(names) == 0:
		s.setText("REPLY", line)
	default:
		values := expand.ReadFields(s.config(), line, len(names), raw)
		for i, name := range names {
			value := ""
			if i < len(values) {
				value = values[i]
			}
			s.setText(name, value)
		}
	}
}
