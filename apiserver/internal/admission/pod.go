package admission

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	defaultAccount = "default"
	tokenVolume    = "kube-api-access-"
	tokenPath      = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// serviceAccount gives a pod an account, and that account's token and pull secrets.
func (s steps) serviceAccount(ctx context.Context, a *registry.Admission, pod *corev1.Pod) error {
	spec := &pod.Spec
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		return nil
	}
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, defaultAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	key := kube.Key{Namespace: pod.Namespace, Name: spec.ServiceAccountName}
	account, err := registry.Find[*corev1.ServiceAccount](ctx, s.Registry, kinds.ServiceAccounts, key)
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
		mountToken(spec, fmt.Sprintf("%s%05x", tokenVolume, s.Seed.Draw(pod.Namespace, pod.Name, pod.GenerateName)>>44))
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

// defaultTolerations lets a pod stay five minutes on a node that has failed.
func defaultTolerations(_ context.Context, a *registry.Admission, pod *corev1.Pod) error {
	if a.Subresource != "" {
		return nil
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
				Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: ptr.To[int64](300),
			})
		}
	}
	return nil
}

// priority copies a pod's priority from its class.
func (s steps) priority(ctx context.Context, a *registry.Admission, pod *corev1.Pod) (err error) {
	spec := &pod.Spec
	class := &schedulingv1.PriorityClass{}
	if spec.PriorityClassName == "" {
		class = cmp.Or(s.defaultPriority(), class)
	} else if class, err = registry.Find[*schedulingv1.PriorityClass](ctx, s.Registry, kinds.PriorityClasses, kube.Key{Name: spec.PriorityClassName}); apierrors.IsNotFound(err) {
		return forbidden(a, "no PriorityClass with name %s was found", spec.PriorityClassName)
	} else if err != nil {
		return err
	}
	value, policy := class.Value, ptr.Deref(class.PreemptionPolicy, corev1.PreemptLowerPriority)
	if asked := ptr.Deref(spec.Priority, value); asked != value {
		return forbidden(a, "the integer value of priority (%d) must not be provided in pod spec; priority admission controller computed %d from the given PriorityClass name", asked, value)
	}
	if asked := ptr.Deref(spec.PreemptionPolicy, policy); asked != policy {
		return forbidden(a, "the string value of PreemptionPolicy (%s) must not be provided in pod spec; priority admission controller computed %s from the given PriorityClass name", asked, policy)
	}
	spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = class.Name, &value, &policy
	return nil
}

// keepPriority spares an update from repeating what was copied from the class.
func keepPriority(_ context.Context, a *registry.Admission, pod *corev1.Pod) error {
	if old, ok := a.Old.(*corev1.Pod); ok {
		pod.Spec.Priority = cmp.Or(pod.Spec.Priority, old.Spec.Priority)
		pod.Spec.PreemptionPolicy = cmp.Or(pod.Spec.PreemptionPolicy, old.Spec.PreemptionPolicy)
	}
	return nil
}

func (s steps) defaultPriority() *schedulingv1.PriorityClass {
	for _, class := range registry.List[*schedulingv1.PriorityClass](s.Registry, kinds.PriorityClasses, "") {
		if class.GlobalDefault {
			return class
		}
	}
	return nil
}

func (s steps) oneDefaultPriority(_ context.Context, a *registry.Admission, class *schedulingv1.PriorityClass) error {
	if other := s.defaultPriority(); class.GlobalDefault && other != nil && other.Name != class.Name {
		return forbidden(a, "PriorityClass %s is already marked as default. Only one default can exist", other.Name)
	}
	return nil
}

func (steps) keepSystemPriorities(_ context.Context, a *registry.Admission) error {
	if a.Operation == admissionv1.Delete && a.Resource == kinds.PriorityClasses && strings.HasPrefix(a.Key.Name, "system-") {
		return forbidden(a, "this is a system priority class and cannot be deleted")
	}
	return nil
}

// runtimeClass gives a pod the overhead and the choice of nodes that its runtime has.
func (s steps) runtimeClass(ctx context.Context, a *registry.Admission, pod *corev1.Pod) error {
	spec := &pod.Spec
	if spec.RuntimeClassName == nil {
		return nil
	}
	class, err := registry.Find[*nodev1.RuntimeClass](ctx, s.Registry, kinds.RuntimeClasses, kube.Key{Name: *spec.RuntimeClassName})
	if apierrors.IsNotFound(err) {
		return forbidden(a, "pod rejected: RuntimeClass %q not found", *spec.RuntimeClassName)
	} else if err != nil {
		return err
	}
	class = class.DeepCopy()
	overhead := ptr.Deref(class.Overhead, nodev1.Overhead{}).PodFixed
	if len(spec.Overhead) > 0 && !resource.SemanticEqual(spec.Overhead, overhead) {
		return forbidden(a, "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead")
	}
	spec.Overhead = overhead
	if class.Scheduling == nil {
		return nil
	}
	if labels.Conflicts(spec.NodeSelector, class.Scheduling.NodeSelector) {
		return forbidden(a, "conflict: the nodeSelector of RuntimeClass %s contradicts the pod's", class.Name)
	}
	spec.NodeSelector = labels.Merge(spec.NodeSelector, class.Scheduling.NodeSelector)
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		}
	}
	return nil
}
