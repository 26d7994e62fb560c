package validate

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func probesAndHooksOf(c *corev1.Container) []choice {
	return []choice{
		{"lifecycle", c.Lifecycle != nil}, {"livenessProbe", c.LivenessProbe != nil},
		{"readinessProbe", c.ReadinessProbe != nil}, {"startupProbe", c.StartupProbe != nil},
	}
}

func (r *report) probesAndHooks(at *field.Path, c *corev1.Container, spec *corev1.PodSpec) {
	hook := func(name string, h *corev1.LifecycleHandler) {
		if h == nil || r.handler(at.Child("lifecycle", name), corev1.ProbeHandler{Exec: h.Exec, HTTPGet: h.HTTPGet, TCPSocket: h.TCPSocket}, h.Sleep != nil) != "sleep" {
			return
		}
		if grace := ptr.Deref(spec.TerminationGracePeriodSeconds, 0); h.Sleep.Seconds < 0 || h.Sleep.Seconds > grace {
			r.invalid(at.Child("lifecycle", name, "sleep"), h.Sleep.Seconds, fmt.Sprintf("must be non-negative and less than terminationGracePeriodSeconds (%d)", grace))
		}
	}
	if c.Lifecycle != nil {
		hook("postStart", c.Lifecycle.PostStart)
		hook("preStop", c.Lifecycle.PreStop)
	}
	r.probe(at, "livenessProbe", c.LivenessProbe)
	r.probe(at, "readinessProbe", c.ReadinessProbe)
	r.probe(at, "startupProbe", c.StartupProbe)
}

func (r *report) probe(at *field.Path, name string, probe *corev1.Probe) {
	if probe == nil {
		return
	}
	at = at.Child(name)
	r.handler(at, probe.ProbeHandler, false)
	nonNegative(r, at.Child("initialDelaySeconds"), probe.InitialDelaySeconds)
	nonNegative(r, at.Child("timeoutSeconds"), probe.TimeoutSeconds)
	nonNegative(r, at.Child("periodSeconds"), probe.PeriodSeconds)
	nonNegative(r, at.Child("successThreshold"), probe.SuccessThreshold)
	nonNegative(r, at.Child("failureThreshold"), probe.FailureThreshold)
	grace := probe.TerminationGracePeriodSeconds
	positive(r, at.Child("terminationGracePeriodSeconds"), grace, "must be greater than 0")
	switch readiness := name == "readinessProbe"; {
	case readiness && grace != nil:
		r.invalid(at.Child("terminationGracePeriodSeconds"), *grace, "must not be set for readinessProbes")
	case !readiness && probe.SuccessThreshold != 1:
		r.invalid(at.Child("successThreshold"), probe.SuccessThreshold, "must be 1")
	}
}

// handler returns the kind of handler that it has checked.
func (r *report) handler(at *field.Path, h corev1.ProbeHandler, sleeps bool) string {
	kind := r.single(at, "handler", choice{"exec", h.Exec != nil}, choice{"httpGet", h.HTTPGet != nil},
		choice{"tcpSocket", h.TCPSocket != nil}, choice{"grpc", h.GRPC != nil}, choice{"sleep", sleeps})
	switch kind {
	case "exec":
		if len(h.Exec.Command) == 0 {
			r.required(at.Child("exec", "command"), "")
		}
	case "httpGet":
		r.portOrName(at.Child("httpGet", "port"), h.HTTPGet.Port)
		oneOf(r, at.Child("httpGet", "scheme"), h.HTTPGet.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		for _, header := range h.HTTPGet.HTTPHeaders {
			r.each(at.Child("httpGet", "httpHeaders"), header.Name, validation.IsHTTPHeaderName(header.Name))
		}
	case "tcpSocket":
		r.portOrName(at.Child("tcpSocket", "port"), h.TCPSocket.Port)
	case "grpc":
		r.port(at.Child("grpc", "port"), h.GRPC.Port)
	}
	return kind
}
