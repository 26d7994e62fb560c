package rest

import (
	"encoding/json"
	"net/http"
)

// Lines is a reply of one JSON value a line, each sent at once.
type Lines[T any] struct{ w http.ResponseWriter }

// NewLines returns such a reply. Until it sends something, the call may still fail.
func NewLines[T any](c *Call) Lines[T] { return Lines[T]{c.W} }

// Send sends values. With none, it just begins the reply.
func (l Lines[T]) Send(values ...T) error {
	l.w.Header().Set("Content-Type", "application/jsonl")
	encoder := json.NewEncoder(l.w)
	for _, value := range values {
		if err := encoder.Encode(value); err != nil {
			return err
		}
	}
	return http.NewResponseController(l.w).Flush()
}
