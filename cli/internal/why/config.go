package why

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// config is a Secret or a ConfigMap that a pod can't start without, and the keys that it names in it.
type config struct {
	kind, name string
	keys       []string
}

func (c config) resource() string { return strings.ToLower(c.kind) + "s" }

// missingConfig finds the Secrets and ConfigMaps that a pod needs and that do not exist.
func (q *inquiry) missingConfig(pod *corev1.Pod) (missing []Finding) {
	for _, c := range neededConfig(pod) {
		kind := kube.MetadataKind(corev1.SchemeGroupVersion.WithResource(c.resource()), c.kind)
		if _, ok, allowed := getIfAllowed(q, kind, pod.Namespace, c.name); ok || !allowed {
			continue
		}
		command := "configmap"
		if c.kind == kube.Secrets.Name {
			command = "secret generic"
		}
		missing = append(missing, found("it needs %s/%s, which does not exist", strings.ToLower(c.kind), c.name).
			because(q.unmade(pod, c)).fix("`minictl create -n %s %s %s`", pod.Namespace, command, c.name))
	}
	return missing
}

func neededConfig(pod *corev1.Pod) (needed []config) {
	need := func(kind, name string, optional *bool, items ...corev1.KeyToPath) {
		if ptr.Deref(optional, false) {
			return
		}
		at := slices.IndexFunc(needed, func(c config) bool { return c.kind == kind && c.name == name })
		if at < 0 {
			at, needed = len(needed), append(needed, config{kind: kind, name: name})
		}
		for _, item := range items {
			if !slices.Contains(needed[at].keys, item.Key) {
				needed[at].keys = append(needed[at].keys, item.Key)
			}
		}
	}
	secret, configMap := kube.Secrets.Name, kube.ConfigMaps.Name
	for _, volume := range pod.Spec.Volumes {
		if s := volume.Secret; s != nil {
			need(secret, s.SecretName, s.Optional, s.Items...)
		} else if c := volume.ConfigMap; c != nil {
			need(configMap, c.Name, c.Optional, c.Items...)
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if s := source.Secret; s != nil {
				need(secret, s.Name, s.Optional, s.Items...)
			} else if c := source.ConfigMap; c != nil {
				need(configMap, c.Name, c.Optional, c.Items...)
			}
		}
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, from := range c.EnvFrom {
			if s := from.SecretRef; s != nil {
				need(secret, s.Name, s.Optional)
			} else if c := from.ConfigMapRef; c != nil {
				need(configMap, c.Name, c.Optional)
			}
		}
		for _, env := range c.Env {
			from := ptr.Deref(env.ValueFrom, corev1.EnvVarSource{})
			if s := from.SecretKeyRef; s != nil {
				need(secret, s.Name, s.Optional, corev1.KeyToPath{Key: s.Key})
			} else if c := from.ConfigMapKeyRef; c != nil {
				need(configMap, c.Name, c.Optional, corev1.KeyToPath{Key: c.Key})
			}
		}
	}
	return needed
}
