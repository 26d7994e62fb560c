package dumpfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/manifest"
)

// pieceSize is about how much YAML is parsed at a time, which takes dozens of times its size in memory.
const pieceSize = 1 << 20

// troubleshoot.sh writes its mark for a redacted value without quotes, where YAML takes it for an alias.
var redacted, redactedInYAML = []byte("***HIDDEN***"), []byte("HIDDEN")

// topKey matches a line that begins a field of a document itself.
var topKey = regexp.MustCompile(`^(\w+):(\s|$)`)

// A cutter cuts YAML into documents, and long lists into pieces that are lists themselves.
type cutter struct {
	parse func(piece []byte, firstLine int, partOf *list)
	piece []byte
	// line is the number of the current line, and firstLine that of the piece's first.
	line, firstLine int

	list *list
	// keys are the document's own so far. head is what a further piece of its list must begin with, and dash
	// what an item does.
	keys       []string
	head, dash []byte
}

func (r *Reader) splitYAML(name string, t *text, damaged func(error) error) error {
	c := &cutter{list: &list{}, firstLine: 1, parse: func(piece []byte, firstLine int, partOf *list) {
		t.sinceValue = 0
		r.workers.Go(func() error {
			piece = bytes.ReplaceAll(piece, redacted, redactedInYAML)
			data, err := yaml.YAMLToJSON(piece)
			if err = cmp.Or(err, manifest.CheckWhole(piece)); err != nil {
				return damaged(fmt.Errorf("in the part from line %d on: %w", firstLine, err))
			}
			return r.splitNow(name, data, partOf)
		})
	}}
	for {
		continued := t.midLine
		line, err := t.next()
		if errors.Is(err, io.EOF) {
			return c.endDocument()
		}
		if err == nil && !continued {
			err = c.beginLine(line)
		}
		if err != nil {
			return err
		}
		c.piece = append(c.piece, line...)
	}
}

// beginLine ends the piece, if that is due before a line.
func (c *cutter) beginLine(line []byte) (err error) {
	c.line++
	switch content := bytes.TrimLeft(line, " "); {
	case c.dash != nil && len(content) < len(line) && !bytes.HasPrefix(line, c.dash):
	case bytes.HasPrefix(line, []byte("---")):
		err = c.endDocument()
	case topKey.Match(line):
		// A field that comes again begins a document: the output of two commands has gone into one file.
		key := string(line[:bytes.IndexByte(line, ':')])
		if slices.Contains(c.keys, key) && slices.Contains([]string{"apiVersion", "kind", "items"}, key) {
			err = c.endDocument()
		}
		c.keys, c.head, c.dash = append(c.keys, key), nil, nil
		if key == "items" {
			c.head = []byte("items:\n")
		}
	case !bytes.HasPrefix(content, []byte("- ")) || c.head == nil && len(c.keys) > 0:
	case c.dash == nil:
		c.dash = slices.Clone(line[:len(line)-len(content)+len("- ")])
	case len(c.piece) > pieceSize && bytes.HasPrefix(line, c.dash):
		c.flush()
		c.piece, c.firstLine = append(c.piece, c.head...), c.line-bytes.Count(c.head, []byte("\n"))
	}
	return err
}

func (c *cutter) flush() {
	if len(c.piece) > 0 {
		c.parse(c.piece, c.firstLine, c.list)
	}
	c.piece, c.firstLine = nil, c.line
}

func (c *cutter) endDocument() error {
	// YAML has no closing bracket, but kubectl writes a list's kind after its items.
	if slices.Equal(c.keys, []string{"apiVersion", "items"}) {
		return errors.New("it is cut off: a list lacks the kind that follows its items")
	}
	c.flush()
	c.list, c.keys, c.head, c.dash = &list{}, nil, nil, nil
	return nil
}
