package podenv

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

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
