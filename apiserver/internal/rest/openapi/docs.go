package openapi

import (
	_ "embed" // for the descriptions
	"encoding/json"
	"reflect"
	"sync"
)

//go:generate go test -run TestDescriptionsFollowTheComments -update

// ownDocs holds the comments of the types in api/v1, by model and field.
//
//go:embed descriptions.json
var ownDocs []byte

var descriptions = sync.OnceValue(func() (byModel map[string]map[string]string) {
	if err := json.Unmarshal(ownDocs, &byModel); err != nil {
		panic("descriptions.json: " + err.Error())
	}
	return byModel
})

// docs returns the description of each of a type's fields, and under "" its own.
func docs(t reflect.Type) map[string]string {
	if own, ok := descriptions()[modelName(t)]; ok {
		return own
	}
	if documented, ok := reflect.New(t).Interface().(interface{ SwaggerDoc() map[string]string }); ok {
		return documented.SwaggerDoc()
	}
	return nil
}
