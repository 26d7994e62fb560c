package machine

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A twinLabel is one that nodes still carry under its older name too, since manifests select on that.
type twinLabel struct{ stable, beta, usual string }

var (
	platformLabels = [...]twinLabel{
		{corev1.LabelOSStable, "beta.kubernetes.io/os", OS},
		{corev1.LabelArchStable, "beta.kubernetes.io/arch", Architecture},
	}
	cloudLabels = [...]twinLabel{
		{stable: corev1.LabelInstanceTypeStable, beta: corev1.LabelInstanceType},
		{stable: corev1.LabelTopologyZone, beta: corev1.LabelFailureDomainBetaZone},
		{stable: corev1.LabelTopologyRegion, beta: corev1.LabelFailureDomainBetaRegion},
	}
)

// FillLabels adds the labels that every node has, and those that a cloud gives the nodes of a group,
// where they are missing. The older labels for the system and the architecture follow the newer.
func FillLabels(node *corev1.Node) {
	const maxLabel = 63
	fill(node, corev1.LabelHostname, strings.TrimLeft(node.Name[max(len(node.Name)-maxLabel, 0):], ".-"))
	for _, label := range platformLabels {
		label.fillStable(node, label.usual)
		node.Labels[label.beta] = node.Labels[label.stable]
	}
	if _, ofGroup := kube.NodeGroups.ControllerOf(node); !ofGroup {
		return
	}
	for _, label := range cloudLabels {
		if value, ok := node.Labels[label.stable]; ok {
			fill(node, label.beta, value)
		}
	}
}

// FillNewerLabels gives a node of an older cluster the labels that have replaced those that it has.
func FillNewerLabels(node *corev1.Node) {
	for _, label := range cloudLabels {
		if value, ok := node.Labels[label.beta]; ok {
			fill(node, label.stable, value)
		}
	}
}

// HasPlatformLabels reports whether a node has the labels that Kubernetes puts back whenever they are wrong.
func HasPlatformLabels(node *corev1.Node) bool {
	for _, label := range platformLabels {
		if value, ok := node.Labels[label.stable]; !ok || node.Labels[label.beta] != value {
			return false
		}
	}
	return true
}

// fillStable gives a node that lacks the newer label the value of the older, or else the usual one.
func (l twinLabel) fillStable(node *corev1.Node, usual string) {
	if value, ok := node.Labels[l.beta]; ok {
		usual = value
	}
	fill(node, l.stable, usual)
}

func fill(node *corev1.Node, key, value string) {
	if _, ok := node.Labels[key]; !ok {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
}
