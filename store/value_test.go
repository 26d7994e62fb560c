package store

import (
	"bytes"
	"errors"
	"testing"
	"time"
)

func TestNoChangedByteOfAValueOrItsKeyGoesUnnoticed(t *testing.T) {
	table, key := &Table{resource: things}, []byte("/registry/example.com/things/ns/a")
	for _, stamp := range []Stamp{{}, {User: "ann", Agent: "curl", Verb: "update", Subresource: "status", Time: time.Unix(5, 6)}} {
		value := encodeValue(key, []byte(`{"balance":1000}`), stamp)
		wantDamage := func(what string, key, value []byte) {
			if r := table.newRecord("ns/a", 1, key, value); !errors.Is(r.Damage(), ErrDamaged) || len(r.Object) > 0 {
				t.Fatalf("%s: %q under %q is read as %q", what, value, key, r.Object)
			}
		}
		if r := table.newRecord("ns/a", 1, key, value); r.Damage() != nil || r.format1 {
			t.Fatalf("the whole value: %v, format 1: %v", r.Damage(), r.format1)
		}
		for flip := 1; flip < 256; flip++ {
			for i := range value {
				changed := bytes.Clone(value)
				changed[i] ^= byte(flip)
				wantDamage("a changed value", key, changed)
			}
			for i := range key {
				changed := bytes.Clone(key)
				changed[i] ^= byte(flip)
				wantDamage("a changed key", changed, value)
			}
		}
		for i := range value {
			wantDamage("a value cut off", key, value[:i])
		}
	}
}
