// Package endpoints publishes the pods behind each Service, as EndpointSlices and as Endpoints, and
// mirrors hand-written Endpoints to slices.
package endpoints

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/miniplane/miniplane/controllers/internal/selecting"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const workers = 8

// backends finds the pods of a Service.
type backends struct {
	services kube.CachedClient[*corev1.Service]
	pods     kube.CachedClient[*corev1.Pod]
	finder   selecting.Finder[*corev1.Service]
}

func newBackends(r *runner.Runner) backends {
	services := runner.CachedClient(r, kube.Services)
	return backends{services: services, pods: runner.CachedClient(r, kube.Pods), finder: selecting.NewFinder(services.Cache, func(service *corev1.Service) *metav1.LabelSelector {
		if !selects(service) {
			return nil
		}
		return &metav1.LabelSelector{MatchLabels: service.Spec.Selector}
	})}
}

func selects(service *corev1.Service) bool {
	return len(service.Spec.Selector) > 0 && service.Spec.Type != corev1.ServiceTypeExternalName
}

func headless(service *corev1.Service) bool { return service.Spec.ClusterIP == corev1.ClusterIPNone }

// follow queues a Service when it changes, or what its endpoints say of a pod.
func (b backends) follow(queue *runner.Queue) {
	runner.Follow(queue, b.services)
	b.pods.OnChange(func(old, current *corev1.Pod) {
		if old != nil && current != nil &&
			old.Status.PodIP == current.Status.PodIP && !podstate.Changed(old, current) && maps.Equal(old.Labels, current.Labels) {
			return
		}
		b.addServicesOf(old, queue)
		b.addServicesOf(current, queue)
	})
}

func (b backends) addServicesOf(pod *corev1.Pod, queue *runner.Queue) {
	if pod != nil && addressable(pod) {
		for _, service := range b.finder.Selecting(pod) {
			queue.AddObject(service)
		}
	}
}

func (b backends) of(service *corev1.Service) []*corev1.Pod {
	pods := b.pods.Select(service.Namespace, labels.SelectorFromValidatedSet(service.Spec.Selector))
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !addressable(pod) })
}

func addressable(pod *corev1.Pod) bool { return pod.Status.PodIP != "" && !podstate.Terminal(pod) }

// addressOf describes a pod as one of the Service's endpoints.
func addressOf(service *corev1.Service, pod *corev1.Pod) corev1.EndpointAddress {
	address := corev1.EndpointAddress{
		IP: pod.Status.PodIP, NodeName: optional(pod.Spec.NodeName),
		TargetRef: &corev1.ObjectReference{Kind: kube.Pods.Name, Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
	}
	if pod.Spec.Subdomain == service.Name {
		address.Hostname = pod.Spec.Hostname
	}
	return address
}

// portsOf resolves the Service's target ports for one pod.
func portsOf(service *corev1.Service, pod *corev1.Pod) (ports []corev1.EndpointPort) {
	for _, port := range service.Spec.Ports {
		number := cmp.Or(port.TargetPort.IntVal, port.Port)
		found := true
		if port.TargetPort.Type == intstr.String {
			number, found = namedPort(pod, port.TargetPort.StrVal, port.Protocol)
		}
		if found {
			ports = append(ports, corev1.EndpointPort{Name: port.Name, Port: number, Protocol: port.Protocol, AppProtocol: port.AppProtocol})
		}
	}
	return ports
}

func namedPort(pod *corev1.Pod, name string, protocol corev1.Protocol) (int32, bool) {
	for _, containers := range [...][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			for _, port := range containers[i].Ports {
				if port.Name == name && port.Protocol == protocol {
					return port.ContainerPort, true
				}
			}
		}
	}
	return 0, false
}

// portsKey is the same for endpoints that can share a slice or a subset.
func portsKey(ports []corev1.EndpointPort) string {
	var key strings.Builder
	for _, port := range ports {
		fmt.Fprintf(&key, "%s:%d/%s,", port.Name, port.Port, port.Protocol)
	}
	return key.String()
}

// labelsOf returns the labels that a Service passes on, and the extra ones.
func labelsOf(service *corev1.Service, extra labels.Set) labels.Set {
	merged := labels.Merge(service.Labels, extra)
	delete(merged, corev1.IsHeadlessService)
	if headless(service) {
		merged[corev1.IsHeadlessService] = ""
	}
	return merged
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
