package podenv

import (
	"context"
	"fmt"
	"maps"
	"slices"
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
	lookUp := func(name string) (string, bool) {
		if value, known := vars[name]; known || r.Sources == nil {
			return value, known
		}
		return lookUpIn(r.ServiceVariables(r.Pod), name)
	}
	size := 0
	for _, v := range c.Env {
		value, ok := expandBy(v.Value, lookUp), true
		if v.ValueFrom != nil {
			var err error
			value, ok, err = r.valueFrom(ctx, c, v.ValueFrom)
			if err != nil {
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
	if !strings.Contains(text, "$") {
		return text
	}
	return expandBy(text, func(name string) (string, bool) { return lookUpIn(env, name) })
}

// Command returns what a container runs, given its image's entry point and command. In its own, each $(NAME)
// of env is replaced: those are its variables and its Services', and not the image's.
func Command(c *corev1.Container, entrypoint, cmd, env []string) []string {
	if len(c.Command) > 0 {
		entrypoint = nil
	}
	if len(c.Command)+len(c.Args) > 0 {
		cmd = nil
	}
	command := slices.Concat(entrypoint, cmd, c.Command, c.Args)
	for i := len(entrypoint) + len(cmd); i < len(command); i++ {
		command[i] = Expand(command[i], env)
	}
	return command
}

// lookUpIn returns the last value for a name.
func lookUpIn(env []string, name string) (value string, known bool) {
	for _, pair := range slices.Backward(env) {
		if other, value, _ := strings.Cut(pair, "="); other == name {
			return value, true
		}
	}
	return "", false
}

func parseEnv(env []string) map[string]string {
	vars := map[string]string{}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		vars[name] = value
	}
	return vars
}

// expandBy replaces each $(NAME) that is known, and $$ with $. It gives up past maxEnvBytes.
func expandBy(text string, lookUp func(name string) (value string, known bool)) string {
	var out strings.Builder
	for out.Len() <= maxEnvBytes {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			break
		}
		if !strings.HasPrefix(after, "(") {
			out.WriteByte('$')
			text = strings.TrimPrefix(after, "$")
			continue
		}
		name, rest, closed := strings.Cut(after[1:], ")")
		if !closed {
			return out.String() + "$" + after
		}
		value, known := lookUp(name)
		if !known {
			value = "$(" + name + ")"
		}
		out.WriteString(value)
		text = rest
	}
	return out.String()
}
