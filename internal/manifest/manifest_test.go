package manifest

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const clean = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    größer\n    two\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: b}\n"

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	want, err := Parse([]byte(clean))
	if err != nil || len(want) != 2 {
		t.Fatal(want, err)
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for name, text := range map[string]string{
		"byte-order mark": "\ufeff" + clean, "CRLF": crlf, "UTF-16": utf16, "no last newline": strings.TrimSpace(clean),
		"empty documents": "---\n# a comment\n---\n" + clean + "---\n\n",
		"list": `{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"text":"größer\ntwo\n"}},
			{"apiVersion":"v1","kind":"Secret","metadata":{"name":"b"}}]}`,
	} {
		if got, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
}

func TestABadDocumentIsNamed(t *testing.T) {
	for _, bad := range []string{"metadata: {name: c}", "a: [", "just text"} {
		if _, err := Parse([]byte(clean + "---\n" + bad)); err == nil || !strings.Contains(err.Error(), "document 3") {
			t.Errorf("%q: %v", bad, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte("\xff\xfe-\x00"))
	f.Add([]byte("kind: List\nitems: [1, {}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, _ := Parse(data)
		for _, o := range objects {
			if o.GetKind() == "" {
				t.Error("an object has no kind")
			}
		}
	})
}

func TestWhatFollowsAnIndentedSeparatorIsNotLost(t *testing.T) {
	const object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n"
	if objects, err := Parse([]byte(object + " ---\n" + object)); err == nil {
		t.Errorf("it was taken for %d objects", len(objects))
	}
}
