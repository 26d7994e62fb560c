package containers

import (
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/kubelet/internal/rootfs"
)

// measureAfter is the time from a write until a pod's files are measured. Upstream looks that often.
const measureAfter = 10 * time.Second

// A meter measures a pod's files after they have changed, so that a pod that writes nothing costs no timer.
type meter struct {
	written atomic.Bool
	due     time.Time
	unwatch func()
}

// Eviction returns why a pod must go for what it has written, or else when to ask again, if ever.
// Call it before each sync.
func (p *Pod) Eviction(pod *corev1.Pod, now time.Time) (message string, again time.Duration) {
	if p.meter == nil {
		if rootfs.Limited(pod) && !podstate.Critical(pod) {
			p.watchWrites(pod)
		}
		return "", 0
	}
	if !p.meter.written.Load() {
		return "", 0
	}
	if p.meter.due.IsZero() {
		p.meter.due = now.Add(measureAfter)
	}
	if now.Before(p.meter.due) {
		return "", p.meter.due.Sub(now)
	}
	p.watchWrites(pod)
	runs := map[string]string{}
	for _, c := range p.latestRuns() {
		runs[c.spec.Name] = c.origin.ID
	}
	return p.rt.files.OverLimit(pod, runs), 0
}

func (p *Pod) watchWrites(pod *corev1.Pod) {
	m := &meter{}
	m.unwatch = p.rt.files.OnWrite(pod, func() {
		m.written.Store(true)
		p.rt.sync(p.key)
	})
	p.meter = m
}
