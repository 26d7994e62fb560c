package clusterautoscaler

import (
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func isDaemon(p *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(p)
	return owner != nil && owner.Kind == kube.DaemonSets.Name || p.Annotations[annotationPrefix+"daemonset-pod"] == "true"
}

// belongsToNode reports whether a pod comes and goes with its node.
func belongsToNode(p *corev1.Pod) bool { return isDaemon(p) || podstate.Mirror(p) }

func graceOf(p *corev1.Pod) int64 {
	return ptr.Deref(p.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
}

// stopMargin is how much longer than its grace period a pod is given to stop.
const stopMargin = 30 * time.Second

// lingers reports whether a pod should have stopped long ago, as happens on a dead node. Its deletion
// time already includes the grace period, and upstream allows for that once more.
func (s *snapshot) lingers(p *corev1.Pod) bool {
	return p.DeletionTimestamp != nil && !s.before(p.DeletionTimestamp.Add(time.Duration(graceOf(p))*time.Second+stopMargin+1))
}

// movable returns the pods that need a place when their node goes.
func (s *snapshot) movable(n *placement.Node) []*placement.Pod {
	return slices.DeleteFunc(slices.Clone(n.Pods), func(p *placement.Pod) bool { return belongsToNode(p.Pod) || s.lingers(p.Pod) })
}

// exemplars maps each pod to the first that is like it, so that a template is asked about that one only.
func exemplars(pods []*placement.Pod) map[*placement.Pod]*placement.Pod {
	// Comparing pods that all differ would take the square of their number.
	const mostForOneController = 10
	exemplarOf := make(map[*placement.Pod]*placement.Pod, len(pods))
	seen := map[types.UID][]*placement.Pod{}
	for _, p := range pods {
		exemplarOf[p] = p
		owner := metav1.GetControllerOfNoCopy(p)
		if owner == nil || p.HasClaims() || p.HasDeviceClaims() {
			continue
		}
		if at := slices.IndexFunc(seen[owner.UID], func(other *placement.Pod) bool { return fitAlike(p, other) }); at >= 0 {
			exemplarOf[p] = seen[owner.UID][at]
		} else if len(seen[owner.UID]) < mostForOneController {
			seen[owner.UID] = append(seen[owner.UID], p)
		}
	}
	return exemplarOf
}

// fitAlike reports whether two pods without claims agree in all that the scheduler's filters read.
func fitAlike(a, b *placement.Pod) bool {
	samePorts := func(x, y corev1.Container) bool { return slices.Equal(x.Ports, y.Ports) }
	constraints := func(spec *corev1.PodSpec) [4]any {
		return [...]any{spec.NodeSelector, spec.Affinity, spec.Tolerations, spec.TopologySpreadConstraints}
	}
	return a.Alike(b) && reflect.DeepEqual(constraints(&a.Spec), constraints(&b.Spec)) &&
		slices.EqualFunc(a.Spec.Containers, b.Spec.Containers, samePorts) && slices.EqualFunc(a.Spec.InitContainers, b.Spec.InitContainers, samePorts)
}
