package job

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	indexKey      = batchv1.JobCompletionIndexAnnotation // a label too
	indexVariable = "JOB_COMPLETION_INDEX"
	// maxPrefix leaves room in a generated name for its random end.
	maxPrefix = 58
)

func (p *planner) newPod() *corev1.Pod {
	pod := podcontrol.FromTemplate(kube.Jobs, p.Job, &p.Spec.Template)
	if !tracked(pod) {
		pod.Finalizers = append(slices.Clip(pod.Finalizers), batchv1.JobTrackingFinalizer)
	}
	return pod
}

func (p *planner) indexedPod(index, failures, ignored int) *corev1.Pod {
	pod := p.newPod().DeepCopy()
	number := strconv.Itoa(index)
	pod.GenerateName = p.Name[:min(len(p.Name), maxPrefix-len(number)-2)] + "-" + number + "-"
	pod.Spec.Hostname = p.Name + "-" + number
	pod.Labels = labels.Merge(pod.Labels, labels.Set{indexKey: number})
	pod.Annotations = labels.Merge(pod.Annotations, labels.Set{indexKey: number})
	if p.Spec.BackoffLimitPerIndex != nil {
		pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = strconv.Itoa(failures)
	}
	if ignored > 0 {
		pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation] = strconv.Itoa(ignored)
	}
	for _, containers := range [...][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, container := range containers {
			if !slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == indexVariable }) {
				containers[i].Env = append(container.Env, corev1.EnvVar{Name: indexVariable, ValueFrom: &corev1.EnvVarSource{
					FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.labels['" + indexKey + "']"},
				}})
			}
		}
	}
	return pod
}
