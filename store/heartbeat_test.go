package store

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyItsTimesChangeInAHeartbeat(t *testing.T) {
	encode := func(change func(*corev1.Node)) []byte {
		node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: "A", Status: "True"}, {Type: "B", Status: "True"}}}}
		change(node)
		data, err := node.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	for name, tc := range map[string]struct {
		change    func(*corev1.Node)
		heartbeat bool
	}{
		"the time":          {func(n *corev1.Node) { n.Status.Conditions[1].LastHeartbeatTime = metav1.Unix(5, 0) }, true},
		"who owns it":       {func(n *corev1.Node) { n.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet"}} }, true},
		"a status":          {func(n *corev1.Node) { n.Status.Conditions[1].Status = "Else" }, false},
		"a transition":      {func(n *corev1.Node) { n.Status.Conditions[0].LastTransitionTime = metav1.Unix(5, 0) }, false},
		"a condition fewer": {func(n *corev1.Node) { n.Status.Conditions = n.Status.Conditions[:1] }, false},
		"an address":        {func(n *corev1.Node) { n.Status.Addresses = []corev1.NodeAddress{{Address: "a"}} }, false},
		"a label":           {func(n *corev1.Node) { n.Labels = map[string]string{"a": "b"} }, false},
		"a cordon":          {func(n *corev1.Node) { n.Spec.Unschedulable = true }, false},
	} {
		if got := equalBut(heartbeatFields, encode(func(*corev1.Node) {}), encode(tc.change)); got != tc.heartbeat {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
