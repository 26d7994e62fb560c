package pods

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/containers"
	"github.com/miniplane/miniplane/kubelet/internal/logs"
	"github.com/miniplane/miniplane/kubelet/internal/network"
)

// Network returns that of the pods.
func (m *Manager) Network() *network.Network { return m.runtime.Network }

// Container returns the latest run of a container, which must go on unless one that has ended will do.
func (m *Manager) Container(key kube.Key, name string, mayHaveEnded bool) (*containers.Container, error) {
	w, err := m.findPod(key)
	if err != nil {
		return nil, err
	}
	c := w.runtime.Latest(name)
	if c == nil || !mayHaveEnded && !c.Running() {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("container %q in pod %q is not running", name, key.Name))
	}
	return c, nil
}

// OpenLog opens the log of a container's latest run, or of the one that its lastState tells of.
func (m *Manager) OpenLog(key kube.Key, container string, previous bool) (*logs.Log, error) {
	w, err := m.findPod(key)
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
	if previous && (waiting == nil || c.Running()) {
		run = c.Previous
	}
	switch {
	case run != nil:
		return &run.Log, nil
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
