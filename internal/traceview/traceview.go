// Package traceview reads a trace from a cluster, and prints it for people.
package traceview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/controlapi"
	"github.com/miniplane/miniplane/internal/kube"
)

// Read calls each with the writes to an object and all that it owns or, without a resource, with
// all writes. With follow it goes on until ctx ends.
func Read(ctx context.Context, client *kube.Client, resource schema.GroupResource, key kube.Key, follow bool, each func(controlapi.Write) error) error {
	query := url.Values{"resource": {resource.String()}, "namespace": {key.Namespace}, "name": {key.Name}}
	if follow {
		query.Set("follow", "true")
	}
	response, err := client.Stream(ctx, kube.Request{Path: controlapi.PathTrace, Query: query})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for decoder := json.NewDecoder(response.Body); ; {
		var write controlapi.Write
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

// Table prints writes in columns, which widen as they need to.
type Table struct {
	Out            io.Writer
	writer, object int
	begun          bool
}

// Print prints writes, after a heading if they are the first.
func (t *Table) Print(writes ...controlapi.Write) error {
	for _, w := range writes {
		t.writer, t.object = max(t.writer, len(w.Writer), len("WHO")), max(t.object, len(objectOf(w)), len("OBJECT"))
	}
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

func objectOf(w controlapi.Write) string { return strings.ToLower(w.Kind) + "/" + w.Name }

// printable keeps users' text from breaking a line or steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
