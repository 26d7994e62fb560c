package validate

import (
	"crypto/tls"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

var dataPath = field.NewPath("data")

// keys checks the keys of a ConfigMap's or Secret's data, and returns the size of its values.
func keys[V string | []byte](r *report, at *field.Path, data map[string]V) (size int) {
	for key, value := range data {
		r.each(at.Key(key), key, validation.IsConfigMapKey(key))
		size += len(value)
	}
	return size
}

// ConfigMap checks a ConfigMap.
func ConfigMap(config *corev1.ConfigMap) field.ErrorList {
	var r report
	if keys(&r, dataPath, config.Data)+keys(&r, field.NewPath("binaryData"), config.BinaryData) > corev1.MaxSecretSize {
		r.add(field.TooLong(field.NewPath(""), "", corev1.MaxSecretSize))
	}
	for key := range config.BinaryData {
		if _, ok := config.Data[key]; ok {
			r.invalid(dataPath.Key(key), key, "duplicate of key present in binaryData")
		}
	}
	return r.errs
}

const sealed = "field is immutable when `immutable` is set"

// ConfigMapUpdate keeps an immutable ConfigMap as it is.
func ConfigMapUpdate(config, old *corev1.ConfigMap) field.ErrorList {
	var r report
	if ptr.Deref(old.Immutable, false) {
		frozen(&r, field.NewPath("immutable"), config.Immutable, old.Immutable, sealed)
		// To upstream an empty map is a change from none.
		r.noneOf(nil, sealed, choice{"data", !reflect.DeepEqual(config.Data, old.Data)}, choice{"binaryData", !reflect.DeepEqual(config.BinaryData, old.BinaryData)})
	}
	return r.errs
}

// Secret checks a Secret, and that it has the keys which its type promises.
func Secret(secret *corev1.Secret) field.ErrorList {
	var r report
	if keys(&r, dataPath, secret.Data) > corev1.MaxSecretSize {
		r.add(field.TooLong(dataPath, "", corev1.MaxSecretSize))
	}
	has := func(key string) bool { _, ok := secret.Data[key]; return ok }
	need := func(keys ...string) {
		for _, key := range keys {
			if !has(key) {
				r.required(dataPath.Key(key), "")
			}
		}
	}
	needJSON := func(key string) {
		need(key)
		if err := json.Unmarshal(secret.Data[key], &map[string]any{}); has(key) && err != nil {
			r.invalid(dataPath.Key(key), "<secret contents redacted>", err.Error())
		}
	}
	switch secret.Type {
	case corev1.SecretTypeServiceAccountToken:
		r.present(annotationsPath.Key(corev1.ServiceAccountNameKey), secret.Annotations[corev1.ServiceAccountNameKey])
	case corev1.SecretTypeDockercfg:
		needJSON(corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		needJSON(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth:
		if !has(corev1.BasicAuthUsernameKey) && !has(corev1.BasicAuthPasswordKey) {
			need(corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey)
		}
	case corev1.SecretTypeSSHAuth:
		r.present(dataPath.Key(corev1.SSHAuthPrivateKey), string(secret.Data[corev1.SSHAuthPrivateKey]))
	case corev1.SecretTypeTLS:
		need(corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	}
	return r.errs
}

// SecretUpdate keeps a Secret's type, and an immutable Secret as it is.
func SecretUpdate(secret, old *corev1.Secret) field.ErrorList {
	var r report
	immutable(&r, field.NewPath("type"), secret.Type, old.Type)
	if ptr.Deref(old.Immutable, false) {
		frozen(&r, field.NewPath("immutable"), secret.Immutable, old.Immutable, sealed)
		frozen(&r, dataPath, secret.Data, old.Data, sealed)
	}
	return r.errs
}

// SecretWarnings points out a TLS Secret that holds no usable pair.
func SecretWarnings(secret *corev1.Secret) []string {
	if secret.Type != corev1.SecretTypeTLS {
		return nil
	}
	if _, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]); err != nil {
		return []string{err.Error()}
	}
	return nil
}

// ServiceAccountWarnings points out a deprecated annotation that a write adds. old is nil in a create.
func ServiceAccountWarnings(account, old *corev1.ServiceAccount) []string {
	const key = "kubernetes.io/enforce-mountable-secrets"
	return complain(metav1.HasAnnotation(account.ObjectMeta, key) && (old == nil || !metav1.HasAnnotation(old.ObjectMeta, key)),
		"metadata.annotations["+key+"]: deprecated in v1.32+; prefer separate namespaces to isolate access to mounted secrets")
}

// Namespace checks a Namespace.
func Namespace(namespace *corev1.Namespace) field.ErrorList {
	return check(func(r *report) {
		r.namespaceFinalizers(namespace, func(int) *field.Path { return specPath.Child("finalizers") })
	})
}

func (r *report) namespaceFinalizers(namespace *corev1.Namespace, at func(int) *field.Path) {
	standard := []corev1.FinalizerName{corev1.FinalizerKubernetes, metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	for i, name := range namespace.Spec.Finalizers {
		r.each(at(i), name, validation.IsQualifiedName(string(name)))
		if !strings.Contains(string(name), "/") && !slices.Contains(standard, name) {
			r.invalid(at(i), name, "name is neither a standard finalizer name nor is it fully qualified")
		}
	}
}

// NamespaceFinalize checks a write to a namespace's finalizers.
func NamespaceFinalize(namespace, _ *corev1.Namespace) field.ErrorList {
	return check(func(r *report) { r.namespaceFinalizers(namespace, specPath.Child("finalizers").Index) })
}

// NamespaceStatus keeps a namespace's phase in step with its deletion.
func NamespaceStatus(namespace, _ *corev1.Namespace) field.ErrorList {
	var r report
	switch phase, at := namespace.Status.Phase, statusPath.Child("Phase"); {
	case namespace.DeletionTimestamp == nil && phase != corev1.NamespaceActive:
		r.invalid(at, phase, "may only be 'Active' if `deletionTimestamp` is empty")
	case namespace.DeletionTimestamp != nil && phase != corev1.NamespaceTerminating:
		r.invalid(at, phase, "may only be 'Terminating' if `deletionTimestamp` is not empty")
	}
	return r.errs
}

// Lease checks a Lease.
func Lease(lease *coordinationv1.Lease) field.ErrorList {
	var r report
	if seconds := ptr.Deref(lease.Spec.LeaseDurationSeconds, 1); seconds <= 0 {
		r.invalid(specPath.Child("leaseDurationSeconds"), seconds, "must be greater than 0")
	}
	nonNegativeIfSet(&r, specPath.Child("leaseTransitions"), lease.Spec.LeaseTransitions)
	return r.errs
}
