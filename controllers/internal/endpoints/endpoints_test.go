package endpoints

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestEndpointsAreCutAtAThousandUnreadyOnesFirst(t *testing.T) {
	var pods []*corev1.Pod
	for i := range 1010 {
		pods = append(pods, &corev1.Pod{})
		if i >= 20 {
			pods[i].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
	}
	subsets, truncated := subsetsOf(&corev1.Service{}, pods)
	if ready, unready := len(subsets[0].Addresses), len(subsets[0].NotReadyAddresses); ready != 990 || unready != 10 || !truncated {
		t.Errorf("got %d ready and %d unready addresses, truncated: %t", ready, unready, truncated)
	}
	if _, truncated := subsetsOf(&corev1.Service{}, pods[:1000]); truncated {
		t.Error("a thousand count as truncated")
	}
}
