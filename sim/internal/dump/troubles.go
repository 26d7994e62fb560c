package dump

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// keepTroubles keeps a workload from healing by a new pod, where the dump shows that it would not.
func (c *cluster) keepTroubles() {
	var refusals []admissionregistrationv1.Validation
	for _, w := range c.workloads() {
		if w.selector == nil {
			continue
		}
		pods := active(c.owned[identityOf(w)])
		c.keepRevisionsBroken(w, pods)
		refusal := phrase.Printable(strings.Join(strings.Fields(refusalOf(w, len(pods))), " "))
		if refusal == "" {
			continue
		}
		c.doubt("The pods that %s lacks were refused: %s", nameOf(w), refusal)
		// A quota has room again once a pod has gone, and speaks for itself if it is in the dump.
		inQuota := func(q *corev1.ResourceQuota) bool { return q.Namespace == w.GetNamespace() }
		if !strings.Contains(refusal, "exceeded quota") || len(pods) == 0 && !slices.ContainsFunc(all(c, kube.ResourceQuotas), inQuota) {
			c.account.change("whose new pods are refused, as they were", w)
			refusals = append(refusals, admissionregistrationv1.Validation{
				Expression: fmt.Sprintf("!has(object.metadata.ownerReferences) || object.metadata.ownerReferences.all(o, o.uid != %q)", w.GetUID()), Message: refusal,
			})
		}
	}
	if refusals != nil {
		c.refusePods(refusals)
	}
}

// keepRevisionsBroken has the new pods of a revision never be Ready, if all that it has are failing.
func (c *cluster) keepRevisionsBroken(w workload, pods []*corev1.Pod) {
	revisions := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		revisions[revisionOf(pod)] = append(revisions[revisionOf(pod)], pod)
	}
	for revision, pods := range revisions {
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !failing(pod) }) {
			continue
		}
		selector := (*w.selector).DeepCopy()
		if revision != "" {
			selector.MatchLabels = labels.Merge(selector.MatchLabels, labels.Set{appsv1.ControllerRevisionHashLabelKey: revision})
		}
		c.addProfile(workload{w.Object, w.template, &selector}, pods[0].Spec.Containers[0].Name, map[string]string{miniplanev1.AnnotationReady: "false"})
	}
}

// failing reports whether a pod has a container that crashes or can't be started.
func failing(pod *corev1.Pod) bool {
	return len(pod.Spec.Containers) > 0 && slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		return s.State.Waiting != nil && (strings.Contains(s.State.Waiting.Reason, "Err") || strings.HasSuffix(s.State.Waiting.Reason, "BackOff"))
	})
}

// refusalOf returns why a workload with some number of pods could not make the rest, or "".
func refusalOf(w workload, pods int) string {
	switch o := w.Object.(type) {
	case *appsv1.ReplicaSet:
		for _, condition := range o.Status.Conditions {
			if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue && pods < int(*o.Spec.Replicas) {
				return cmp.Or(condition.Message, condition.Reason)
			}
		}
	case *corev1.ReplicationController:
		for _, condition := range o.Status.Conditions {
			if condition.Type == corev1.ReplicationControllerReplicaFailure && condition.Status == corev1.ConditionTrue && pods < int(*o.Spec.Replicas) {
				return cmp.Or(condition.Message, condition.Reason)
			}
		}
	}
	return ""
}

// refusePods stands in for whatever refused them.
func (c *cluster) refusePods(refusals []admissionregistrationv1.Validation) {
	meta := metav1.ObjectMeta{Name: "refused-as-dumped", Generation: 1}
	creations := admissionregistrationv1.RuleWithOperations{
		Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
		Rule:       admissionregistrationv1.Rule{APIGroups: []string{corev1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
	}
	add(c, kube.AdmissionPolicies, &admissionregistrationv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionregistrationv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionregistrationv1.MatchResources{ResourceRules: []admissionregistrationv1.NamedRuleWithOperations{{RuleWithOperations: creations}}},
		Validations:      refusals,
	}})
	add(c, policyBindings, &admissionregistrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: meta.Name, ValidationActions: []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny},
	}})
}

var policyBindings = kube.NewKind[*admissionregistrationv1.ValidatingAdmissionPolicyBinding](admissionregistrationv1.SchemeGroupVersion, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings")
