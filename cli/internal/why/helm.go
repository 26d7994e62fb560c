package why

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// maxRelease bounds what a release's Secret is unpacked to.
const maxRelease = 64 << 20

type helmHook struct {
	Kind     string `json:"kind"`
	Manifest string `json:"manifest"`
}

// addHooks adds the hooks of a namespace's Helm releases, each Job as a pod that has ended.
func (q *inquiry) addHooks(s *suspects, namespace string) {
	releases, err := kube.For(q.client, kube.Secrets).List(q.ctx, namespace, metav1.ListOptions{LabelSelector: "owner=helm,status!=superseded"})
	if !apierrors.IsForbidden(err) {
		q.note(err)
	}
	for _, release := range releases {
		for _, hook := range hooksOf(release) {
			switch hook.Kind {
			case kube.Jobs.Name:
				for _, job := range decoded[batchv1.Job](hook) {
					pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec, Status: corev1.PodStatus{Phase: corev1.PodSucceeded}}
					pod.Namespace, pod.OwnerReferences = namespace, []metav1.OwnerReference{kube.Jobs.ControllerRef(job)}
					s.pods = append(s.pods, pod)
				}
			case kube.Roles.Name:
				s.roles = append(s.roles, decoded[rbacv1.Role](hook)...)
			case kube.RoleBindings.Name:
				s.bindings = append(s.bindings, decoded[rbacv1.RoleBinding](hook)...)
			}
		}
	}
}

// hooksOf returns nothing for a Secret that is not as Helm writes them: JSON, in gzip, in base64.
func hooksOf(secret *corev1.Secret) []helmHook {
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
	if err != nil {
		return nil
	}
	var release struct {
		Hooks []helmHook `json:"hooks"`
	}
	if json.NewDecoder(io.LimitReader(unpacked, maxRelease)).Decode(&release) != nil {
		return nil
	}
	return release.Hooks
}

// decoded returns a hook's object, or none if it can't be read.
func decoded[T any](hook helmHook) []*T {
	o := new(T)
	if yaml.Unmarshal([]byte(hook.Manifest), o) != nil {
		return nil
	}
	return []*T{o}
}
