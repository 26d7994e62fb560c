package wire

import (
	"bytes"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// FuzzFraming holds our framing to the generated code's, and feeds the readers arbitrary bytes.
func FuzzFraming(f *testing.F) {
	f.Add("v1", "Pod", []byte("\x0a\x00"))
	f.Add("", "", []byte("k8s\x00\x0a\xff\xff\xff\xff\x0f"))
	f.Add("apps/v1", "ADDED", bytes.Repeat([]byte{0x0b}, 300))
	f.Fuzz(func(t *testing.T, apiVersion, kind string, raw []byte) {
		_, _ = OpenEnvelope(raw)
		_, _, _ = OpenEvent(raw)

		var unknown runtime.Unknown
		data := AppendEnvelope(nil, apiVersion, kind, raw)
		opened, err := OpenEnvelope(data)
		if err != nil || unknown.Unmarshal(data[len(Magic):]) != nil ||
			unknown.Kind != kind || opened.APIVersion != apiVersion || !bytes.Equal(unknown.Raw, raw) || !bytes.Equal(opened.Raw, raw) {
			t.Errorf("the envelope reads as %+v and %+v: %v", unknown, opened, err)
		}
		var event metav1.WatchEvent
		frame := AppendEvent(nil, kind, raw)[4:]
		eventType, object, err := OpenEvent(frame)
		if err != nil || event.Unmarshal(frame) != nil || event.Type != kind || eventType != kind || !bytes.Equal(event.Object.Raw, raw) || !bytes.Equal(object, raw) {
			t.Errorf("the event reads as %+v: %v", event, err)
		}
	})
}
