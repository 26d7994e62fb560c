package rest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// chunkSize is how much of a long reply is put together before it is sent on. A list is never in
// memory whole, unless it is to be read by a person.
const chunkSize = 128 << 10

func (p presenter) replyList(items []item, listMeta metav1.ListMeta) error {
	listType := metav1.TypeMeta{APIVersion: p.kind().GroupVersion().String(), Kind: p.resource.ListKind}
	if p.metadataOnly() {
		listType.Kind = asMetadataList
	}
	switch {
	case p.as == asTable:
		table, err := p.table(items, true)
		if err != nil {
			return err
		}
		table.ListMeta = listMeta
		data, err := json.Marshal(table)
		if err != nil {
			return err
		}
		return p.sendJSON(http.StatusOK, p.format, data)
	case p.isProtobuf():
		return p.streamProtobuf(items, listType, listMeta)
	case p.media == runtime.ContentTypeYAML || p.pretty() || p.resource.View != nil:
		// A view's conversion may fail, which can't be told once the reply has begun.
		var whole bytes.Buffer
		if err := p.writeJSON(&whole, items, listType, listMeta); err != nil {
			return err
		}
		return p.sendJSON(http.StatusOK, p.format, bytes.TrimSpace(whole.Bytes()))
	}
	p.W.Header().Set("Content-Type", p.media)
	if err := p.writeJSON(p.W, items, listType, listMeta); err != nil && p.Context().Err() == nil {
		p.Fail(err) // ends the document in a way that no client takes for a complete list
	}
	return nil
}

func (p presenter) writeJSON(w io.Writer, items []item, listType metav1.TypeMeta, listMeta metav1.ListMeta) error {
	head, err := json.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta `json:"metadata"`
	}{listType, listMeta})
	if err != nil {
		return err
	}
	if p.resource.Custom != nil && listMeta.Continue == "" && !p.metadataOnly() {
		// Upstream's lists of custom objects always have the field.
		head = bytes.Replace(head, []byte(`"metadata":{`), []byte(`"metadata":{"continue":"",`), 1)
	}
	chunk := fmt.Appendf(nil, `%s,"items":[`, head[:len(head)-1])
	for i, it := range items {
		data, err := p.listedJSON(it)
		if err != nil {
			return err
		}
		if i > 0 {
			chunk = append(chunk, ',')
		}
		if chunk, err = flushIfFull(w, append(chunk, data...)); err != nil {
			return err
		}
	}
	_, err = w.Write(append(chunk, "]}\n"...))
	return err
}

func (p presenter) streamProtobuf(items []item, listType metav1.TypeMeta, listMeta metav1.ListMeta) error {
	head, err := listMeta.Marshal()
	if err != nil {
		return err
	}
	size, messages := wire.FieldSize(len(head)), make([]message, len(items))
	for i, it := range items {
		if messages[i], err = p.protobuf(it); err != nil {
			return err
		}
		size += wire.FieldSize(messages[i].size())
	}
	p.W.Header().Set("Content-Type", p.media)
	chunk := wire.AppendEnvelopeHead(nil, listType.APIVersion, listType.Kind, size)
	chunk = append(wire.AppendFieldHead(chunk, wire.Metadata, len(head)), head...)
	for _, m := range messages {
		if chunk, err = flushIfFull(p.W, m.appendTo(wire.AppendFieldHead(chunk, wire.ListItems, m.size()))); err != nil {
			break // the client has gone
		}
	}
	_, _ = p.W.Write(chunk)
	return nil
}

// flushIfFull writes a chunk that is full, and returns what to append to next.
func flushIfFull(w io.Writer, chunk []byte) ([]byte, error) {
	if len(chunk) < chunkSize {
		return chunk, nil
	}
	_, err := w.Write(chunk)
	return chunk[:0], err
}
