package miniplane

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// A statusLine tells how far some work has got, between lines that stay. On a terminal it is rewritten.
// Elsewhere it is printed every two seconds.
type statusLine struct {
	out  io.Writer
	live bool

	mu    sync.Mutex
	shown time.Time
}

func (p *program) statusLine() *statusLine {
	file, _ := p.err.(*os.File)
	return &statusLine{out: p.err, live: file != nil && term.IsTerminal(int(file.Fd())), shown: time.Now()}
}

func (s *statusLine) show(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live {
		fmt.Fprintf(s.out, "\r\x1b[K%s\r", text)
	} else if time.Since(s.shown) >= 2*time.Second {
		s.shown = time.Now()
		fmt.Fprintln(s.out, text)
	}
}

func (s *statusLine) clear() {
	if s.live {
		s.show("")
	}
}

// say prints a line that stays.
func (s *statusLine) say(text string) {
	s.clear()
	fmt.Fprintln(s.out, phrase.Printable(text))
}
