package play

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// measurements are what can be measured of some pods and nodes.
type measurements struct {
	Sample
	terminating, restarts int
	pricePerHour          float64
	// oldestPending and unready are pods that can tell why a bound is broken.
	oldestPending, unready *corev1.Pod
}

func (c *measurements) pendingFor(now time.Time) float64 {
	if c.oldestPending == nil {
		return 0
	}
	return now.Sub(c.oldestPending.CreationTimestamp.Time).Seconds()
}

func (w *watcher) count(pods []*corev1.Pod, nodes []*corev1.Node, e *scenario.Expectation) measurements {
	c := measurements{Sample: Sample{Replicas: map[string]int{}, Groups: map[string]int{}}}
	var requested, capacity placement.Resources
	for _, pod := range pods {
		if e.Selector.Picks(pod.Labels) && cmp.Or(e.Namespace, pod.Namespace) == pod.Namespace && c.countPod(pod) {
			wants := placement.NewPod(pod).Requests
			requested.MilliCPU, requested.Memory = requested.MilliCPU+wants.MilliCPU, requested.Memory+wants.Memory
		}
	}
	for _, node := range nodes {
		if machine.IsControl(node) || !e.Selector.Picks(node.Labels) {
			continue
		}
		c.Nodes++
		if group, ok := w.groups.Named(node.Labels[miniplanev1.LabelNodeGroup]); ok {
			price, _ := strconv.ParseFloat(group.Spec.PricePerHour, 64) // a node without a price is free
			c.pricePerHour += price
			c.Groups[group.Name]++
		}
		if has := placement.ResourcesOf(node.Status.Allocatable); machine.Ready(node) {
			c.ReadyNodes++
			capacity.MilliCPU, capacity.Memory = capacity.MilliCPU+has.MilliCPU, capacity.Memory+has.Memory
		}
	}
	c.CPURequests, c.MemoryRequests = float64(requested.MilliCPU)/1000, float64(requested.Memory)
	c.CPUCapacity, c.MemoryCapacity = float64(capacity.MilliCPU)/1000, float64(capacity.Memory)
	return c
}

// countPod reports whether the pod is one that runs or wants to.
func (c *measurements) countPod(pod *corev1.Pod) (active bool) {
	c.restarts += int(podstate.Restarts(pod))
	if pod.DeletionTimestamp != nil {
		c.terminating++
		c.unready = cmp.Or(c.unready, pod)
	}
	if !podstate.Active(pod) {
		return false
	}
	c.Pods++
	if podstate.Ready(pod) {
		c.ReadyPods++
		c.Replicas[workloadOf(pod)]++
	} else {
		c.unready = cmp.Or(c.unready, pod)
	}
	if pod.Status.Phase == corev1.PodPending {
		c.PendingPods++
		if c.oldestPending == nil || pod.CreationTimestamp.Before(&c.oldestPending.CreationTimestamp) {
			c.oldestPending = pod
		}
	}
	return true
}

func workloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return shortName(pod, pod.Name)
	}
	return shortName(pod, strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]))
}
