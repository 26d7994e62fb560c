package behaviour

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

// Resolve returns what a container does. For each key, the first of these that has it decides: the pod's
// annotations, the matching profiles from the last name to the first, and the image's built-in profile.
func Resolve(profiles []*miniplanev1.PodProfile, pod *corev1.Pod, container *corev1.Container) Container {
	c := resolveAlone(profiles, pod, container)
	if !c.BuiltIn || c.RunFor != nil || c.ExitCode != nil {
		return c
	}
	// Of two well-known servers with one port, the later can't start.
	at := slices.IndexFunc(pod.Spec.Containers, func(other corev1.Container) bool { return other.Name == container.Name })
	for i := range at {
		if earlier := resolveAlone(profiles, pod, &pod.Spec.Containers[i]); earlier.BuiltIn && earlier.RunFor == nil && earlier.Serve[0].Port == c.Serve[0].Port {
			c.Log = fmt.Sprintf("bind() to 0.0.0.0:%d failed (98: Address already in use)", c.Serve[0].Port)
			c.Serve, c.Server, c.BuiltIn, c.RunFor, c.ExitCode = nil, false, false, new(3*time.Second), new(int32(1))
			break
		}
	}
	return c
}

func resolveAlone(profiles []*miniplanev1.PodProfile, pod *corev1.Pod, container *corev1.Container) Container {
	matching := Matching(profiles, pod, container)
	said := func(key string) (string, bool) {
		if value, ok := annotation(pod, container.Name, key); ok {
			return value, true
		}
		for _, profile := range slices.Backward(matching) {
			if value, ok := profile.Spec.Behavior[ProfileKey(key)]; ok {
				return value, true
			}
		}
		return "", false
	}
	var c Container
	if Dumped(pod) {
		c.Server, c.IgnoreCommand = true, true
	} else if command, _ := said(miniplanev1.AnnotationCommand); command != commandIgnore {
		c = builtIn(pod, container)
	}
	if len(pod.Annotations) == 0 && len(matching) == 0 {
		return c
	}
	for _, s := range settings {
		if value, ok := said(s.key); ok {
			_ = s.parse(&c, value) // see the package comment
		}
	}
	if serve := served(matching); len(serve) > 0 && !runsToCompletion(pod, container) {
		c.Serve, c.Server, c.BuiltIn = serve, true, false
	}
	return c
}

// ProfileKey returns the key in a profile's behavior that stands for an annotation.
func ProfileKey(annotation string) string {
	return strings.TrimPrefix(annotation, miniplanev1.GroupName+"/")
}

func annotation(pod *corev1.Pod, container, key string) (string, bool) {
	if len(pod.Annotations) == 0 {
		return "", false
	}
	value, ok := pod.Annotations[container+"."+key]
	if !ok && len(pod.Spec.Containers) > 0 && pod.Spec.Containers[0].Name == container {
		value, ok = pod.Annotations[key]
	}
	return value, ok
}

// served returns each port as the last profile that has it gives it.
func served(profiles []*miniplanev1.PodProfile) (ports []miniplanev1.Serve) {
	for _, profile := range slices.Backward(profiles) {
		for _, serve := range profile.Spec.Serve {
			if !slices.ContainsFunc(ports, func(s miniplanev1.Serve) bool { return s.Port == serve.Port }) {
				ports = append(ports, serve)
			}
		}
	}
	return ports
}

// runsToCompletion reports whether a container is an init container that is no sidecar.
func runsToCompletion(pod *corev1.Pod, container *corev1.Container) bool {
	sidecar := container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways
	return !sidecar && slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == container.Name })
}

// Matching returns the profiles that match a container, in the order of their names.
func Matching(profiles []*miniplanev1.PodProfile, pod *corev1.Pod, container *corev1.Container) (matching []*miniplanev1.PodProfile) {
	for _, profile := range profiles {
		if Matches(&profile.Spec.Match, pod, container) {
			matching = append(matching, profile)
		}
	}
	slices.SortFunc(matching, func(a, b *miniplanev1.PodProfile) int { return cmp.Compare(a.Name, b.Name) })
	return matching
}

// Matches reports whether a profile is meant for a container.
func Matches(match *miniplanev1.ProfileMatch, pod *corev1.Pod, container *corev1.Container) bool {
	switch {
	case len(match.Namespaces) > 0 && !slices.Contains(match.Namespaces, pod.Namespace),
		len(match.Containers) > 0 && !slices.Contains(match.Containers, container.Name),
		len(match.Images) > 0 && !slices.ContainsFunc(match.Images, ParseImage(container.Image).fits):
		return false
	case match.Selector == nil:
		return true
	}
	return podstate.Selects(match.Selector, pod)
}
