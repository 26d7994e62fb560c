package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// denyServiceExternalIPs refuses new external IPs. A Service may keep or drop those that it has.
func denyServiceExternalIPs(Cluster) plugin {
	return plugin{validate: onWrite(noNewExternalIPs)}
}

func noNewExternalIPs(_ context.Context, a *registry.Admission, service *corev1.Service) error {
	var had []string
	if old, ok := a.Old.(*corev1.Service); ok {
		had = old.Spec.ExternalIPs
	}
	if slices.ContainsFunc(service.Spec.ExternalIPs, func(ip string) bool { return !slices.Contains(had, ip) }) {
		return forbidden(a, "Use of external IPs is denied by admission control")
	}
	return nil
}
