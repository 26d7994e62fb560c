package placement

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/klog/v2"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

// Pod is a pod with what placing it needs worked out. It never changes.
type Pod struct {
	*corev1.Pod
	// Requests is the largest of what the pod wants, was allocated and has.
	Requests Resources
	Priority int32

	// scoredCPU and scoredMemory count a container without a request as a small one.
	scoredCPU, scoredMemory int64
	ports                   []corev1.ContainerPort
	claims                  []string
	terms                   []term
	// labelKey is the same for pods that no matcher can tell apart.
	labelKey string
}

// unstatedRequests is what a container without a request counts as in a score.
var unstatedRequests = corev1.ResourceList{
	corev1.ResourceCPU:    resource.MustParse("100m"),
	corev1.ResourceMemory: resource.MustParse("200Mi"),
}

// NewPod prepares a pod.
func NewPod(pod *corev1.Pod) *Pod {
	options := resourcehelper.PodResourcesOptions{UseStatusResources: len(pod.Status.ContainerStatuses) > 0 && resizing(pod)}
	p := &Pod{
		Pod:      pod,
		Requests: ResourcesOf(requestsOf(pod, options)),
		Priority: schedulinghelper.PodPriority(pod),
		claims:   Claims(pod),
		terms:    termsOf(pod),
		labelKey: pod.Namespace + " " + labels.Set(pod.Labels).String() + " " + strconv.FormatBool(pod.DeletionTimestamp == nil),
	}
	scored := p.Requests
	if len(pod.Spec.Containers)+len(pod.Spec.InitContainers) > 1 || scored.MilliCPU == 0 || scored.Memory == 0 {
		options.NonMissingContainerRequests = unstatedRequests
		scored = ResourcesOf(resourcehelper.PodRequests(pod, options))
	}
	p.scoredCPU, p.scoredMemory = scored.MilliCPU, scored.Memory
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; podstate.Sidecar(c) {
			p.addPorts(c)
		}
	}
	for i := range pod.Spec.Containers {
		p.addPorts(&pod.Spec.Containers[i])
	}
	return p
}

// requestsOf returns what a pod requests, in a list that must not be changed.
func requestsOf(pod *corev1.Pod, options resourcehelper.PodResourcesOptions) corev1.ResourceList {
	if spec := &pod.Spec; len(spec.Containers) == 1 && len(spec.InitContainers) == 0 && spec.Overhead == nil && spec.Resources == nil && !options.UseStatusResources {
		return spec.Containers[0].Resources.Requests
	}
	return resourcehelper.PodRequests(pod, options)
}

// resizing reports whether a pod's status may give it other requests than its spec does.
func resizing(pod *corev1.Pod) bool {
	differ := func(containers []corev1.Container, statuses []corev1.ContainerStatus) bool {
		for i := range statuses {
			status := &statuses[i]
			at := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == status.Name })
			other := func(list corev1.ResourceList) bool {
				return list != nil && !maps.EqualFunc(list, containers[at].Resources.Requests, resource.Quantity.Equal)
			}
			if at < 0 || other(status.AllocatedResources) || status.Resources != nil && other(status.Resources.Requests) {
				return true
			}
		}
		return false
	}
	return resourcehelper.IsPodResizeInfeasible(pod) ||
		differ(pod.Spec.Containers, pod.Status.ContainerStatuses) || differ(pod.Spec.InitContainers, pod.Status.InitContainerStatuses)
}

// Alike reports whether two states of a pod count the same wherever it runs.
func (p *Pod) Alike(other *Pod) bool {
	return p.labelKey == other.labelKey && p.Requests.Equal(&other.Requests)
}

// HasClaims reports whether the pod mounts a claim.
func (p *Pod) HasClaims() bool { return len(p.claims) > 0 }

const anyAddress = "0.0.0.0"

func (p *Pod) addPorts(c *corev1.Container) {
	for _, port := range c.Ports {
		if port.HostPort > 0 {
			port.HostIP, port.Protocol = cmp.Or(port.HostIP, anyAddress), cmp.Or(port.Protocol, corev1.ProtocolTCP)
			p.ports = append(p.ports, port)
		}
	}
}

// Claims returns the names of the claims that a pod mounts.
func Claims(pod *corev1.Pod) []string {
	var names []string
	for i := range pod.Spec.Volumes {
		if name := ClaimOf(pod, &pod.Spec.Volumes[i]); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// ClaimOf returns the name of the claim behind one of a pod's volumes, or "".
func ClaimOf(pod *corev1.Pod, volume *corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, volume)
	}
	return ""
}

// CheckOwner refuses the claim behind an ephemeral volume unless it was made for this very pod. One
// of that name may be left from an earlier pod, or be someone else's.
func CheckOwner(pod *corev1.Pod, volume *corev1.Volume, claim *corev1.PersistentVolumeClaim) error {
	if volume.Ephemeral == nil {
		return nil
	}
	return ephemeral.VolumeIsForPod(pod, claim)
}

// Selects reports whether a pod's node selector and required node affinity match a node.
func Selects(pod *corev1.Pod, node *corev1.Node) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // a term that does not parse matches nothing
	return matches
}

// Tolerates reports whether a pod tolerates each of a node's taints that has one of the effects.
func Tolerates(pod *corev1.Pod, node *corev1.Node, effects ...corev1.TaintEffect) bool {
	return untolerated(pod, node.Spec.Taints, effects...) == 0
}

func untolerated(pod *corev1.Pod, taints []corev1.Taint, effects ...corev1.TaintEffect) int32 {
	var count int32
	for i := range taints {
		if slices.Contains(effects, taints[i].Effect) &&
			!schedulinghelper.TolerationsTolerateTaint(klog.Logger{}, pod.Spec.Tolerations, &taints[i], false) {
			count++
		}
	}
	return count
}
