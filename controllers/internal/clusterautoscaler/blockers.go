package clusterautoscaler

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// replacingKinds are the controllers that are known to replace a pod that is evicted.
var replacingKinds = []string{kube.ReplicaSets.Name, kube.ReplicationControllers.Name, kube.StatefulSets.Name, kube.Jobs.Name}

// spending is what nodes that are to go have taken from each budget.
type spending map[*policyv1.PodDisruptionBudget]int32

// blocker says which of a node's pods may not be evicted, and why. It is "" if all may.
func (s *snapshot) blocker(n *placement.Node, spent spending) string {
	// By name, so that the same pod is named in each scan.
	for _, p := range slices.SortedFunc(slices.Values(n.Pods), func(a, b *placement.Pod) int { return strings.Compare(a.Name, b.Name) }) {
		if p.Spec.NodeName != n.Object.Name {
			continue // it is here only in this simulation
		}
		if why := s.blocks(p.Pod, spent); why != "" {
			return fmt.Sprintf("pod %s %s", kube.KeyOf(p), why)
		}
	}
	return ""
}

// blocks returns why a pod may not be evicted. The first rule that has a say wins, in upstream's order.
func (s *snapshot) blocks(p *corev1.Pod, spent spending) string {
	if podstate.Mirror(p) || s.lingers(p) {
		return ""
	}
	owner := metav1.GetControllerOfNoCopy(p)
	if why := s.doubtAbout(p, owner); why != "" {
		return why
	}
	safe := p.Annotations[annotationPrefix+"safe-to-evict"]
	budgets := s.budgetsOf(p)
	switch {
	case isDaemon(p) || safe == "true":
		return ""
	case owner == nil:
		return "has no controller"
	case *s.SkipNodesWithCustomControllerPods && !slices.Contains(replacingKinds, owner.Kind):
		return "is controlled by a " + owner.Kind + ", which may not replace it"
	case *s.SkipNodesWithSystemPods && p.Namespace == metav1.NamespaceSystem && len(budgets) == 0:
		if s.before(p.CreationTimestamp.Add(s.BlockingSystemPodDisruptionTimeout + 1)) {
			return "is in kube-system and has no disruption budget"
		}
		return ""
	case safe == "false":
		return "is annotated " + annotationPrefix + `safe-to-evict: "false"`
	}
	if volume := localVolume(p); volume != "" && *s.SkipNodesWithLocalStorage {
		return "has local storage in volume " + volume
	}
	for _, budget := range budgets {
		// One node may hold more pods than a budget lets go at once: the drain takes them in turn.
		if budget.Status.DisruptionsAllowed-spent[budget] < 1 {
			return "has no disruption left in budget " + budget.Name
		}
	}
	return ""
}

// doubtAbout returns why a pod's workload can't be trusted to do without it.
func (s *snapshot) doubtAbout(p *corev1.Pod, owner *metav1.OwnerReference) string {
	if owner == nil || !*s.SkipNodesWithCustomControllerPods {
		return ""
	}
	// Operators have DaemonSets and StatefulSets of their own, which are taken on trust.
	ofApps := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group == kube.DaemonSets.Group
	switch owner.Kind {
	case kube.DaemonSets.Name:
		if !ofApps {
			return ""
		}
	case kube.StatefulSets.Name:
		if !ofApps || isDaemon(p) {
			return ""
		}
	case kube.ReplicaSets.Name, kube.Jobs.Name:
		if isDaemon(p) {
			return ""
		}
	case kube.ReplicationControllers.Name:
	default:
		return ""
	}
	replicas, exists := s.replicasOf(owner.Kind, kube.Key{Namespace: p.Namespace, Name: owner.Name})
	switch {
	case !exists:
		return fmt.Sprintf("is controlled by %s %s, which does not exist", owner.Kind, owner.Name)
	case replicas != nil && int(*replicas) < s.MinReplicaCount:
		return fmt.Sprintf("is of %s %s, which has fewer than %d replicas", owner.Kind, owner.Name, s.MinReplicaCount)
	}
	return ""
}

// localVolume returns the name of a volume whose files would be lost with the node, or "".
func localVolume(p *corev1.Pod) string {
	// Like upstream we trim nothing, so a name after a space is not listed.
	exempt := strings.Split(p.Annotations[annotationPrefix+"safe-to-evict-local-volumes"], ",")
	for _, v := range p.Spec.Volumes {
		if (v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory) && !slices.Contains(exempt, v.Name) {
			return v.Name
		}
	}
	return ""
}

func (s *snapshot) budgetsOf(p *corev1.Pod) (budgets []*policyv1.PodDisruptionBudget) {
	for _, budget := range s.objects.Budgets(p.Namespace) {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(p.Labels)) {
			budgets = append(budgets, budget)
		}
	}
	return budgets
}
