package resource

import (
	"bytes"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// SemanticEqual reports whether two values mean the same: 1Gi equals 1024Mi, and an empty list an
// absent one. Pointers to built-in types, which must not be nil, take a fast path.
func SemanticEqual[T any](a, b T) bool {
	if first, ok := any(a).(wire.Message); ok && sameBytes(first, any(b).(wire.Message)) {
		return true
	}
	return equality.Semantic.DeepEqual(a, b)
}

func sameBytes(a, b wire.Message) bool {
	first, err := a.Marshal()
	if err != nil {
		return false
	}
	second, err := b.Marshal()
	return err == nil && bytes.Equal(first, second)
}
