package pods

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/util/sysctl"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

// safeSysctls are those that every kubelet allows.
var safeSysctls = []string{
	"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports", "net.ipv4.ip_unprivileged_port_start",
	"net.ipv4.ping_group_range", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes",
	"net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_rmem", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_wmem",
}

// Sysctls are the names, and the patterns that end in *, that a kubelet allows beside the safe ones.
type Sysctls []string

// Check refuses those that would reach beyond a pod.
func (s Sysctls) Check() error {
	for _, pattern := range s {
		if namespace, _, _ := sysctl.GetNamespace(pattern); namespace == sysctl.UnknownNamespace {
			return fmt.Errorf("the sysctl %q is not known to be namespaced: name those of kernel.shm*, kernel.msg*, kernel.sem, fs.mqueue.* or net.*", pattern)
		}
	}
	return nil
}

func (s Sysctls) allow(name string) bool {
	return slices.Contains(safeSysctls, name) || slices.ContainsFunc(s, func(pattern string) bool {
		prefix, isPattern := strings.CutSuffix(sysctl.NormalizeName(pattern), "*")
		return name == prefix || isPattern && strings.HasPrefix(name, prefix)
	})
}

// refusal says why a pod cannot run on a node, however empty, if it cannot. A node runs the system that its label names.
func (s Sysctls) refusal(pod *corev1.Pod, node *corev1.Node) (reason, message string) {
	if security := pod.Spec.SecurityContext; security != nil {
		for _, wanted := range security.Sysctls {
			if name := sysctl.NormalizeName(wanted.Name); !s.allow(name) {
				return "SysctlForbidden", fmt.Sprintf("forbidden sysctl: %q not allowlisted", name)
			}
		}
	}
	return podstate.OtherSystem(pod, node.Labels[corev1.LabelOSStable])
}

// misfit says which of the scheduler's rules, that a kubelet checks again, a pod breaks first.
func misfit(p *placement.Pod, node *placement.Node) (reason, message string) {
	for _, short := range node.Shortages(nil, p) {
		// An extended resource that the node does not list may be one of the whole cluster.
		if _, listed := node.Object.Status.Allocatable[short.Resource]; listed || !strings.Contains(string(short.Resource), "/") {
			return "OutOf" + string(short.Resource), shortageMessage(short)
		}
	}
	switch {
	case !placement.Selects(p.Pod, node.Object):
		reason, message = "NodeAffinity", "node(s) didn't match Pod's node affinity/selector"
	case !node.PortsFree(p):
		reason, message = "NodePorts", "node(s) didn't have free ports for the requested pod ports"
	case !placement.Tolerates(p.Pod, node.Object, corev1.TaintEffectNoExecute):
		reason, message = "TaintToleration", "node(s) had taints that the pod didn't tolerate"
	default:
		return "", ""
	}
	return reason, "Predicate " + reason + " failed: " + message
}
