package machine

import (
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

// ControlNode returns a control node as it is before a kubelet has filled it in.
func ControlNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{ControlPlaneRole: ""}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}},
	}
}

// FirstHost is the name of a kubelet that is given none, as the one of `miniplane up` is.
const FirstHost = "local"
