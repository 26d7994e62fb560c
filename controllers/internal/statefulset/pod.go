package statefulset

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func ordinalOf(set *appsv1.StatefulSet, pod *corev1.Pod) (int, bool) {
	ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	return ordinal, err == nil && ordinal >= 0 && pod.Name == podName(set, ordinal)
}

func podName(set *appsv1.StatefulSet, ordinal int) string {
	return set.Name + "-" + strconv.Itoa(ordinal)
}

// ordinals returns the first ordinal that the set wants, and the one after the last.
func ordinals(set *appsv1.StatefulSet) (start, end int) {
	if set.Spec.Ordinals != nil {
		start = int(set.Spec.Ordinals.Start)
	}
	return start, start + int(*set.Spec.Replicas)
}

func wanted(set *appsv1.StatefulSet, ordinal int) bool {
	start, end := ordinals(set)
	return ordinal >= start && ordinal < end
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.StatefulSetRevisionLabel] }

// identityOf returns the labels by which a Service can select one pod of a set.
func identityOf(pod *corev1.Pod, ordinal int) labels.Set {
	return labels.Set{appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: strconv.Itoa(ordinal)}
}

func newPod(set *appsv1.StatefulSet, ordinal int, template *corev1.PodTemplateSpec, revisionName string) *corev1.Pod {
	pod := podcontrol.FromTemplate(kube.StatefulSets, set, template)
	pod.Name = podName(set, ordinal)
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName
	pod.Labels = labels.Merge(pod.Labels, identityOf(pod, ordinal))
	pod.Labels[appsv1.StatefulSetRevisionLabel] = revisionName
	var volumes []corev1.Volume
	add := func(volume corev1.Volume) {
		if !slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			volumes = append(volumes, volume)
		}
	}
	for _, claim := range set.Spec.VolumeClaimTemplates {
		add(corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimKey(&claim, pod).Name},
		}})
	}
	for _, volume := range template.Spec.Volumes {
		add(volume)
	}
	pod.Spec.Volumes = volumes
	return pod
}
