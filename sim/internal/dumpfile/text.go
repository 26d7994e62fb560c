package dumpfile

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/miniplane/miniplane/internal/manifest"
)

// The lines that kubectl prints around and beside its objects.
var (
	logsStart = []byte("==== START logs for container ")
	logsEnd   = []byte("==== END logs for container ")
	chatter   = regexp.MustCompile(`^(Warning: |Cluster info dumped to |No resources found|[IWE]\d{4} \d\d:\d\d:)`)
)

// text is a file without those lines.
type text struct {
	reader *Reader
	lines  *bufio.Reader
	// json also leaves out the comments and dashes that people put between documents.
	json bool
	// rest is what has yet to be read of a line, and midLine says that more of that follows.
	rest                     []byte
	midLine, inLogs, dropped bool
	// sinceValue counts the bytes since the last value was taken, and size all.
	sinceValue, size int64
}

func (t *text) Read(into []byte) (n int, err error) {
	for n < len(into) && err == nil {
		if len(t.rest) == 0 {
			t.rest, err = t.next()
		}
		copied := copy(into[n:], t.rest)
		t.rest, n = t.rest[copied:], n+copied
	}
	if n > 0 && errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, err
}

// next returns the next line, or the next part of a long one. It holds until the next call.
func (t *text) next() ([]byte, error) {
	for {
		line, err := t.lines.ReadSlice('\n')
		if len(line) == 0 {
			if t.inLogs && errors.Is(err, io.EOF) {
				err = errors.New("it is cut off in the middle of a log, so later namespaces may be missing: take it again, or delete that log to read what there is")
			}
			return nil, err
		}
		if !t.midLine {
			t.inLogs = t.inLogs || bytes.HasPrefix(line, logsStart)
			t.dropped = t.inLogs || line[0] != ' ' && (chatter.Match(line) || t.json && (line[0] == '#' || bytes.HasPrefix(line, []byte("---"))))
		}
		// A log need not end with a line break.
		t.inLogs = t.inLogs && !bytes.Contains(line, logsEnd)
		t.midLine = errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !t.midLine && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if err := t.account(len(line)); err != nil || !t.dropped {
			return line, err
		}
	}
}

func (t *text) account(size int) error {
	const step = 1 << 20
	r := t.reader
	t.size, r.read = t.size+int64(size), r.read+int64(size)
	if !t.dropped {
		t.sinceValue += int64(size)
	}
	switch {
	case t.sinceValue > maxValue:
		return fmt.Errorf("a value in it is larger than %w of %d MiB", errLimit, maxValue>>20)
	case t.size > maxFile || r.read > maxTotal:
		return fmt.Errorf("unpacked, it is larger than %w of %d GiB for a file, or %d GiB in all", errLimit, maxFile>>30, maxTotal>>30)
	case r.read%step < int64(size):
		r.Progress(r.read)
		return context.Cause(r.ctx)
	}
	return nil
}

const preamble = `^(\s|---|(#|Warning: |[IWE]\d{4} ).*\n)*`

var (
	looksLikeObjects = regexp.MustCompile(`\b(kind|metadata|[iI]tems)"?\s*:`)
	firstKind        = regexp.MustCompile(`\bkind"?\s*:\s*["']?(\w+)`)
	looksLikeJSON    = regexp.MustCompile(preamble + `(\[\s*)?(\{\s*["}]|\])`)
	// looksLikeOutput is asked of a file whose name says nothing.
	looksLikeOutput = regexp.MustCompile(preamble + `(\{\s*\n\s*")?(apiVersion|kind|items|metadata|selfLink)"?:`)
)

// readFile takes the objects from a file. One that is not alone may be about anything else.
func (r *Reader) readFile(name string, contents io.Reader, alone bool) error {
	const headSize = 64 << 10
	lines := bufio.NewReaderSize(manifest.TextReader(contents), headSize)
	head, err := lines.Peek(headSize)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("%s is damaged or cut off: %w", name, err)
	case !alone && r.isGap(name, head) && !looksLikeObjects.Match(head):
		r.noteGap(name)
		return nil
	case !alone && !named(name) && !looksLikeOutput.Match(head):
		return nil
	case bytes.IndexByte(head, 0) >= 0 && (alone || r.Needs(name, "") || looksLikeObjects.Match(bytes.ReplaceAll(head, []byte{0}, nil))):
		return fmt.Errorf("%s is not text, or is UTF-16 without a byte-order mark: save it as UTF-8", name)
	case !alone && !looksLikeObjects.Match(head) && !r.Needs(name, ""):
		return nil
	}
	r.Files++
	var kind string
	if found := firstKind.FindSubmatch(head); found != nil {
		kind = string(found[1])
	}
	needed := alone || r.Needs(name, kind)
	damaged := func(err error) error {
		if err == nil || r.ctx.Err() != nil {
			return err
		}
		if needed || errors.Is(err, errLimit) || errors.Is(err, errInternalForm) {
			return fmt.Errorf("%s can't be read: %w", name, err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.Unreadable = append(r.Unreadable, name)
		return nil
	}
	t := &text{reader: r, lines: lines, json: looksLikeJSON.Match(head)}
	if !t.json {
		return damaged(r.splitYAML(name, t, damaged))
	}
	return damaged(r.splitJSON(t, nil, func(value []byte, within *list) error {
		t.sinceValue = 0
		r.workers.Go(func() error { return r.take(name, value, within) })
		return nil
	}))
}
