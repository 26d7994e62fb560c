package admission

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/podstate"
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
	return plugin{mutate: onCreate(c.giveAccount), validate: onWrite(c.checkReferences)}
}

func (c Cluster) giveAccount(ctx context.Context, a *registry.Admission, pod *corev1.Pod) error {
	spec := &pod.Spec
	if podstate.Mirror(pod) {
		return checkMirrorPod(a, pod)
	}
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, defaultAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	account, err := c.accountOf(ctx, a, pod)
	if err != nil {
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

func (c Cluster) accountOf(ctx context.Context, a *registry.Admission, pod *corev1.Pod) (*corev1.ServiceAccount, error) {
	key := kube.Key{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}
	account, err := registry.Find[*corev1.ServiceAccount](ctx, c.Registry, kinds.ServiceAccounts, key)
	switch {
	case !apierrors.IsNotFound(err):
		return account, err
	case key.Name == defaultAccount:
		return &corev1.ServiceAccount{}, nil
	}
	return nil, forbidden(a, "error looking up service account %s: serviceaccount %q not found", key, key.Name)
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

// checkReferences holds a mirror pod to no credentials at all, and the pod of an account that asks
// for it to that account's Secrets.
func (c Cluster) checkReferences(ctx context.Context, a *registry.Admission, pod *corev1.Pod) error {
	created := a.Operation == admissionv1.Create
	if podstate.Mirror(pod) && created {
		return checkMirrorPod(a, pod)
	}
	if !created && a.Subresource != "ephemeralcontainers" || pod.Spec.ServiceAccountName == "" {
		return nil
	}
	account, err := c.accountOf(ctx, a, pod)
	if err != nil {
		return err
	}
	if enforced, _ := strconv.ParseBool(account.Annotations["kubernetes.io/enforce-mountable-secrets"]); !enforced {
		return nil
	}
	for _, use := range secretUses(&pod.Spec, created) {
		if slices.ContainsFunc(account.Secrets, func(ref corev1.ObjectReference) bool { return ref.Name == use.secret }) {
			continue
		}
		refusal := fmt.Errorf("%s secret.secretName=%q is not allowed because service account %s does not reference that secret", use.where, use.secret, account.Name)
		if !created {
			return refusal // upstream answers this one with a plain 500
		}
		return forbidden(a, "%w", refusal)
	}
	for i, ref := range pod.Spec.ImagePullSecrets {
		if created && !slices.Contains(account.ImagePullSecrets, ref) {
			return forbidden(a, "imagePullSecrets[%d].name=%q is not allowed because service account %s does not reference that imagePullSecret", i, ref.Name, account.Name)
		}
	}
	return nil
}

// secretUse is a Secret's name, and where a pod uses it, in upstream's words.
type secretUse struct{ where, secret string }

// secretUses returns those that upstream looks at: in a new pod, or else in its ephemeral containers.
func secretUses(spec *corev1.PodSpec, created bool) (uses []secretUse) {
	add := func(container string, variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
		for _, v := range variables {
			if v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil {
				uses = append(uses, secretUse{container + " with envVar " + v.Name + " referencing", v.ValueFrom.SecretKeyRef.Name})
			}
		}
		for _, source := range sources {
			if source.SecretRef != nil {
				uses = append(uses, secretUse{container + " with envFrom referencing", source.SecretRef.Name})
			}
		}
	}
	for _, c := range spec.EphemeralContainers {
		add("ephemeral container "+c.Name, c.Env, c.EnvFrom)
	}
	if !created {
		return uses
	}
	for _, volume := range spec.Volumes {
		if volume.Secret != nil {
			uses = append(uses, secretUse{"volume with", volume.Secret.SecretName})
		}
	}
	for _, c := range spec.InitContainers {
		add("init container "+c.Name, c.Env, c.EnvFrom)
	}
	for _, c := range spec.Containers {
		add("container "+c.Name, c.Env, c.EnvFrom)
	}
	return uses
}

func checkMirrorPod(a *registry.Admission, pod *corev1.Pod) error {
	switch references := podstate.ReferencesOf(pod); {
	case pod.Spec.ServiceAccountName != "":
		return forbidden(a, "a mirror pod may not reference service accounts")
	case len(references.Secrets)+len(pod.Spec.ImagePullSecrets) > 0 || slices.ContainsFunc(pod.Spec.Volumes, driverHasSecret):
		return forbidden(a, "a mirror pod may not reference secrets")
	case len(references.Audiences) > 0:
		return forbidden(a, "a mirror pod may not use ServiceAccountToken volume projections")
	}
	return nil
}

// driverHasSecret reports whether a volume names a Secret for its driver.
func driverHasSecret(v corev1.Volume) bool {
	return v.CSI != nil && v.CSI.NodePublishSecretRef != nil || v.AzureFile != nil ||
		v.CephFS != nil && v.CephFS.SecretRef != nil || v.Cinder != nil && v.Cinder.SecretRef != nil ||
		v.FlexVolume != nil && v.FlexVolume.SecretRef != nil || v.ISCSI != nil && v.ISCSI.SecretRef != nil ||
		v.RBD != nil && v.RBD.SecretRef != nil || v.ScaleIO != nil && v.ScaleIO.SecretRef != nil ||
		v.StorageOS != nil && v.StorageOS.SecretRef != nil
}
