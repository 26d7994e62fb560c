package podenv

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/model/netpath"
)

// The name servers that a container is told of. Like all addresses in the cluster, they are only labels.
var (
	ClusterNameserver = netpath.DNS.Addr().String()
	NodeNameserver    = netpath.NodeDNS.Addr().String()
)

const longestLabel = 63

func servicesDomain() string { return "svc." + strings.TrimSuffix(clusterdns.Domain, ".") }

// Hostname returns a pod's host name, and its domain if it has a subdomain.
func Hostname(pod *corev1.Pod) (host, domain string) {
	if pod.Spec.HostNetwork {
		return pod.Spec.NodeName, ""
	}
	host = cmp.Or(pod.Spec.Hostname, strings.TrimRight(pod.Name[:min(len(pod.Name), longestLabel)], "-."))
	if pod.Spec.Subdomain != "" {
		domain = pod.Spec.Subdomain + "." + pod.Namespace + "." + servicesDomain()
	}
	return host, domain
}

// KernelHostname returns what the program hostname prints.
func KernelHostname(pod *corev1.Pod) string {
	host, domain := Hostname(pod)
	if domain != "" && isSet(pod.Spec.SetHostnameAsFQDN) {
		return host + "." + domain
	}
	return host
}

// Hosts returns a pod's /etc/hosts.
func Hosts(pod *corev1.Pod, ip string) string {
	names, domain := Hostname(pod)
	if domain != "" {
		names = names + "." + domain + "\t" + names
	}
	text := "# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n" + ip + "\t" + names + "\n"
	if len(pod.Spec.HostAliases) > 0 {
		text += "\n# Entries added by HostAliases.\n"
	}
	for _, alias := range pod.Spec.HostAliases {
		text += alias.IP + "\t" + strings.Join(alias.Hostnames, "\t") + "\n"
	}
	return text
}

// ResolvConf returns a pod's /etc/resolv.conf.
func ResolvConf(pod *corev1.Pod) string {
	var servers, search, options []string
	switch policy := pod.Spec.DNSPolicy; {
	case policy == corev1.DNSNone:
	case policy == corev1.DNSDefault || pod.Spec.HostNetwork && policy != corev1.DNSClusterFirstWithHostNet:
		servers = []string{NodeNameserver}
	default:
		services := servicesDomain()
		servers, options = []string{ClusterNameserver}, []string{"ndots:5"}
		search = []string{pod.Namespace + "." + services, services, strings.TrimPrefix(services, "svc.")}
	}
	if config := pod.Spec.DNSConfig; config != nil {
		servers, search = appendNew(servers, config.Nameservers), appendNew(search, config.Searches)
		for _, option := range config.Options {
			options = slices.DeleteFunc(options, func(other string) bool { return strings.HasPrefix(other+":", option.Name+":") })
			if option.Value != nil && *option.Value != "" {
				option.Name += ":" + *option.Value
			}
			options = append(options, option.Name)
		}
	}
	text := ""
	if len(search) > 0 {
		text += "search " + strings.Join(search, " ") + "\n"
	}
	for _, server := range servers {
		text += "nameserver " + server + "\n"
	}
	if len(options) > 0 {
		text += "options " + strings.Join(options, " ") + "\n"
	}
	return text
}

func appendNew(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
