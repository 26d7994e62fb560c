package kube

import (
	"bytes"
	"runtime"
	"testing"
	"unsafe"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/loopback"
	"github.com/miniplane/miniplane/internal/runtime/wire"
)

func TestLargeValuesAreBorrowedWhereTheyAreLent(t *testing.T) {
	large := bytes.Repeat([]byte("x"), loopback.WorthLending)
	for _, sent := range []Object{
		&corev1.ConfigMap{Data: map[string]string{"a": string(large), "b": "small", "c": ""}, BinaryData: map[string][]byte{"d": large}},
		&corev1.Secret{Data: map[string][]byte{"a": large, "c": {}}, Type: corev1.SecretTypeOpaque},
	} {
		want := encoded(t, sent)
		original := []byte(want)
		for _, lent := range []bool{false, true} {
			if lent {
				loopback.Lend(wire.AfterMetadata(original[len(original)-sent.(wire.Message).Size():]))
			}
			got, frame := sent.DeepCopyObject().(Object), []byte(want)
			borrowValues(got, frame)
			clear(frame) // a watch uses it again
			if encoded(t, got) != want {
				t.Fatalf("a %T is no longer as it was sent", got)
			}
			var value *byte
			switch got := got.(type) {
			case *corev1.ConfigMap:
				value = unsafe.StringData(got.Data["a"])
			case *corev1.Secret:
				value = &got.Data["a"][0]
			}
			if borrowed := value == &original[bytes.Index(original, large)]; borrowed != lent {
				t.Errorf("of a %T, lent: %t, borrowed: %t", got, lent, borrowed)
			}
		}
		runtime.KeepAlive(original)
	}
}
