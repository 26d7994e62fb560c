package pods

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
)

// Log reads the log of one run of a container.
type Log struct {
	worker *podWorker
	run    *lifecycle.Run
	read   int
}

// OpenLog opens the log of a container's latest run, or of the one that its lastState tells of.
func (m *Manager) OpenLog(key kube.Key, container string, previous bool) (*Log, error) {
	_, _, w, err := m.findPod(key)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.state.Container(container)
	if c == nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("container %q in pod %q is not available", container, key.Name))
	}
	run, waiting := c.Current, w.state.ContainerStatus(c).State.Waiting
	if previous && waiting == nil {
		run = c.Previous
	}
	switch {
	case run != nil:
		return &Log{worker: w, run: run}, nil
	case previous:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("previous terminated container %q in pod %q not found", container, key.Name))
	}
	reason := waiting.Reason
	switch reason {
	case "ErrImagePull":
		reason = "image can't be pulled"
	case "ImagePullBackOff":
		reason = "trying and failing to pull image"
	}
	return nil, apierrors.NewBadRequest(fmt.Sprintf("container %q in pod %q is waiting to start: %s", container, key.Name, reason))
}

// Read returns the lines since the last call. wait blocks until there may be more; it is nil once
// there can be none.
func (l *Log) Read() (lines []lifecycle.Line, wait func(context.Context)) {
	l.worker.mu.Lock()
	defer l.worker.mu.Unlock()
	lines = l.run.Log[l.read:]
	l.read = len(l.run.Log)
	if l.worker.deleted || !l.run.Finished.IsZero() {
		return lines, nil
	}
	if l.worker.synced == nil {
		l.worker.synced = make(chan struct{})
	}
	synced := l.worker.synced
	return lines, func(ctx context.Context) {
		select {
		case <-synced:
		case <-ctx.Done():
		}
	}
}
