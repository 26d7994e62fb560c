package podenv

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// CheckContainer says why a container with these variables cannot be created, if it cannot.
func CheckContainer(pod *corev1.Pod, c *corev1.Container, env []string) error {
	for _, mount := range c.VolumeMounts {
		if err := checkSubPath(mount.SubPathExpr, env); err != nil {
			return err
		}
	}
	ofPod, own := ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{}), ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
	if user := cmp.Or(own.RunAsUser, ofPod.RunAsUser); user != nil && *user == 0 && isSet(cmp.Or(own.RunAsNonRoot, ofPod.RunAsNonRoot)) {
		return fmt.Errorf(`container's runAsUser breaks non-root policy (pod: "%s_%s(%s)", container: %s)`, pod.Name, pod.Namespace, pod.UID, c.Name)
	}
	return nil
}

func checkSubPath(expression string, env []string) error {
	if expression == "" {
		return nil
	}
	vars, missing := parseEnv(env), sets.New[string]()
	subPath := expandBy(expression, func(name string) (string, bool) {
		if vars[name] == "" {
			missing.Insert(name)
		}
		return vars[name], true
	})
	switch {
	case missing.Len() > 0:
		return fmt.Errorf("missing value for %s", strings.Join(sets.List(missing), ", "))
	case path.IsAbs(subPath):
		return fmt.Errorf("error SubPath `%s` must not be an absolute path", subPath)
	case slices.Contains(strings.Split(subPath, "/"), ".."):
		return fmt.Errorf("unable to provision SubPath `%s`: must not contain '..'", subPath)
	}
	return nil
}

// CheckHostname says why the kernel would not take a pod's host name, if it would not.
func CheckHostname(pod *corev1.Pod) error {
	const longestName = 64
	if !isSet(pod.Spec.SetHostnameAsFQDN) || pod.Spec.Subdomain == "" || pod.Spec.HostNetwork {
		return nil
	}
	name := KernelHostname(pod)
	if len(name) > longestName {
		return fmt.Errorf("failed to construct FQDN from pod hostname and cluster domain, FQDN %s is too long (%d characters is the max, %d characters requested)",
			name, longestName, len(name))
	}
	return nil
}
