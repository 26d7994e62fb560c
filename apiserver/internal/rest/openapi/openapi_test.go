package openapi

import (
	"context"
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	openapiv3 "github.com/google/gnostic-models/openapiv3"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/util"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/later"
)

type nothingForwarded struct{}

func (nothingForwarded) OpenAPIV2(context.Context) Foreign { return nil }
func (nothingForwarded) OpenAPIV3(context.Context) Foreign { return nil }

var update = flag.Bool("update", false, "rewrite descriptions.json and rules.gob.gz")

func TestDescriptionsFollowTheComments(t *testing.T) {
	byModel := map[string]map[string]string{}
	files, _ := filepath.Glob("../../../../api/v1/*.go")
	for _, file := range files {
		types, err := runtime.ParseDocumentationFrom(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, comments := range types {
			fields := map[string]string{"": comments[0].Doc}
			for _, field := range comments[1:] {
				if field.Doc != "" {
					fields[field.Name] = field.Doc
				}
			}
			byModel[util.ToRESTFriendlyName("github.com/miniplane/miniplane/api/v1."+comments[0].Name)] = fields
		}
	}
	want, err := json.MarshalIndent(byModel, "", "  ")
	if err == nil && *update {
		ownDocs, err = want, os.WriteFile("descriptions.json", want, 0o644)
	}
	if err != nil || string(want) != string(ownDocs) {
		t.Fatalf("descriptions.json is out of date: run `make generate` (%v)", err)
	}
}

func TestDocumentsAreValid(t *testing.T) {
	handler := New(kinds.All, nothingForwarded{})
	get := func(path string, header http.Header) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
		r.Header = header
		handler.ServeHTTP(w, r)
		return w
	}
	for _, path := range []string{"/openapi/v3/apis/batch/v1", "/openapi/v3/apis/apiextensions.k8s.io/v1", "/openapi/v3/apis/miniplane.dev/v1"} {
		reply := get(path, nil)
		if _, err := openapiv3.ParseDocument(reply.Body.Bytes()); err != nil {
			t.Errorf("%s: %v", path, err)
		}
		if again := get(path, http.Header{"If-None-Match": {reply.Header().Get("ETag")}}); again.Code != http.StatusNotModified {
			t.Errorf("%s: revalidating gave %d", path, again.Code)
		}
	}
	var v2 openapiv2.Document
	reply := get("/openapi/v2", http.Header{"Accept": {"application/com.github.proto-openapi.spec.v2@v1.0+protobuf"}})
	if err := proto.Unmarshal(reply.Body.Bytes(), &v2); err != nil || len(v2.GetDefinitions().GetAdditionalProperties()) < 500 {
		t.Errorf("version 2: %v: %.200q", err, reply.Body)
	}
	var v3 openapiv3.Document
	reply = get("/openapi/v3/apis/batch/v1", http.Header{"Accept": {"application/com.github.proto-openapi.spec.v3@v1.0+protobuf"}})
	if err := proto.Unmarshal(reply.Body.Bytes(), &v3); err != nil || len(v3.GetPaths().GetPath()) == 0 {
		t.Errorf("version 3: %v: %.200q", err, reply.Body)
	}
	if reply := get("/openapi/v3/apis/none/v1", nil); reply.Code != http.StatusNotFound {
		t.Errorf("an unknown group gave %d", reply.Code)
	}
}

func TestEveryKindHasMergeRules(t *testing.T) {
	for _, res := range kinds.All() {
		o := res.New()
		o.GetObjectKind().SetGroupVersionKind(res.GVK())
		served := &unstructured.Unstructured{}
		if data, err := later.Marshal(o); err != nil || served.UnmarshalJSON(data) != nil {
			t.Fatalf("%s has no JSON: %v", res.Kind, err)
		}
		types, err := Types(res)
		if err == nil {
			_, err = types.ObjectToTyped(served)
		}
		if err != nil {
			t.Errorf("%s: %v", res.Kind, err)
		}
	}
}
