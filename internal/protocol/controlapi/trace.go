package controlapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// TraceQuery chooses the writes to an object and all that it owns or, without a Resource, all writes.
type TraceQuery struct {
	Resource schema.GroupResource
	Key      kube.Key
	// Alone leaves out what the object owns.
	Alone bool
	// Last, unless 0, leaves out all but so many of the writes so far.
	Last int
	// Follow goes on with new writes until the context ends.
	Follow bool
	// After leaves out the writes up to a revision.
	After int64
}

// ReadTrace calls each with the writes, in order.
func ReadTrace(ctx context.Context, client *kube.Client, q TraceQuery, each func(Write) error) error {
	query := url.Values{"resource": {q.Resource.String()}, "namespace": {q.Key.Namespace}, "name": {q.Key.Name}}
	if q.Alone {
		query.Set("alone", "true")
	}
	if q.Last > 0 {
		query.Set("last", strconv.Itoa(q.Last))
	}
	if q.Follow {
		query.Set("follow", "true")
	}
	if q.After > 0 {
		query.Set("after", strconv.FormatInt(q.After, 10))
	}
	response, err := client.Stream(ctx, kube.Request{Path: PathTrace, Query: query})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for decoder := json.NewDecoder(response.Body); ; {
		var write Write
		if err := decoder.Decode(&write); errors.Is(err, io.EOF) || ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if err := each(write); err != nil {
			return err
		}
	}
}

// Trace returns the writes of a query that does not follow.
func Trace(ctx context.Context, client *kube.Client, q TraceQuery) (writes []Write, err error) {
	err = ReadTrace(ctx, client, q, func(w Write) error {
		writes = append(writes, w)
		return nil
	})
	return writes, err
}

// TraceTable prints writes in columns, which widen as they need to.
type TraceTable struct {
	Out            io.Writer
	writer, object int
	begun          bool
}

// Widen makes room for writes that are to be printed.
func (t *TraceTable) Widen(writes ...Write) {
	for _, w := range writes {
		t.writer, t.object = max(t.writer, len(w.Writer), len("WHO")), max(t.object, len(objectOf(w)), len("OBJECT"))
	}
}

// Print prints writes, after a heading if they are the first.
func (t *TraceTable) Print(writes ...Write) error {
	t.Widen(writes...)
	var text strings.Builder
	row := func(time, writer, verb, object, what string) {
		fmt.Fprintf(&text, "%-12s  %-*s  %-7s  %-*s  %s\n", time, t.writer, printable(writer), verb, t.object, printable(object), printable(what))
	}
	if !t.begun && len(writes) > 0 {
		t.begun = true
		row("TIME", "WHO", "DID", "OBJECT", "WHAT CHANGED")
	}
	for _, w := range writes {
		verb := strings.TrimSuffix(w.Verb, "collection")
		if w.Subresource != "" && !w.Removed {
			verb = strings.Replace(w.Subresource, "binding", "bind", 1)
		}
		row(w.Time.UTC().Format("15:04:05.000"), w.Writer, verb, objectOf(w), w.Summary)
	}
	_, err := io.WriteString(t.Out, text.String())
	return err
}

func objectOf(w Write) string { return strings.ToLower(w.Kind) + "/" + w.Name }

// printable keeps users' text from breaking a line or steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
