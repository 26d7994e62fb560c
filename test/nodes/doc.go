// Package nodes tests the kubelet, the scheduler, the metrics APIs and the cluster autoscaler on
// whole clusters, as their users meet them.
package nodes
