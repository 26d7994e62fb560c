package dump

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/servicerange"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// An addressBook hands out the addresses of a range that the dump has not used.
type addressBook struct {
	used sets.Set[netip.Addr]
	last netip.Addr
}

func (b *addressBook) next() string {
	for b.last = b.last.Next(); b.used.Has(b.last) || b.last.As4()[3]%255 == 0; {
		b.last = b.last.Next()
	}
	return b.last.String()
}

// note reports whether a text is an address, and keeps it from being handed out.
func (b *addressBook) note(text string) bool {
	address, err := netip.ParseAddr(text)
	b.used.Insert(address)
	return err == nil
}

const readdressed = "given an address, for want of one that can be read"

// prepareAddresses keeps the addresses that the dump has, which exist only in memory, and replaces redacted ones.
func (c *cluster) prepareAddresses() {
	book := &addressBook{used: sets.New[netip.Addr](), last: netip.MustParseAddr("100.64.0.0")}
	nodes, hostIPs := all(c, kube.Nodes), map[string]string{}
	for _, node := range nodes {
		node.Status.Addresses = slices.DeleteFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
			return (a.Type == corev1.NodeInternalIP || a.Type == corev1.NodeExternalIP) && !book.note(a.Address)
		})
		if _, err := netip.ParsePrefix(node.Spec.PodCIDR); err != nil {
			node.Spec.PodCIDR, node.Spec.PodCIDRs = "", nil
		} else if len(node.Spec.PodCIDRs) == 0 {
			node.Spec.PodCIDRs = []string{node.Spec.PodCIDR}
		}
	}
	unaddressed := slices.DeleteFunc(slices.Clone(c.pods), func(pod *corev1.Pod) bool {
		return book.note(pod.Status.PodIP) || pod.Status.PodIP == "" && pod.Status.Phase != corev1.PodRunning
	})
	for _, node := range nodes {
		if machine.InternalIP(node) == "" {
			node.Status.Addresses = slices.Insert(node.Status.Addresses, 0, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: book.next()})
			c.account.change(readdressed, node)
		}
		hostIPs[node.Name] = machine.InternalIP(node)
	}
	for _, pod := range unaddressed {
		address := hostIPs[pod.Spec.NodeName]
		if !pod.Spec.HostNetwork {
			address = book.next()
		}
		pod.Status.PodIP, pod.Status.PodIPs = address, []corev1.PodIP{{IP: address}}
		c.account.change(readdressed, pod)
	}
	for _, pod := range c.pods {
		if address := hostIPs[pod.Spec.NodeName]; pod.Status.HostIP != "" && !book.note(pod.Status.HostIP) {
			pod.Status.HostIP, pod.Status.HostIPs = address, []corev1.HostIP{{IP: address}}
		}
	}
	c.prepareServices()
}

var endpointKinds = []schema.GroupKind{kube.Endpoints.GVK().GroupKind(), kube.EndpointSlices.GVK().GroupKind()}

func (c *cluster) prepareServices() {
	own := servicerange.Defaults().APIAddress()
	book := &addressBook{used: sets.New(own), last: own}
	var unaddressed []*corev1.Service
	for _, service := range all(c, kube.Services) {
		delete(service.Annotations, miniplanev1.AnnotationForwardTo)
		spec := &service.Spec
		if service.Namespace == metav1.NamespaceDefault && service.Name == controlapi.OwnService {
			c.drop(madeAnew, service)
			continue
		} else if spec.Type == corev1.ServiceTypeExternalName {
			continue
		}
		// The cluster has one family, so a Service keeps its IPv4 address alone.
		at := slices.IndexFunc(append(spec.ClusterIPs, spec.ClusterIP), func(text string) bool {
			address, _ := netip.ParseAddr(text)
			return address.Is4() && !book.used.Has(address)
		})
		if at >= 0 {
			spec.ClusterIP = append(spec.ClusterIPs, spec.ClusterIP)[at]
			book.note(spec.ClusterIP)
		} else if spec.ClusterIP != corev1.ClusterIPNone {
			unaddressed = append(unaddressed, service)
		}
		spec.ClusterIPs, spec.IPFamilies, spec.IPFamilyPolicy = []string{spec.ClusterIP}, []corev1.IPFamily{corev1.IPv4Protocol}, new(corev1.IPFamilyPolicySingleStack)
	}
	for _, service := range unaddressed {
		service.Spec.ClusterIP = book.next()
		service.Spec.ClusterIPs[0] = service.Spec.ClusterIP
		c.account.change(readdressed, service)
	}
	for _, kind := range endpointKinds {
		for _, o := range c.sorted(kind) {
			_, isSlice := o.(*discoveryv1.EndpointSlice)
			service, ok := get(c, kube.Services, o.GetNamespace(), cmp.Or(o.GetLabels()[discoveryv1.LabelServiceName], o.GetName()))
			if !ok || len(service.Spec.Selector) > 0 || isSlice && strings.HasSuffix(o.GetLabels()[discoveryv1.LabelManagedBy], ".k8s.io") {
				c.drop(madeAnew, o)
			}
		}
	}
}

// dropRedactedAddresses takes from a template those for which its pods would be refused.
func dropRedactedAddresses(spec *corev1.PodSpec) {
	redacted := func(text string) bool { return strings.Contains(text, "HIDDEN") }
	spec.HostAliases = slices.DeleteFunc(spec.HostAliases, func(alias corev1.HostAlias) bool { return redacted(alias.IP) })
	if config := spec.DNSConfig; config != nil && slices.ContainsFunc(config.Nameservers, redacted) {
		spec.DNSPolicy, spec.DNSConfig = corev1.DNSClusterFirst, nil
	}
	for _, containers := range [...][]corev1.Container{spec.InitContainers, spec.Containers} {
		for _, container := range containers {
			for i := range container.Ports {
				if redacted(container.Ports[i].HostIP) {
					container.Ports[i].HostIP = ""
				}
			}
		}
	}
}
