package pods

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

// news is what may have changed any usage since the meter last read. It is told without waiting for the meter.
type news struct {
	mu    sync.Mutex
	stale staleness
	// shares has one for each Load, by namespace and in the order of their names.
	shares map[string][]*share
	// listeners are told once. Those of the zero topic hear of everything.
	listeners map[topic]sets.Set[*listener]
}

type staleness struct {
	all, shares bool
	nodes       sets.Set[string]
}

// A topic is a node or a share.
type topic struct {
	node  string
	share *share
}

type listener struct {
	topics  []topic
	changed func()
}

func newNews() *news {
	return &news{shares: map[string][]*share{}, listeners: map[topic]sets.Set[*listener]{}}
}

func (n *news) take() (stale staleness) {
	n.mu.Lock()
	defer n.mu.Unlock()
	stale, n.stale = n.stale, staleness{}
	return stale
}

func (n *news) nodeChanged(node string) {
	const mostNodes = 2 * miniplanev1.MaxNodes // nodes come and go, and the meter may never be read
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stale.nodes == nil || len(n.stale.nodes) > mostNodes {
		n.stale.all, n.stale.nodes = n.stale.all || n.stale.nodes != nil, sets.New[string]()
	}
	n.stale.nodes.Insert(node)
	n.tell(topic{node: node})
}

func (n *news) podChanged(old, pod *corev1.Pod) {
	sharing := func(pod *corev1.Pod) bool { return pod != nil && podstate.InService(pod) }
	if node := cmp.Or(pod, old).Spec.NodeName; node != "" {
		n.nodeChanged(node)
	}
	if sharing(old) && sharing(pod) && maps.Equal(old.Labels, pod.Labels) {
		return
	}
	for _, pod := range [...]*corev1.Pod{old, pod} {
		if sharing(pod) {
			n.sharersChanged(n.sharesOf(pod))
		}
	}
}

func (n *news) sharersChanged(shares []*share) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range shares {
		s.counted.Store(false)
		n.stale.shares = true
		n.tell(topic{share: s})
	}
}

func (n *news) loadChanged(old, load *miniplanev1.Load) {
	named := cmp.Or(load, old)
	n.mu.Lock()
	defer n.mu.Unlock()
	shares := slices.DeleteFunc(slices.Clone(n.shares[named.Namespace]), func(s *share) bool { return s.load.Name == named.Name })
	if load != nil {
		at, _ := slices.BinarySearchFunc(shares, load.Name, func(s *share, name string) int { return cmp.Compare(s.load.Name, name) })
		shares = slices.Insert(shares, at, newShare(load))
	}
	n.shares[named.Namespace] = shares
	if len(shares) == 0 {
		delete(n.shares, named.Namespace)
	}
	n.stale.all = true
	for about := range n.listeners {
		n.tell(about)
	}
}

// sharesOf returns those of the Loads that select a pod.
func (n *news) sharesOf(pod *corev1.Pod) (shares []*share) {
	n.mu.Lock()
	all := n.shares[pod.Namespace]
	n.mu.Unlock()
	for _, s := range all {
		if s.selector.Matches(labels.Set(pod.Labels)) {
			shares = append(shares, s)
		}
	}
	return shares
}

func (n *news) allShares() []*share {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(n.shares))...)
}

func (n *news) tell(about topic) {
	for _, about := range [...]topic{about, {}} {
		for l := range n.listeners[about] {
			n.drop(l)
			l.changed()
		}
	}
}

func (n *news) drop(l *listener) {
	for _, about := range l.topics {
		if len(n.listeners[about].Delete(l)) == 0 {
			delete(n.listeners, about)
		}
	}
}

// listen has changed called at the next news of a topic, or at once if there is any that the meter has yet to take.
func (n *news) listen(topics []topic, changed func()) (stop func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stale.all || n.stale.shares || slices.ContainsFunc(topics, func(about topic) bool { return n.stale.nodes.Has(about.node) }) {
		changed()
		return func() {}
	}
	l := &listener{topics, changed}
	for _, about := range topics {
		if n.listeners[about] == nil {
			n.listeners[about] = sets.New[*listener]()
		}
		n.listeners[about].Insert(l)
	}
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.drop(l)
	}
}
