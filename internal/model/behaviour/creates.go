package behaviour

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// The reasons of a pod's Events about what its profiles create.
const (
	ReasonCreated      = "ProfileCreated"
	ReasonCreateFailed = "FailedProfileCreate"
)

// Created returns an item of a profile's creates, as a container would make it.
func Created(item runtime.RawExtension, pod *corev1.Pod, container *corev1.Container) (*unstructured.Unstructured, error) {
	o := &unstructured.Unstructured{}
	if err := o.UnmarshalJSON(item.Raw); err != nil {
		return nil, err
	}
	name, err := ExpandName(o.GetName(), func(source, key string) (string, error) {
		if source == "label" {
			if value, ok := pod.Labels[key]; ok {
				return value, nil
			}
			return "", fmt.Errorf("the pod has no label %s", key)
		}
		if value, ok := Flag(slices.Concat(container.Command, container.Args), key); ok {
			return value, nil
		}
		return "", fmt.Errorf("container %s has no argument --%s", container.Name, key)
	})
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", o.GetKind(), o.GetName(), err)
	}
	o.SetName(name)
	return o, nil
}

// ExpandName replaces each ${arg:KEY} and ${label:KEY} in the name of an object that a profile creates.
func ExpandName(name string, lookUp func(source, key string) (string, error)) (string, error) {
	var expanded strings.Builder
	for {
		before, rest, found := strings.Cut(name, "${")
		expanded.WriteString(before)
		if !found {
			return expanded.String(), nil
		}
		reference, after, closed := strings.Cut(rest, "}")
		source, key, _ := strings.Cut(reference, ":")
		if !closed || key == "" || source != "arg" && source != "label" {
			return "", fmt.Errorf("${%s} is neither ${arg:FLAG} nor ${label:KEY}", reference)
		}
		value, err := lookUp(source, key)
		if err != nil {
			return "", err
		}
		expanded.WriteString(value)
		name = after
	}
}
