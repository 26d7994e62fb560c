package pods

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// nodeImages knows which images each node has pulled.
type nodeImages struct {
	mu     sync.Mutex
	byNode map[string]sets.Set[string]
}

func newNodeImages() *nodeImages { return &nodeImages{byNode: map[string]sets.Set[string]{}} }

// pull notes that a node has an image, and reports whether it had it before.
func (n *nodeImages) pull(node, image string) (present bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byNode[node] == nil {
		n.byNode[node] = sets.New[string]()
	}
	present = n.byNode[node].Has(image)
	n.byNode[node].Insert(image)
	return present
}

func (n *nodeImages) forget(node string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byNode, node)
}
