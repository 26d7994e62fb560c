package vfs

import (
	"slices"
	"sync"
)

// watchers holds who waits for a change, by topic: a folder of the disk, or one of [Mount.Topics].
type watchers struct {
	mu      sync.Mutex
	byTopic map[string][]*watcher
}

type watcher struct {
	topics  []string
	changed func()
}

// Watch implements [kernel.Files].
func (f *FS) Watch(changed func()) (cancel func()) {
	topics := []string{f.root.Folder}
	for i := range f.Mounts {
		if m := &f.Mounts[i]; m.Source != nil {
			topics = append(topics, m.Source.Topics()...)
		} else {
			topics = append(topics, m.Folder)
		}
	}
	slices.Sort(topics)
	return f.Disk.Watch(changed, slices.Compact(topics)...)
}

// Watch calls changed once, at the next change to any of the topics.
func (d *Disk) Watch(changed func(), topics ...string) (cancel func()) {
	w := &watcher{changed: changed, topics: topics}
	all := &d.watchers
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byTopic == nil {
		all.byTopic = map[string][]*watcher{}
	}
	for _, topic := range w.topics {
		all.byTopic[topic] = append(all.byTopic[topic], w)
	}
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.remove(w)
	}
}

func (all *watchers) remove(w *watcher) {
	for _, topic := range w.topics {
		all.byTopic[topic] = slices.DeleteFunc(all.byTopic[topic], func(other *watcher) bool { return other == w })
		if len(all.byTopic[topic]) == 0 {
			delete(all.byTopic, topic)
		}
	}
	w.topics = nil
}

// Notify tells those who watch a topic that it has changed.
func (d *Disk) Notify(topic string) {
	all := &d.watchers
	all.mu.Lock()
	woken := all.byTopic[topic]
	delete(all.byTopic, topic)
	for _, w := range woken {
		all.remove(w)
	}
	all.mu.Unlock()
	for _, w := range woken {
		w.changed()
	}
}
