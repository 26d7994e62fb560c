package machine

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ControlPlaneRole is the label, and the key of the taint, that mark a control node.
const ControlPlaneRole = "node-role.kubernetes.io/control-plane"

// IsControl reports whether a node is a control node.
func IsControl(node *corev1.Node) bool {
	_, control := node.Labels[ControlPlaneRole]
	return control
}

// masterRole is what ControlPlaneRole was called before Kubernetes 1.20.
const masterRole = "node-role.kubernetes.io/master"

// HasControlRole is IsControl for a cluster of any age.
func HasControlRole(node *corev1.Node) bool {
	_, master := node.Labels[masterRole]
	return master || IsControl(node)
}

// Computes reports whether a node is there for users' pods. A control node without its taint is, as in small clusters.
func Computes(node *corev1.Node) bool {
	return !HasControlRole(node) || !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	})
}

// ControlNode returns a control node as it is before a kubelet has filled it in.
func ControlNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{ControlPlaneRole: ""}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}},
	}
}

// FirstHost is the name of a kubelet that is given none, as the one of `miniplane up` is.
const FirstHost = "local"
