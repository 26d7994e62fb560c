package dumpfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

var errInternalForm = errors.New("it is in the internal form that kubectl wrote before 1.11, which is no Kubernetes API: take the dump with `kubectl get -o json`")

// splitJSON gives take each value of a stream, and each item of those that are lists or arrays. If the stream
// is part of a list, that is given.
func (r *Reader) splitJSON(stream io.Reader, partOf *list, take func(value []byte, within *list) error) error {
	decoder := json.NewDecoder(stream)
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		within := cmp.Or(partOf, &list{})
		takeItem := func(value []byte) error { return take(value, within) }
		switch token {
		case json.Delim('['):
			err = eachItem(decoder, takeItem)
		case json.Delim('{'):
			err = r.splitObject(decoder, within, takeItem)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("it is cut off")
		} else if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("after %d bytes: %w", decoder.InputOffset(), syntax)
		} else if err != nil {
			return err
		}
	}
}

// splitNow is splitJSON for a worker, which takes the values itself.
func (r *Reader) splitNow(file string, data []byte, partOf *list) error {
	return r.splitJSON(bytes.NewReader(data), partOf, func(value []byte, within *list) error { return r.take(file, value, within) })
}

// eachItem reads the rest of an array.
func eachItem(decoder *json.Decoder, take func([]byte) error) error {
	for decoder.More() {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if err := take(value); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

// splitObject reads the rest of an object, which is a list if it has items.
func (r *Reader) splitObject(decoder *json.Decoder, l *list, take func([]byte) error) error {
	fields, isList := map[string]json.RawMessage{}, false
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		if name, _ := token.(string); name != "items" {
			var value json.RawMessage
			err = decoder.Decode(&value)
			fields[name] = value
			r.noteType(l, name, value)
		} else if token, err = decoder.Token(); token == json.Delim('[') {
			isList, err = true, eachItem(decoder, take)
		} else if token == json.Delim('{') {
			err = errors.New("its items are no array")
		} else {
			isList = true
		}
		if err != nil {
			return err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return err
	}
	if isList || bytes.HasSuffix(fields["kind"], []byte(`List"`)) && fields["spec"] == nil {
		r.noteContinued(fields["metadata"])
		kind := r.typeIn(l).Kind
		r.mu.Lock()
		defer r.mu.Unlock()
		r.Listed.Insert(kind)
		return nil
	}
	if fields["Items"] != nil && (fields["resourceVersion"] != nil || bytes.Contains(fields["Items"], []byte(`"creationTimestamp"`))) {
		return errInternalForm
	}
	object, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return take(object)
}

func (r *Reader) noteType(l *list, field string, value []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if into := map[string]*string{"kind": &l.Kind, "apiVersion": &l.APIVersion}[field]; into != nil {
		_ = json.Unmarshal(value, into) // what is no text names no type
	}
}
