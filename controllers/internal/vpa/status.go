package vpa

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/miniplane/miniplane/controllers/internal/vpa/usage"
	"github.com/miniplane/miniplane/internal/model/advice"
)

func (s *Settings) statusFor(a *autoscaler, profile usage.Profile, known histories, pods int, unsupported error, now time.Time) vpav1.VerticalPodAutoscalerStatus {
	var status vpav1.VerticalPodAutoscalerStatus
	add := func(conditionType vpav1.VerticalPodAutoscalerConditionType, state corev1.ConditionStatus, reason, message string) {
		c := vpav1.VerticalPodAutoscalerCondition{Type: conditionType, Status: state, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(now)}
		for _, old := range a.Status.Conditions {
			if old.Type == c.Type && old.Status == c.Status {
				c.LastTransitionTime = old.LastTransitionTime
			}
		}
		status.Conditions = append(status.Conditions, c)
	}
	containers := slices.DeleteFunc(slices.Sorted(maps.Keys(known)), func(name string) bool { return len(advice.PolicyFor(a, name).Resources()) == 0 })
	status.Recommendation = &vpav1.RecommendedPodResources{}
	for _, name := range containers {
		status.Recommendation.ContainerRecommendations = append(status.Recommendation.ContainerRecommendations,
			s.recommendation(a, name, len(containers), known[name], profile))
	}

	var reason, message string
	if unsupported != nil {
		add(vpav1.ConfigUnsupported, corev1.ConditionTrue, "", unsupported.Error())
	}
	if pods == 0 {
		reason = string(vpav1.NoPodsMatched)
		message = "No pods match this VPA object"
		add(vpav1.NoPodsMatched, corev1.ConditionTrue, reason, message)
	}
	if len(containers) > 0 {
		add(vpav1.RecommendationProvided, corev1.ConditionTrue, "", "")
	} else {
		add(vpav1.RecommendationProvided, corev1.ConditionFalse, reason, message)
	}
	return status
}
