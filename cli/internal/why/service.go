package why

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (q *inquiry) service(service *corev1.Service) Finding {
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return unjudged("service/%s is another name for %s", service.Name, service.Spec.ExternalName)
	} else if len(service.Spec.Selector) == 0 {
		return q.withoutSelector(service)
	}
	selector := &metav1.LabelSelector{MatchLabels: service.Spec.Selector}
	pods := selected(q, kube.Pods, service.Namespace, selector)
	if ready := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return State(pod) != "Ready" }); len(ready) > 0 {
		if name := undeclaredTarget(service, ready); name != "" {
			return found("service/%s targets the port named %q, which none of its ready pods declares", service.Name, name).
				fix("give a container's port that name, or correct the targetPort")
		}
		return q.butForNodes(healthy("service/%s has ready pods behind it", service.Name), pods)
	}
	finding := found("service/%s has no ready pod behind it", service.Name).because(q.pods(pods)...)
	if len(pods) > 0 {
		return finding
	}
	if workloads := q.wouldServe(service); len(workloads) > 0 {
		return finding.because(workloads...)
	}
	return finding.because(found("no pod has the labels %s", metav1.FormatLabelSelector(selector)).fix("correct its selector"))
}

func undeclaredTarget(service *corev1.Service, pods []*corev1.Pod) string {
	for _, port := range service.Spec.Ports {
		declares := func(pod *corev1.Pod) bool {
			return slices.ContainsFunc(slices.Collect(netpath.DeclaredPorts(pod)), func(p corev1.ContainerPort) bool {
				return p.Name == port.TargetPort.StrVal && p.Protocol == port.Protocol
			})
		}
		if port.TargetPort.StrVal != "" && !slices.ContainsFunc(pods, declares) {
			return port.TargetPort.StrVal
		}
	}
	return ""
}

func (q *inquiry) withoutSelector(service *corev1.Service) Finding {
	own := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name}
	for _, slice := range list(q, kube.EndpointSlices, service.Namespace, own) {
		if slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }) {
			return healthy("service/%s selects no pods, and endpointslice/%s gives it a ready endpoint", service.Name, slice.Name)
		}
	}
	return noEndpointGiven(service, "")
}

func noEndpointGiven(service *corev1.Service, which string) Finding {
	return found("service/%s has no selector, and no EndpointSlice gives it a ready endpoint%s", service.Name, which).
		fix("give it a selector, or an EndpointSlice with the label kubernetes.io/service-name=%s", service.Name)
}

// Backends returns the names of the Services that an Ingress leads to.
func Backends(ingress *networkingv1.Ingress) (names []string) {
	add := func(b *networkingv1.IngressBackend) {
		if b != nil && b.Service != nil && !slices.Contains(names, b.Service.Name) {
			names = append(names, b.Service.Name)
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			add(&path.Backend)
		}
	}
	return names
}

var ingresses = kube.NewKind[*networkingv1.Ingress](networkingv1.SchemeGroupVersion, "Ingress", "ingresses")

func (q *inquiry) ingress(ingress *networkingv1.Ingress) Finding {
	var causes []Finding
	for _, name := range Backends(ingress) {
		if service, ok := get(q, kube.Services, ingress.Namespace, name); !ok {
			causes = append(causes, found("service/%s does not exist", name).fix("create it, or correct the backend"))
		} else if finding := q.service(service); !finding.Healthy {
			causes = append(causes, finding)
		}
	}
	if len(causes) > 0 {
		return found("ingress/%s leads to a Service that can't answer", ingress.Name).because(causes...)
	}
	return unjudged("ingress/%s leads to no Service that is missing or down; whether a controller serves it is not checked", ingress.Name)
}

// wouldServe explains the workloads whose pods a Service would select, if they had any.
func (q *inquiry) wouldServe(service *corev1.Service) (findings []Finding) {
	selects := func(template corev1.PodTemplateSpec) bool {
		return labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(template.Labels))
	}
	for _, d := range listIfAllowed(q, kube.Deployments, service.Namespace) {
		if selects(d.Spec.Template) {
			findings = append(findings, q.deployment(d))
		}
	}
	for _, set := range listIfAllowed(q, kube.StatefulSets, service.Namespace) {
		if selects(set.Spec.Template) {
			findings = append(findings, q.statefulSet(set))
		}
	}
	for _, set := range listIfAllowed(q, kube.DaemonSets, service.Namespace) {
		if selects(set.Spec.Template) {
			findings = append(findings, q.daemonSet(set))
		}
	}
	return findings
}
