package dump

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// standInValue is that of every key of a Secret, and of a ConfigMap that is made up.
const standInValue = "stand-in"

// withoutValues returns a Secret that has nothing of another but its name, labels, owners, type and keys.
// Annotations often hold a copy of the values, and redacted values are not base64, so neither is decoded.
func withoutValues(data []byte) *corev1.Secret {
	var read struct {
		Metadata         metav1.ObjectMeta
		Type             corev1.SecretType
		Data, StringData map[string]json.RawMessage
	}
	_ = json.Unmarshal(data, &read) // the error could quote a value, and what is missing is stood in for
	read.Metadata.Annotations = nil
	secret := &corev1.Secret{ObjectMeta: read.Metadata, Type: read.Type, Data: map[string][]byte{}}
	if secret.Type == corev1.SecretTypeServiceAccountToken {
		secret.Type = corev1.SecretTypeOpaque // or it would be given a real token
	}
	for _, values := range []map[string]json.RawMessage{read.Data, read.StringData} {
		for key := range values {
			secret.Data[key] = []byte(standInValue)
			if key == corev1.DockerConfigKey || key == corev1.DockerConfigJsonKey {
				secret.Data[key] = []byte("{}")
			}
		}
	}
	return secret
}

const referredTo = "that pods refer to"

// standInForReferences makes up what a pod needs in order to be admitted and to start.
func (c *cluster) standInForReferences() {
	for _, secret := range all(c, kube.Secrets) {
		c.account.change("given stand-in values", secret)
	}
	// Pods come first: they know the priority and the overhead that their classes give.
	for _, pod := range c.pods {
		c.standInFor(pod.Namespace, &pod.Spec)
	}
	for _, w := range c.workloads() {
		c.standInFor(w.GetNamespace(), &w.template.Spec)
	}
	namespaces := sets.New[string]()
	c.each(func(o kube.Object) { namespaces.Insert(o.GetNamespace()) })
	for name := range namespaces.Delete("", metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease) {
		if _, ok := get(c, kube.Namespaces, "", name); !ok {
			makeUp(c, kube.Namespaces, "that objects are in", &corev1.Namespace{
				ObjectMeta: named("", name), Spec: corev1.NamespaceSpec{Finalizers: []corev1.FinalizerName{corev1.FinalizerKubernetes}},
			})
		}
	}
	for _, namespace := range all(c, kube.Namespaces) {
		namespace.Status = corev1.NamespaceStatus{Phase: corev1.NamespaceActive}
	}
}

var runtimeClasses = kube.NewKind[*nodev1.RuntimeClass](nodev1.SchemeGroupVersion, "RuntimeClass", "runtimeclasses")

func (c *cluster) standInFor(namespace string, spec *corev1.PodSpec) {
	if name := spec.ServiceAccountName; name != "" && name != "default" {
		if _, ok := get(c, kube.ServiceAccounts, namespace, name); !ok && !reallyLacks(c, kube.ServiceAccounts, namespace, name, "default") {
			makeUp(c, kube.ServiceAccounts, referredTo, &corev1.ServiceAccount{ObjectMeta: named(namespace, name)})
		}
	}
	if name := spec.PriorityClassName; name != "" && !strings.HasPrefix(name, "system-") {
		if _, ok := get(c, kube.PriorityClasses, "", name); !ok && !reallyLacks(c, kube.PriorityClasses, "", name, "system-node-critical") {
			makeUp(c, kube.PriorityClasses, referredTo, &schedulingv1.PriorityClass{ObjectMeta: named("", name), Value: ptr.Deref(spec.Priority, 0), PreemptionPolicy: spec.PreemptionPolicy})
		}
	}
	if name := ptr.Deref(spec.RuntimeClassName, ""); name != "" {
		if _, ok := get(c, runtimeClasses, "", name); !ok {
			class := makeUp(c, runtimeClasses, referredTo, &nodev1.RuntimeClass{ObjectMeta: named("", name), Handler: standInValue})
			if len(spec.Overhead) > 0 {
				class.Overhead = &nodev1.Overhead{PodFixed: spec.Overhead}
			}
		}
	}
	for i := range spec.Volumes {
		c.standInForFiles(namespace, &spec.Volumes[i].VolumeSource)
	}
	for _, containers := range [...][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c.standInForVariables(namespace, &containers[i])
		}
	}
}

// reallyLacks reports whether the cluster itself lacks an object. It does if the dump has the one of that kind
// which every cluster has, and so has listed them.
func reallyLacks[T kube.Object](c *cluster, kind kube.Kind[T], namespace, name, ubiquitous string) bool {
	witness, listed := get(c, kind, namespace, ubiquitous)
	listed = listed && c.written[witness] == nil
	if listed {
		c.doubt("The cluster has no %s %s, so new pods that name it are refused.", kind.Name, nameOf(new(named(namespace, name))))
	}
	return listed
}

func (c *cluster) standInForFiles(namespace string, volume *corev1.VolumeSource) {
	if from := volume.Secret; from != nil {
		c.needSecret(namespace, from.SecretName, from.Optional, from.Items...)
	}
	if from := volume.ConfigMap; from != nil {
		c.needConfigMap(namespace, from.Name, from.Optional, from.Items...)
	}
	for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if from := source.Secret; from != nil {
			c.needSecret(namespace, from.Name, from.Optional, from.Items...)
		}
		if from := source.ConfigMap; from != nil {
			c.needConfigMap(namespace, from.Name, from.Optional, from.Items...)
		}
	}
}

func (c *cluster) standInForVariables(namespace string, container *corev1.Container) {
	for _, variable := range container.Env {
		source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		if from := source.SecretKeyRef; from != nil {
			c.needSecret(namespace, from.Name, from.Optional, corev1.KeyToPath{Key: from.Key})
		}
		if from := source.ConfigMapKeyRef; from != nil {
			c.needConfigMap(namespace, from.Name, from.Optional, corev1.KeyToPath{Key: from.Key})
		}
	}
	for _, source := range container.EnvFrom {
		if from := source.SecretRef; from != nil {
			c.needSecret(namespace, from.Name, from.Optional)
		}
		if from := source.ConfigMapRef; from != nil {
			c.needConfigMap(namespace, from.Name, from.Optional)
		}
	}
}

func (c *cluster) needSecret(namespace, name string, optional *bool, items ...corev1.KeyToPath) {
	if ptr.Deref(optional, false) || name == "" {
		return
	}
	secret, ok := get(c, kube.Secrets, namespace, name)
	if !ok {
		secret = makeUp(c, kube.Secrets, referredTo, &corev1.Secret{ObjectMeta: named(namespace, name), Data: map[string][]byte{}})
	}
	for _, item := range items {
		if secret.Data[item.Key] == nil {
			secret.Data[item.Key] = []byte(standInValue)
		}
	}
}

func (c *cluster) needConfigMap(namespace, name string, optional *bool, items ...corev1.KeyToPath) {
	if ptr.Deref(optional, false) || name == "" || name == "kube-root-ca.crt" {
		return
	}
	configMap, ok := get(c, kube.ConfigMaps, namespace, name)
	if !ok {
		configMap = makeUp(c, kube.ConfigMaps, referredTo, &corev1.ConfigMap{ObjectMeta: named(namespace, name)})
	} else if configMap.UID != identityOf(configMap).uid() {
		return // a key that a real one lacks is a real fault
	}
	for _, item := range items {
		configMap.Data = labels.Merge(configMap.Data, labels.Set{item.Key: standInValue})
	}
}
