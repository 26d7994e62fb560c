// Package view is what those who follow a run see of its cluster: its caches, and which pods really serve.
package view

import (
	"strings"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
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

	clock   *clock.Clock
	start   time.Time
	changed atomic.Bool
}

// New returns a view whose time counts from now.
func New(client *kube.Client, caches *kube.Caches, clock *clock.Clock) *Cluster {
	c := &Cluster{Client: client, Caches: caches, clock: clock, start: clock.Now()}
	c.Pods, c.Nodes, c.Groups = Follow(c, kube.Pods), Follow(c, kube.Nodes), Follow(c, kube.NodeGroups)
	c.Loads, c.Autoscalers = Follow(c, kube.Loads), Follow(c, kube.HorizontalPodAutoscalers)
	c.deployments, c.replicaSets, c.statefulSets = Follow(c, kube.Deployments), Follow(c, kube.ReplicaSets), Follow(c, kube.StatefulSets)
	c.daemonSets, c.controllers = Follow(c, kube.DaemonSets), Follow(c, kube.ReplicationControllers)
	return c
}

// Follow returns the cache of a kind, and has Changed tell of its changes.
func Follow[T kube.Object](c *Cluster, kind kube.Kind[T]) *kube.Cache[T] {
	cache := kube.CacheOf(c.Caches, kind)
	cache.Observe(func(_, _ metav1.Object) { c.changed.Store(true) })
	return cache
}

// Changed reports whether anything has since the last call.
func (c *Cluster) Changed() bool { return c.changed.Swap(false) }

// Now returns the cluster's time.
func (c *Cluster) Now() time.Time { return c.clock.Now() }

// Elapsed returns the time since the start.
func (c *Cluster) Elapsed() time.Duration { return c.clock.Since(c.start) }

// StopAt has a skip stop at a time since the start, so that the cluster is looked at then.
func (c *Cluster) StopAt(at time.Duration) { c.clock.At(c.start.Add(at), func() {}) }

// Serving reports whether a pod is given traffic and can answer it. Kubernetes takes almost a minute to
// learn that a node has died, or is cut off.
func (c *Cluster) Serving(pod *corev1.Pod) bool {
	if !podstate.InService(pod) {
		return false
	}
	node, ok := c.Nodes.Named(pod.Spec.NodeName)
	return ok && !netpath.Unreachable(node) && behaviour.Fault(node) != miniplanev1.FaultNotReady
}

// Selected returns the pods of a namespace that a selector picks.
func (c *Cluster) Selected(namespace string, selector *metav1.LabelSelector) []*corev1.Pod {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil || selector == nil {
		return nil
	}
	return c.Pods.Select(namespace, parsed)
}

// ShortName puts a namespace before a name, unless it is the default one.
func ShortName(namespace, name string) string {
	return strings.TrimPrefix(namespace+"/"+name, metav1.NamespaceDefault+"/")
}
