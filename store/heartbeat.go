package store

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Nodes are journaled, but for their heartbeats.
var Nodes = schema.GroupResource{Resource: "nodes"}

// fieldTree names fields of a message, by number: those without a tree of their own.
type fieldTree map[protowire.Number]fieldTree

// heartbeatFields are a Node's metadata.managedFields and status.conditions[].lastHeartbeatTime.
var heartbeatFields = fieldTree{1: {17: nil}, 3: {4: {3: nil}}}

// isHeartbeat reports whether a write says only that a node is still there. Those of 5,000 nodes would
// push all else out of the journal every five minutes.
func (c *Change) isHeartbeat() bool {
	return c.Resource == Nodes && c.Old != nil && c.New != nil && c.Stamp().Subresource == "status" && equalBut(heartbeatFields, c.Old.Object, c.New.Object)
}

// equalBut compares two messages in protobuf, but for some of their fields.
func equalBut(ignored fieldTree, a, b []byte) bool {
	for {
		number, fieldA, restA := nextField(ignored, a)
		other, fieldB, restB := nextField(ignored, b)
		switch {
		case number != other || number < 0:
			return false
		case number == 0:
			return true
		case ignored[number] == nil && !bytes.Equal(fieldA, fieldB):
			return false
		case ignored[number] != nil:
			valueA, _ := protowire.ConsumeBytes(fieldA)
			valueB, _ := protowire.ConsumeBytes(fieldB)
			if !equalBut(ignored[number], valueA, valueB) {
				return false
			}
		}
		a, b = restA, restB
	}
}

// nextField returns the first field that is not ignored, without its tag. Its number is 0 at the end, and
// -1 if the message is broken.
func nextField(ignored fieldTree, message []byte) (number protowire.Number, field, rest []byte) {
	for len(message) > 0 {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return -1, nil, nil
		}
		if below, named := ignored[number]; !named || below != nil {
			return number, message[min(protowire.SizeTag(number), size):size], message[size:]
		}
		message = message[size:]
	}
	return 0, nil, nil
}
