package admission

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	defaultAccount = "default"
	tokenVolume    = "kube-api-access-"
	tokenPath      = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// serviceAccount gives a pod an account, and that account's token and pull secrets. Unlike upstream's
// it lets a pod use "default" before that exists, so a new namespace is usable at once.
func serviceAccount(c Cluster) plugin {
	return plugin{mutate: onCreate(c.giveAccount)}
}

func (c Cluster) giveAccount(ctx context.Context, a *registry.Admission, pod *corev1.Pod) error {
	spec := &pod.Spec
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		return nil
	}
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, defaultAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	key := kube.Key{Namespace: pod.Namespace, Name: spec.ServiceAccountName}
	account, err := registry.Find[*corev1.ServiceAccount](ctx, c.Registry, kinds.ServiceAccounts, key)
	if apierrors.IsNotFound(err) && key.Name == defaultAccount {
		account = &corev1.ServiceAccount{}
	} else if apierrors.IsNotFound(err) {
		return forbidden(a, "error looking up service account %s: serviceaccount %q not found", key, key.Name)
	} else if err != nil {
		return err
	}
	if len(spec.ImagePullSecrets) == 0 {
		spec.ImagePullSecrets = slices.Clone(account.ImagePullSecrets)
	}
	if ptr.Deref(cmp.Or(spec.AutomountServiceAccountToken, account.AutomountServiceAccountToken), true) {
		mountToken(spec, fmt.Sprintf("%s%05x", tokenVolume, c.Seed.Draw(pod.Namespace, pod.Name, pod.GenerateName)>>44))
	}
	return nil
}

func mountToken(spec *corev1.PodSpec, name string) {
	existing := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolume) })
	if existing >= 0 {
		name = spec.Volumes[existing].Name
	}
	mounted := false
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if c := &containers[i]; !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenPath }) {
				c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, ReadOnly: true, MountPath: tokenPath})
				mounted = true
			}
		}
	}
	if !mounted || existing >= 0 {
		return
	}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		DefaultMode: ptr.To(corev1.ProjectedVolumeSourceDefaultMode),
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: ptr.To[int64](3607)}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
				Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{
				Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"},
			}}}},
		},
	}}})
}
