package openapi

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/gob"
	"sync"

	smd "sigs.k8s.io/structured-merge-diff/v6/typed"
)

//go:generate go test -run TestTheRulesAreClientGos -update

//go:embed rules.gob.gz
var compiled []byte

// MergeRules says how server-side apply merges the built-in types, which their Go declarations hold
// only in comments.
//
// The rules are client-go's. It keeps them as YAML that takes a tenth of a second to parse, which a
// cluster's first write would have to wait for, so we keep them in a form that is quick to read.
var MergeRules = sync.OnceValue(func() *smd.Parser {
	parser := &smd.Parser{}
	data, err := gzip.NewReader(bytes.NewReader(compiled))
	if err == nil {
		err = gob.NewDecoder(data).Decode(&parser.Schema.Types)
	}
	if err != nil {
		panic("the embedded merge rules are damaged: " + err.Error())
	}
	return parser
})
