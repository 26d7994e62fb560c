// Package view is what those who follow a run see of its cluster: its caches, and which pods really serve.
package view

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Cluster is a cluster in this process.
type Cluster struct {
	Client *kube.Client
	// Caches are the parts' own.
	Caches *kube.Caches
	// Meter returns the usage of the running pods that match. An empty namespace or name matches all.
	Meter func(kube.Key, labels.Selector) kubeletapi.Usage

	Pods        *kube.Cache[*corev1.Pod]
	Nodes       *kube.Cache[*corev1.Node]
	Groups      *kube.Cache[*miniplanev1.NodeGroup]
	Loads       *kube.Cache[*miniplanev1.Load]
	Autoscalers *kube.Cache[*autoscalingv2.HorizontalPodAutoscaler]

	deployments  *kube.Cache[*appsv1.Deployment]
	replicaSets  *kube.Cache[*appsv1.ReplicaSet]
	statefulSets *kube.Cache[*appsv1.StatefulSet]
	daemonSets   *kube.Cache[*appsv1.DaemonSet]
	controllers  *kube.Cache[*corev1.ReplicationController]

	clock        *clock.Clock
	start        time.Time
	changed, due atomic.Bool
	// selectors has those that Selector has parsed of late.
	selectors map[*metav1.LabelSelector]labels.Selector
}

// New returns a view whose time counts from now.
func New(client *kube.Client, caches *kube.Caches, clock *clock.Clock) *Cluster {
	c := &Cluster{Client: client, Caches: caches, clock: clock, start: clock.Now(), selectors: map[*metav1.LabelSelector]labels.Selector{}}
	c.Pods, c.Nodes, c.Groups = Follow(c, kube.Pods), Follow(c, kube.Nodes), Follow(c, kube.NodeGroups)
	c.Loads, c.Autoscalers = Follow(c, kube.Loads), Follow(c, kube.HorizontalPodAutoscalers)
	c.deployments, c.replicaSets, c.statefulSets = Follow(c, kube.Deployments), Follow(c, kube.ReplicaSets), Follow(c, kube.StatefulSets)
	c.daemonSets, c.controllers = Follow(c, kube.DaemonSets), Follow(c, kube.ReplicationControllers)
	return c
}

// Follow returns the cache of a kind, and has Changed tell of its changes.
func Follow[T kube.Object](c *Cluster, kind kube.Kind[T]) *kube.Cache[T] {
	cache := kube.CacheOf(c.Caches, kind)
	cache.Observe(func(old, current metav1.Object) {
		if !c.changed.Load() && !routine(old, current) {
			c.changed.Store(true)
		}
	})
	return cache
}

// routine reports whether a write is a heartbeat, or only an autoscaler's latest reading. A skip may leave those
// out, so nothing that a run records depends on them.
func routine(old, current metav1.Object) bool {
	if old == nil || current == nil {
		return false
	}
	essence := func(o metav1.Object) metav1.Object {
		switch o := o.(type) {
		case *corev1.Node:
			node := *o
			node.ResourceVersion, node.Status.Conditions = "", slices.Clone(o.Status.Conditions)
			for i := range node.Status.Conditions {
				node.Status.Conditions[i].LastHeartbeatTime = metav1.Time{}
			}
			return &node
		case *autoscalingv2.HorizontalPodAutoscaler:
			autoscaler := *o
			autoscaler.ResourceVersion, autoscaler.Status.CurrentMetrics = "", nil
			return &autoscaler
		}
		return nil
	}
	was := essence(old)
	return was != nil && equality.Semantic.DeepEqual(was, essence(current))
}

// Due reports whether a time of StopAt has come since the last call.
func (c *Cluster) Due() bool { return c.due.Swap(false) }

// Changed reports whether anything has since the last call.
func (c *Cluster) Changed() bool { return c.changed.Swap(false) }

// Now returns the cluster's time.
func (c *Cluster) Now() time.Time { return c.clock.Now() }

// Elapsed returns the time since the start.
func (c *Cluster) Elapsed() time.Duration { return c.clock.Since(c.start) }

// StopAt has a skip stop at a time since the start, so that the cluster is looked at then.
func (c *Cluster) StopAt(at time.Duration) { c.clock.At(c.start.Add(at), func() { c.due.Store(true) }) }

// Serving reports whether a pod is given traffic and can answer it. Kubernetes takes almost a minute to
// learn that a node has died, or is cut off.
func (c *Cluster) Serving(pod *corev1.Pod) bool {
	if !podstate.InService(pod) {
		return false
	}
	node, ok := c.Nodes.Named(pod.Spec.NodeName)
	return ok && Answers(node)
}

// Answers reports whether a node's pods can.
func Answers(node *corev1.Node) bool {
	return !netpath.Unreachable(node) && behaviour.Fault(node) != miniplanev1.FaultNotReady
}

// Selector parses one. One that is missing or invalid picks nothing.
func (c *Cluster) Selector(declared *metav1.LabelSelector) labels.Selector {
	const remembered = 1 << 14
	if parsed, known := c.selectors[declared]; known {
		return parsed
	} else if len(c.selectors) >= remembered {
		clear(c.selectors)
	}
	parsed, err := metav1.LabelSelectorAsSelector(declared)
	if err != nil {
		parsed = labels.Nothing()
	}
	c.selectors[declared] = parsed
	return parsed
}

// Selected returns the pods of a namespace that a selector picks.
func (c *Cluster) Selected(namespace string, selector *metav1.LabelSelector) []*corev1.Pod {
	return c.Pods.Select(namespace, c.Selector(selector))
}

// ShortName puts a namespace before a name, unless it is the default one.
func ShortName(namespace, name string) string {
	return strings.TrimPrefix(namespace+"/"+name, metav1.NamespaceDefault+"/")
}
