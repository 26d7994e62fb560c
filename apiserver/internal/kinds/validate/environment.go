package validate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (r *report) environment(at *field.Path, c *corev1.Container) {
	for i, env := range c.Env {
		at := at.Child("env").Index(i)
		r.need(at.Child("name"), env.Name, validation.IsRelaxedEnvVarName)
		if env.ValueFrom != nil {
			r.valueFrom(at.Child("valueFrom"), env)
		}
	}
	namePrefix := func(name string) []string { return apivalidation.NameIsDNSSubdomain(name, true) }
	for i, from := range c.EnvFrom {
		at := at.Child("envFrom")
		r.may(at.Index(i).Child("prefix"), from.Prefix, validation.IsRelaxedEnvVarName)
		if from.ConfigMapRef != nil {
			r.need(at.Index(i).Child("configMapRef", "name"), from.ConfigMapRef.Name, namePrefix)
		}
		if from.SecretRef != nil {
			r.need(at.Index(i).Child("secretRef", "name"), from.SecretRef.Name, namePrefix)
		}
		switch given(from.ConfigMapRef != nil, from.SecretRef != nil) {
		case 0:
			r.invalid(at, "", "must specify one of: `configMapRef` or `secretRef`")
		case 2:
			r.invalid(at, "", "may not have more than one field specified at a time")
		}
	}
}

func (r *report) valueFrom(at *field.Path, env corev1.EnvVar) {
	from := env.ValueFrom
	key := func(source, name, key string) {
		r.each(at.Child(source, "name"), name, dnsName(name))
		r.need(at.Child(source, "key"), key, validation.IsConfigMapKey)
	}
	if from.FieldRef != nil {
		r.fieldRef(at.Child("fieldRef"), from.FieldRef, "metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName",
			"spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs")
	}
	if from.ResourceFieldRef != nil {
		r.resourceFieldRef(at.Child("resourceFieldRef"), from.ResourceFieldRef, false)
	}
	if ref := from.ConfigMapKeyRef; ref != nil {
		key("configMapKeyRef", ref.Name, ref.Key)
	}
	if ref := from.SecretKeyRef; ref != nil {
		key("secretKeyRef", ref.Name, ref.Key)
	}
	switch sources := given(from.FieldRef != nil, from.ResourceFieldRef != nil, from.ConfigMapKeyRef != nil, from.SecretKeyRef != nil); {
	case sources == 0:
		r.invalid(at, "", "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`")
	case env.Value != "":
		r.invalid(at, "", "may not be specified when `value` is not empty")
	case sources > 1:
		r.invalid(at, "", "may not have more than one field specified at a time")
	}
}

func (r *report) fieldRef(at *field.Path, ref *corev1.ObjectFieldSelector, allowed ...string) {
	path, pathAt := ref.FieldPath, at.Child("fieldPath")
	if !r.present(pathAt, path) {
		return
	}
	unconverted := func(why string) { r.invalid(pathAt, path, "error converting fieldPath: "+why) }
	base, key, subscripted := strings.Cut(strings.TrimSuffix(path, "']"), "['")
	subscripted = subscripted && base != "" && strings.HasSuffix(path, "']")
	switch {
	case ref.APIVersion != "v1":
		unconverted("unsupported pod version: " + ref.APIVersion)
	case subscripted && base == "metadata.labels":
		r.each(at, key, validation.IsQualifiedName(key))
	case subscripted && base == "metadata.annotations":
		r.each(at, key, validation.IsQualifiedName(strings.ToLower(key)))
	case subscripted:
		unconverted("field label does not support subscript: " + path)
	case path == "spec.host": // as it was called once
		oneOf(r, pathAt, "spec.nodeName", allowed...)
	case slices.Contains(allowed, path) || slices.Contains(podFields, path):
		oneOf(r, pathAt, path, allowed...)
	default:
		unconverted("field label not supported: " + path)
	}
}

var podFields = []string{
	"metadata.labels", "metadata.annotations", "spec.nodeName", "spec.restartPolicy", "spec.schedulerName",
	"spec.serviceAccountName", "status.phase", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs",
}

func (r *report) resourceFieldRef(at *field.Path, ref *corev1.ResourceFieldSelector, inVolume bool) {
	bound, name, _ := strings.Cut(ref.Resource, ".")
	bounded := bound == "limits" || bound == "requests"
	if inVolume && ref.ContainerName == "" {
		r.required(at.Child("containerName"), "")
	} else if !bounded || !isHugePages(corev1.ResourceName(name)) {
		needOneOf(r, at.Child("resource"), ref.Resource,
			"limits.cpu", "limits.ephemeral-storage", "limits.memory", "requests.cpu", "requests.ephemeral-storage", "requests.memory")
	}
	if ref.Divisor.IsZero() || !bounded || !isCompute(corev1.ResourceName(name)) {
		return
	}
	divisors, listed := "1, 1k, 1M, 1G, 1T, 1P, 1E, 1Ki, 1Mi, 1Gi, 1Ti, 1Pi, 1Ei", "hugepages"
	switch name {
	case "cpu":
		divisors, listed = "1m and 1", name
	case "memory":
		listed = name
	case "ephemeral-storage":
		listed = "local ephemeral storage"
	}
	if !slices.Contains(strings.Fields(strings.ReplaceAll(divisors, ",", "")), ref.Divisor.String()) {
		r.invalid(at.Child("divisor"), ref.Resource, "only divisor's values "+divisors+" are supported with the "+listed+" resource")
	}
}
