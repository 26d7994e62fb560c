package job

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// matchFailurePolicy returns the action of the first rule of the failure policy that a failed pod matches.
func (p *planner) matchFailurePolicy(pod *corev1.Pod) (action batchv1.PodFailurePolicyAction, why string) {
	for i, rule := range ptr.Deref(p.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		matching := fmt.Sprintf("matching %s rule at index %d", rule.Action, i)
		if codes := rule.OnExitCodes; codes != nil {
			for _, container := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
				exit := container.State.Terminated
				if exit != nil && exit.ExitCode != 0 && ptr.Deref(codes.ContainerName, container.Name) == container.Name &&
					slices.Contains(codes.Values, exit.ExitCode) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn) {
					return rule.Action, fmt.Sprintf("Container %s for pod %s failed with exit code %d %s", container.Name, kube.KeyOf(pod), exit.ExitCode, matching)
				}
			}
		}
		for _, pattern := range rule.OnPodConditions {
			if c := podstate.Condition(pod, pattern.Type); c != nil && c.Status == cmp.Or(pattern.Status, corev1.ConditionTrue) {
				return rule.Action, fmt.Sprintf("Pod %s has condition %s %s", kube.KeyOf(pod), c.Type, matching)
			}
		}
	}
	return batchv1.PodFailurePolicyActionCount, ""
}
