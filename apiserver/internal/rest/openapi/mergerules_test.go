package openapi

import (
	"bytes"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"os"
	"testing"

	yaml "go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestTheRulesAreClientGos(t *testing.T) {
	pod, err := applyconfigurations.NewTypeConverter(scheme.Scheme).ObjectToTyped(&corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}})
	if err != nil {
		t.Fatal(err)
	}
	want := pod.Schema()
	// A default matters only where it is a list's key, and gob has no form for those that are not.
	for _, definition := range want.Types {
		for i := 0; definition.Map != nil && i < len(definition.Fields); i++ {
			switch definition.Fields[i].Default.(type) {
			case string, int, bool:
			default:
				definition.Fields[i].Default = nil
			}
		}
	}
	if *update {
		var data bytes.Buffer
		zip := gzip.NewWriter(&data)
		if err := errors.Join(gob.NewEncoder(zip).Encode(want.Types), zip.Close(), os.WriteFile("rules.gob.gz", data.Bytes(), 0o644)); err != nil {
			t.Fatal(err)
		}
		compiled = data.Bytes()
	}
	gotText, _ := yaml.Marshal(MergeRules().Schema.Types)
	if wantText, err := yaml.Marshal(want.Types); err != nil || !bytes.Equal(gotText, wantText) {
		t.Error("rules.gob.gz is stale: run `make generate`")
	}
}
