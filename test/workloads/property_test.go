package workloads

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// The cluster of the property test is tight: its nodes hold four of these pods each.
const (
	replicas     = 4
	podCPU       = 2000
	nodeCPU      = 8000
	minAvailable = replicas - 1
)

type history = []stage.Write[*corev1.Pod]

// replay calls check for each write, with the pod before it and all pods after it.
func replay(writes history, check func(before, pod *corev1.Pod, all map[types.UID]*corev1.Pod) error) error {
	all := map[types.UID]*corev1.Pod{}
	for _, w := range writes {
		before := all[w.Object.UID]
		all[w.Object.UID] = w.Object
		if w.Type == watch.Deleted {
			delete(all, w.Object.UID)
		}
		if err := check(before, w.Object, all); err != nil {
			return fmt.Errorf("at revision %d: %w", w.Revision(), err)
		}
	}
	return nil
}

func noNodeIsOvercommitted(writes history) error {
	return replay(writes, func(_, pod *corev1.Pod, all map[types.UID]*corev1.Pod) error {
		var requested int64
		for _, other := range all {
			if ended := other.Status.Phase == corev1.PodFailed || other.Status.Phase == corev1.PodSucceeded; !ended && other.Spec.NodeName == pod.Spec.NodeName {
				requested += other.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
			}
		}
		if pod.Spec.NodeName != "" && requested > nodeCPU {
			return fmt.Errorf("%s has pods that request %dm", pod.Spec.NodeName, requested)
		}
		return nil
	})
}

func podBindsOnce(writes history) error {
	return replay(writes, func(before, pod *corev1.Pod, _ map[types.UID]*corev1.Pod) error {
		if before != nil && before.Spec.NodeName != "" && before.Spec.NodeName != pod.Spec.NodeName {
			return fmt.Errorf("%s moved from %s to %q", pod.Name, before.Spec.NodeName, pod.Spec.NodeName)
		}
		return nil
	})
}

// disruptionsKeepTheBudget holds every deletion of a ready pod to account, but those for a failed node.
func disruptionsKeepTheBudget(writes history) error {
	return replay(writes, func(before, pod *corev1.Pod, all map[types.UID]*corev1.Pod) error {
		if before == nil || !stage.Ready(before) || !stage.Terminating(pod) || disruption(pod) == "DeletionByTaintManager" {
			return nil
		}
		left := stage.Count(slices.Collect(maps.Values(all)), func(other *corev1.Pod) bool { return stage.Ready(other) && other.Labels["app"] == pod.Labels["app"] })
		if left < minAvailable {
			return fmt.Errorf("deleting %s left %d ready pods", pod.Name, left)
		}
		return nil
	})
}

func TestPromisesCanBeBroken(t *testing.T) {
	write := func(uid types.UID, node string, deleted bool) stage.Write[*corev1.Pod] {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{UID: uid},
			Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("5")}},
			}}},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		}
		if deleted {
			pod.DeletionTimestamp = &metav1.Time{}
		}
		return stage.Write[*corev1.Pod]{Type: watch.Modified, Object: pod}
	}
	for name, err := range map[string]error{
		"overcommitted": noNodeIsOvercommitted(history{write("a", "n", false), write("b", "n", false)}),
		"bound twice":   podBindsOnce(history{write("a", "n", false), write("a", "m", false)}),
		"over budget":   disruptionsKeepTheBudget(history{write("a", "n", false), write("a", "n", true)}),
	} {
		if err == nil {
			t.Errorf("a history that is %s passes", name)
		}
	}
}

func TestRolloutsDrainsAndFaultsKeepTheirPromises(t *testing.T) {
	for seed := uint64(1); seed <= 6; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, dice := stage.With(t, cluster.Options{Nodes: 4, Seed: seed}), rand.New(rand.NewPCG(seed, 0))
			pods, apps, nodes := s.RecordPods(), []string{"a", "b", "c"}, []string{"node-1", "node-2", "node-3", "node-4"}
			deploy := func(name, image, simulate string) {
				app := stage.App{
					Name: name, Image: image, Container: fmt.Sprintf("resources: {requests: {cpu: %dm}}", podCPU),
					Spec: fmt.Sprintf("replicas: %d, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: %d}}", replicas, replicas-minAvailable),
					// An odd time, so that no pod gets ready at the very tick at which a node is given up.
					Simulate: "start-after=1300ms stop-after=3s " + simulate,
				}
				s.Apply(app.As("Deployment") + app.Budget(fmt.Sprint("minAvailable: ", minAvailable)))
			}
			for _, name := range apps {
				deploy(name, "first", "")
			}
			faults := []miniplanev1.NodeFault{miniplanev1.FaultPartition, miniplanev1.FaultDown, miniplanev1.FaultNotReady, miniplanev1.FaultDiskPressure}
			for step := range 40 {
				switch node := nodes[dice.IntN(len(nodes))]; dice.IntN(8) {
				case 0, 1:
					deploy(apps[dice.IntN(len(apps))], fmt.Sprint("v", step), []string{"", "", "ready=false"}[dice.IntN(3)])
				case 2:
					drain(s, node)
				case 3:
					s.Fail(faults[dice.IntN(len(faults))], node)
				case 4, 5:
					s.Fail("", node)
					s.Cordon(node, false)
				default:
					s.Skip([]time.Duration{5 * time.Second, time.Minute, 6 * time.Minute}[dice.IntN(3)])
				}
			}

			s.Fail("", nodes...)
			for _, node := range nodes {
				s.Cordon(node, false)
			}
			for _, name := range apps {
				deploy(name, "last", "")
			}
			s.Skip(2 * time.Minute)
			for _, name := range apps {
				s.Want(name+" in the end", []any{stage.Each(s.Pods(name), stage.Image), stage.Count(s.Pods(name), stage.Ready)}, "[[last last last last] 4]")
			}
			writes := pods.Take()
			testkit.Check(t, errors.Join(noNodeIsOvercommitted(writes), podBindsOnce(writes), disruptionsKeepTheBudget(writes)))
		})
	}
}

// drain evicts what the budgets let go.
func drain(s stage.Stage, node string) {
	s.Cordon(node, true)
	for _, pod := range stage.All(s, kube.Pods) {
		if pod.Spec.NodeName == node {
			if err := s.Evict(pod.Name); !apierrors.IsTooManyRequests(err) {
				testkit.Check(s.T, kube.IgnoreNotFound(err))
			}
		}
	}
}
