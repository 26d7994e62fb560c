package podenv

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// apiService is the Service that every pod is told of.
var apiService = kube.Key{Namespace: "default", Name: "kubernetes"}

// serviceLinks keeps the variables that name Services, which all pods of a namespace share.
type serviceLinks struct {
	services *kube.Cache[*corev1.Service]

	mu sync.Mutex
	// byNamespace has under "" those of a pod that gets no links.
	byNamespace map[string][]string
}

func newServiceLinks(services *kube.Cache[*corev1.Service]) *serviceLinks {
	l := &serviceLinks{services: services, byNamespace: map[string][]string{}}
	services.OnChange(func(old, current *corev1.Service) {
		l.mu.Lock()
		defer l.mu.Unlock()
		key := kube.KeyOf(cmp.Or(current, old))
		delete(l.byNamespace, key.Namespace)
		if key == apiService {
			clear(l.byNamespace)
		}
	})
	return l
}

// ServiceVariables returns the variables that a container which starts now gets for Services. The list is
// shared, so it costs nothing to keep, and must not be changed.
func (s *Sources) ServiceVariables(pod *corev1.Pod) []string {
	l, namespace := s.links, pod.Namespace
	if enabled := pod.Spec.EnableServiceLinks; enabled != nil && !*enabled || l.services.CountIn(namespace) == 0 {
		namespace = ""
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if env, ok := l.byNamespace[namespace]; ok {
		return env
	}
	var services []*corev1.Service
	if namespace != "" {
		services = slices.Clone(l.services.InNamespace(namespace))
	}
	if api, ok := l.services.Get(apiService); ok && !slices.ContainsFunc(services, func(s *corev1.Service) bool { return s.Name == api.Name }) {
		services = append(services, api)
	}
	slices.SortFunc(services, func(a, b *corev1.Service) int { return cmp.Compare(a.Name, b.Name) })
	var env []string
	for _, service := range services {
		env = append(env, variablesOf(service)...)
	}
	l.byNamespace[namespace] = slices.Clip(env)
	return l.byNamespace[namespace]
}

// variablesOf returns Kubernetes' own variables for a Service, and those of Docker's links.
func variablesOf(service *corev1.Service) []string {
	ip, ports := service.Spec.ClusterIP, service.Spec.Ports
	if ip == "" || ip == corev1.ClusterIPNone || len(ports) == 0 {
		return nil
	}
	upper := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
	name := upper(service.Name)
	env := []string{name + "_SERVICE_HOST=" + ip, name + "_SERVICE_PORT=" + strconv.Itoa(int(ports[0].Port))}
	for i, port := range ports {
		number, protocol := strconv.Itoa(int(port.Port)), strings.ToLower(string(cmp.Or(port.Protocol, corev1.ProtocolTCP)))
		url, prefix := protocol+"://"+net.JoinHostPort(ip, number), name+"_PORT_"+number+"_"+upper(protocol)
		if port.Name != "" {
			env = append(env, name+"_SERVICE_PORT_"+upper(port.Name)+"="+number)
		}
		if i == 0 {
			env = append(env, name+"_PORT="+url)
		}
		env = append(env, prefix+"="+url, prefix+"_PROTO="+protocol, prefix+"_PORT="+number, prefix+"_ADDR="+ip)
	}
	return env
}
