package clusterautoscaler

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// workloads finds the controllers of pods.
type workloads struct {
	replicaSets  kube.CachedClient[*appsv1.ReplicaSet]
	controllers  kube.CachedClient[*corev1.ReplicationController]
	statefulSets kube.CachedClient[*appsv1.StatefulSet]
	daemonSets   kube.CachedClient[*appsv1.DaemonSet]
	jobs         kube.CachedClient[*batchv1.Job]
}

func newWorkloads(r *runner.Runner) workloads {
	return workloads{
		replicaSets: runner.CachedClient(r, kube.ReplicaSets), controllers: runner.CachedClient(r, kube.ReplicationControllers),
		statefulSets: runner.CachedClient(r, kube.StatefulSets), daemonSets: runner.CachedClient(r, kube.DaemonSets), jobs: runner.CachedClient(r, kube.Jobs),
	}
}

// replicasOf gives a number only for the kinds that --min-replica-count is about.
func (w workloads) replicasOf(kind string, key kube.Key) (replicas *int32, exists bool) {
	switch kind {
	case kube.ReplicaSets.Name:
		if set, ok := w.replicaSets.Get(key); ok {
			return set.Spec.Replicas, true
		}
	case kube.ReplicationControllers.Name:
		if controller, ok := w.controllers.Get(key); ok {
			return controller.Spec.Replicas, true
		}
	case kube.StatefulSets.Name:
		_, exists = w.statefulSets.Get(key)
	case kube.DaemonSets.Name:
		_, exists = w.daemonSets.Get(key)
	case kube.Jobs.Name:
		_, exists = w.jobs.Get(key)
	}
	return nil, exists
}
