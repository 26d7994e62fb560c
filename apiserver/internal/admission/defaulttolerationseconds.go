package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// defaultTolerationSeconds lets a pod stay five minutes on a node that has failed.
func defaultTolerationSeconds(c Cluster) plugin {
	return plugin{mutate: onWrite(c.defaultTolerations)}
}

func (c Cluster) defaultTolerations(_ context.Context, a *registry.Admission, pod *corev1.Pod) error {
	if a.Subresource != "" {
		return nil
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}) {
			seconds, set := c.ToleratedSeconds[key]
			if !set {
				seconds = 300
			}
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
				Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: &seconds,
			})
		}
	}
	return nil
}
