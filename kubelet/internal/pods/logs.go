package pods

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
)

// reach finds a pod as a request to its node would.
func (m *Manager) reach(key kube.Key) (*corev1.Pod, *corev1.Node, *record, error) {
	pod, ok := m.pods.Get(key)
	if !ok {
		return nil, nil, nil, apierrors.NewNotFound(kube.Pods.GroupResource(), key.Name)
	}
	node, ok := m.nodes.Named(pod.Spec.NodeName)
	if ok && behaviour.Silent(node) {
		return nil, nil, nil, apierrors.NewServiceUnavailable(fmt.Sprintf("node %s does not answer: its fault is %q", node.Name, behaviour.Fault(node)))
	}
	rec := m.record(key)
	if !ok || rec == nil || rec.uid != pod.UID {
		return nil, nil, nil, apierrors.NewBadRequest(fmt.Sprintf("pod %q is waiting to start: its node has not taken it on yet", key.Name))
	}
	return pod, node, rec, nil
}

// Log reads the log of one run of a container.
type Log struct {
	rec  *record
	run  *lifecycle.Run
	read int
}

// OpenLog opens the log of a container's latest run, or of the one that its lastState tells of.
func (m *Manager) OpenLog(key kube.Key, container string, previous bool) (*Log, error) {
	_, _, rec, err := m.reach(key)
	if err != nil {
		return nil, err
	}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	c := rec.state.Container(container)
	if c == nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("container %q in pod %q is not available", container, key.Name))
	}
	run, waiting := c.Current, rec.state.ContainerStatus(c).State.Waiting
	if previous && waiting == nil {
		run = c.Previous
	}
	switch {
	case run != nil:
		return &Log{rec: rec, run: run}, nil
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
	l.rec.mu.Lock()
	defer l.rec.mu.Unlock()
	lines, l.read = l.run.Log[l.read:], len(l.run.Log)
	if l.rec.gone || !l.run.Finished.IsZero() {
		return lines, nil
	}
	if l.rec.changed == nil {
		l.rec.changed = make(chan struct{})
	}
	changed := l.rec.changed
	return lines, func(ctx context.Context) {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
