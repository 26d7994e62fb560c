package why

import (
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (q *inquiry) autoscaler(hpa *autoscalingv2.HorizontalPodAutoscaler) Finding {
	target := strings.ToLower(hpa.Spec.ScaleTargetRef.Kind) + "/" + hpa.Spec.ScaleTargetRef.Name
	stuck := found("horizontalpodautoscaler/%s is not scaling %s from %d replicas", hpa.Name, target, hpa.Status.CurrentReplicas)
	if len(hpa.Status.Conditions) == 0 {
		return stuck.because(found("it has not been evaluated yet").fix("wait, or `minictl time skip 15s`"))
	}
	for _, c := range hpa.Status.Conditions {
		switch cause := found("%s", c.Message); {
		case c.Reason == "FailedGetScale":
			return stuck.because(cause.fix("create %s, or correct spec.scaleTargetRef", target))
		case (c.Reason == "FailedGetResourceMetric" || c.Reason == "FailedGetContainerResourceMetric") && lacksRequest(hpa, q.scaledPods(hpa)):
			return stuck.because(cause.fix("give every container of %s that request: utilization is a share of it", target))
		case c.Status == corev1.ConditionFalse && c.Type != autoscalingv2.ScalingLimited:
			return stuck.because(cause)
		case c.Reason == "TooManyReplicas":
			return stuck.because(found("it wants more than its maximum of %d", hpa.Spec.MaxReplicas).fix("raise spec.maxReplicas"))
		case c.Reason == "ScaleDownStabilized" || c.Reason == "ScaleUpStabilized":
			stuck = stuck.because(cause.fix("wait for the stabilization window to pass, or shorten it in spec.behavior"))
		}
	}
	if len(stuck.Causes) > 0 {
		return stuck
	}
	return healthy("horizontalpodautoscaler/%s holds %s at the %d replicas that its metrics ask for", hpa.Name, target, hpa.Status.DesiredReplicas)
}

// scaledPods returns the pods of an autoscaler's target, which may be of any kind that has a scale.
// It serves only a hint, so what can't be read gives none.
func (q *inquiry) scaledPods(hpa *autoscalingv2.HorizontalPodAutoscaler) []*corev1.Pod {
	ref := hpa.Spec.ScaleTargetRef
	version := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupVersion()
	served, err := kube.JSON[metav1.APIResourceList](q.ctx, q.client, kube.Request{Path: strings.TrimSuffix(kube.Path(version.WithResource(""), kube.Key{}), "/")})
	if err != nil {
		return nil
	}
	i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == ref.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return nil
	}
	path := kube.Path(version.WithResource(served.APIResources[i].Name), kube.Key{Namespace: hpa.Namespace, Name: ref.Name}, "scale")
	scale, err := kube.JSON[autoscalingv1.Scale](q.ctx, q.client, kube.Request{Path: path})
	if err != nil || scale.Status.Selector == "" {
		return nil
	}
	pods, _ := kube.For(q.client, kube.Pods).List(q.ctx, hpa.Namespace, metav1.ListOptions{LabelSelector: scale.Status.Selector})
	return pods
}

// lacksRequest reports whether a pod lacks a request of which the autoscaler wants a share.
func lacksRequest(hpa *autoscalingv2.HorizontalPodAutoscaler, pods []*corev1.Pod) bool {
	lacks := func(target autoscalingv2.MetricTarget, resource corev1.ResourceName, container string) bool {
		return target.AverageUtilization != nil && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			_, missingIn := podstate.Request(pod, resource, container)
			return missingIn != ""
		})
	}
	return slices.ContainsFunc(hpa.Spec.Metrics, func(m autoscalingv2.MetricSpec) bool {
		return m.Resource != nil && lacks(m.Resource.Target, m.Resource.Name, "") ||
			m.ContainerResource != nil && lacks(m.ContainerResource.Target, m.ContainerResource.Name, m.ContainerResource.Container)
	})
}
