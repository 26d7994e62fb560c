package podenv

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// maxEnvBytes is Linux's usual limit. Without one, variables that refer to each other could double for ever.
const maxEnvBytes = 2 << 20

// Environment returns the variables that a container declares, as NAME=VALUE in order of name.
func (r *Reader) Environment(ctx context.Context, c *corev1.Container) ([]string, error) {
	if len(c.Env)+len(c.EnvFrom) == 0 {
		return []string{}, nil
	}
	vars := map[string]string{}
	for _, from := range c.EnvFrom {
		var data map[string][]byte
		var err error
		if ref := from.ConfigMapRef; ref != nil {
			data, err = r.configMap(ctx, ref.Name, ref.Optional, false)
		} else if ref := from.SecretRef; ref != nil {
			data, err = r.secret(ctx, ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			vars[from.Prefix+key] = string(value)
		}
	}
	size := 0
	for _, v := range c.Env {
		value, ok, err := expand(v.Value, vars), true, error(nil)
		if v.ValueFrom != nil {
			if value, ok, err = r.valueFrom(ctx, c, v.ValueFrom); err != nil {
				return nil, err
			}
		}
		size += len(value)
		if size > maxEnvBytes {
			return nil, fmt.Errorf("the variables up to %s have more than %d bytes", v.Name, maxEnvBytes)
		}
		if ok {
			vars[v.Name] = value
		}
	}
	env := make([]string, 0, len(vars))
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		env = append(env, name+"="+vars[name])
	}
	return env, nil
}

func (r *Reader) valueFrom(ctx context.Context, c *corev1.Container, from *corev1.EnvVarSource) (value string, ok bool, err error) {
	pick := func(kind, name, key string, optional *bool, data map[string][]byte, err error) (string, bool, error) {
		value, ok := data[key]
		if err == nil && !ok && !isSet(optional) {
			err = fmt.Errorf("couldn't find key %s in %s %s", key, kind, r.key(name))
		}
		return string(value), ok, err
	}
	switch {
	case from.ConfigMapKeyRef != nil:
		ref := from.ConfigMapKeyRef
		data, err := r.configMap(ctx, ref.Name, ref.Optional, false)
		return pick("ConfigMap", ref.Name, ref.Key, ref.Optional, data, err)
	case from.SecretKeyRef != nil:
		ref := from.SecretKeyRef
		data, err := r.secret(ctx, ref.Name, ref.Optional)
		return pick("Secret", ref.Name, ref.Key, ref.Optional, data, err)
	case from.FieldRef != nil:
		return r.field(from.FieldRef.FieldPath), true, nil
	case from.ResourceFieldRef != nil:
		return r.resource(c.Name, from.ResourceFieldRef), true, nil
	}
	return "", false, nil
}

// Expand replaces each $(NAME) that an environment has.
func Expand(text string, env []string) string {
	vars := map[string]string{}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		vars[name] = value
	}
	return expand(text, vars)
}

// expand replaces each $(NAME) that is known, and $$ with $. It gives up past maxEnvBytes.
func expand(text string, vars map[string]string) string {
	var out strings.Builder
	for out.Len() <= maxEnvBytes {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			break
		}
		name, rest, closed := "", "", false
		if strings.HasPrefix(after, "(") {
			name, rest, closed = strings.Cut(after[1:], ")")
			if !closed {
				return out.String() + "$" + after
			}
		}
		switch value, known := vars[name]; {
		case !closed:
			out.WriteByte('$')
			text = strings.TrimPrefix(after, "$")
		case known:
			out.WriteString(value)
			text = rest
		default:
			out.WriteString("$(" + name + ")")
			text = rest
		}
	}
	return out.String()
}

// field returns a value of the downward API.
func (r *Reader) field(path string) string {
	pod := r.Pod
	for prefix, values := range map[string]map[string]string{"metadata.labels": pod.Labels, "metadata.annotations": pod.Annotations} {
		if key, ok := strings.CutPrefix(path, prefix+"['"); ok {
			return values[strings.TrimSuffix(key, "']")]
		}
		if path == prefix {
			var lines []string
			for _, key := range slices.Sorted(maps.Keys(values)) {
				lines = append(lines, key+"="+strconv.Quote(values[key]))
			}
			return strings.Join(lines, "\n")
		}
	}
	return map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID),
		"spec.nodeName": pod.Spec.NodeName, "spec.serviceAccountName": pod.Spec.ServiceAccountName,
		"status.podIP": r.IP, "status.podIPs": r.IP, "status.hostIP": r.HostIP, "status.hostIPs": r.HostIP,
	}[path]
}

// resource returns a container's request or limit. Without a limit it is what the node has.
func (r *Reader) resource(container string, ref *corev1.ResourceFieldSelector) string {
	var resources corev1.ResourceRequirements
	for _, c := range slices.Concat(r.Pod.Spec.InitContainers, r.Pod.Spec.Containers) {
		if c.Name == cmp.Or(ref.ContainerName, container) {
			resources = c.Resources
		}
	}
	list, name, _ := strings.Cut(ref.Resource, ".")
	amount := resources.Requests[corev1.ResourceName(name)]
	if list == "limits" {
		amount = resources.Limits[corev1.ResourceName(name)]
		if amount.IsZero() {
			amount = r.Node.Status.Allocatable[corev1.ResourceName(name)]
		}
	}
	divisor := cmp.Or(ref.Divisor.MilliValue(), 1000)
	return strconv.FormatFloat(math.Ceil(float64(amount.MilliValue())/float64(divisor)), 'f', 0, 64)
}
