// Package logs keeps the log of one run of a container, in memory and within a bound.
package logs

import (
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// A log that passes maxBytes is rotated: its older half goes. A line counts as lineBytes beside its text.
	maxBytes  = 2 << 20
	lineBytes = 48
	// longestPart is the length at which a line that has not ended shows all the same.
	longestPart = 16 << 10
)

// Line is a line of a log, or a part of a very long one.
type Line struct {
	At time.Time
	// Text ends in a newline, if the line does.
	Text string
	note bool
}

// Log is safe for concurrent use. The zero value is empty.
type Log struct {
	mu    sync.Mutex
	lines []Line
	// part is the line that has not ended.
	part string
	// dropped counts the lines that have been rotated away, and delivered those that have been read.
	dropped, delivered, bytes int
	hideNotes, closed         bool
	// changed, unless it is nil, is closed at the next change.
	changed chan struct{}
}

// Write adds what the container has printed.
func (l *Log) Write(at time.Time, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range strings.Lines(text) {
		l.part += line
		if strings.HasSuffix(line, "\n") || len(l.part) >= longestPart {
			l.endPart(at)
		}
	}
}

func (l *Log) endPart(at time.Time) {
	if l.part != "" {
		l.add(Line{At: at, Text: l.part})
		l.part = ""
	}
}

// Note adds a line that tells what has happened to the container. Notes stand in for the output of one that is not run.
func (l *Log) Note(at time.Time, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(Line{At: at, Text: text + "\n", note: true})
}

// HideNotes says whether readers go without the notes.
func (l *Log) HideNotes(hide bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hideNotes = hide
}

func (l *Log) add(line Line) {
	if l.closed {
		return
	}
	l.lines = append(l.lines, line)
	l.bytes += len(line.Text) + lineBytes
	if l.bytes > maxBytes {
		old := 0
		for ; l.bytes > maxBytes/2; old++ {
			l.bytes -= len(l.lines[old].Text) + lineBytes
		}
		l.lines, l.dropped = slices.Clone(l.lines[old:]), l.dropped+old
	}
	l.wake()
}

func (l *Log) wake() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Close ends the log.
func (l *Log) Close(at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endPart(at)
	l.closed = true
	l.wake()
}

// Read returns the lines from a position on, which is 0 at first, and the position after them.
// The channel is closed when there may be more. It is nil once there can be none.
func (l *Log) Read(from int) (lines []Line, next int, more <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delivered = l.dropped + len(l.lines)
	if l.changed == nil && !l.closed {
		l.changed = make(chan struct{})
	}
	return l.from(from, l.hideNotes), l.delivered, l.changed
}

func (l *Log) from(position int, hideNotes bool) []Line {
	return slices.DeleteFunc(slices.Clone(l.lines[max(position-l.dropped, 0):]), func(line Line) bool { return line.note && hideNotes })
}

// Unread returns the text that nobody has read.
func (l *Log) Unread() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return join(l.from(l.delivered, l.hideNotes)) + l.part
}

// Tail returns the last lines that the container has printed.
func (l *Log) Tail(count int) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := l.from(0, true)
	return join(lines[max(len(lines)-count, 0):]) + l.part
}

func join(lines []Line) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(line.Text)
	}
	return text.String()
}
