package daemonset

import (
	"cmp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// prototype returns the set's pod for no node in particular, with the tolerations of all daemons.
func prototype(set *appsv1.DaemonSet) *corev1.Pod {
	pod := podcontrol.FromTemplate(kube.DaemonSets, set, &set.Spec.Template)
	pod.Spec.Tolerations = slices.Clone(pod.Spec.Tolerations)
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
			pod.Spec.Tolerations = append(slices.DeleteFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }), toleration)
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if pod.Spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return pod
}

// podFor returns the set's pod for a node. The scheduler binds it, so that it may preempt.
func podFor(set *appsv1.DaemonSet, hash, node string) *corev1.Pod {
	pod := prototype(set)
	generation := cmp.Or(set.Annotations[appsv1.DeprecatedTemplateGeneration], strconv.FormatInt(set.Generation, 10))
	pod.Labels = labels.Merge(pod.Labels, labels.Set{hashLabel: hash, "pod-template-generation": generation})
	affinity := cmp.Or(pod.Spec.Affinity.DeepCopy(), &corev1.Affinity{})
	affinity.NodeAffinity = cmp.Or(affinity.NodeAffinity, &corev1.NodeAffinity{})
	affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = placement.OnlyNode(node)
	pod.Spec.Affinity = affinity
	return pod
}

// nodeOf returns the node that a pod is on, or is meant for.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// fit says whether a node should have the set's pod.
type fit int

const (
	noNode fit = iota
	unfit
	// mayStay is a node that would not be given the pod, but keeps one that it has.
	mayStay
	fits
)

func fitOf(pod *corev1.Pod, node *corev1.Node) fit {
	switch {
	case node == nil:
		return noNode
	case pod.Spec.NodeName != "" && pod.Spec.NodeName != node.Name,
		!placement.Selects(pod, node), !placement.Tolerates(pod, node, corev1.TaintEffectNoExecute):
		return unfit
	case !placement.Tolerates(pod, node, corev1.TaintEffectNoSchedule):
		return mayStay
	}
	return fits
}
