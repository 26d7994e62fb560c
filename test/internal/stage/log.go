package stage

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
)

// ErrorLog keeps what a cluster logs as errors.
type ErrorLog struct {
	mu   sync.Mutex
	text strings.Builder
}

// Write implements io.Writer.
func (l *ErrorLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *ErrorLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Logger returns what to give the cluster.
func (l *ErrorLog) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelError}))
}

// Want fails the test unless one line has all the words.
func (l *ErrorLog) Want(t testing.TB, words ...string) {
	t.Helper()
	for line := range strings.Lines(l.String()) {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			return
		}
	}
	t.Errorf("no error with %q was logged, only:\n%s", words, l)
}
