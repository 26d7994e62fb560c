package why

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// A walk follows the connections of one pod.
type walk struct {
	*inquiry
	cluster *network
	from    *corev1.Pod
}

// A namedPort is one that a Service or a pod declares.
type namedPort struct {
	name string
	netpath.Port
}

func (q *inquiry) connection(question Question) (Finding, error) {
	if resource := question.Resource.GroupResource(); resource != kube.Services.GroupResource() && resource != kube.Pods.GroupResource() {
		return Finding{}, errors.New("--from is for a connection to a Service or a pod")
	}
	from, err := kube.For(q.client, kube.Pods).Get(q.ctx, question.From)
	if err != nil {
		return Finding{}, err
	}
	w := &walk{inquiry: q, cluster: q.network(question.Key.Namespace), from: from}
	var declared []namedPort
	var to func(netpath.Port) Finding
	switch service, pod := w.target(question); {
	case service != nil:
		for _, port := range service.Spec.Ports {
			declared = append(declared, namedPort{port.Name, netpath.Port{Number: port.Port, Protocol: port.Protocol}})
		}
		if service.Spec.Type == corev1.ServiceTypeExternalName && len(declared) == 0 { // it needs none
			declared = []namedPort{{"http", netpath.Port{Number: 80, Protocol: corev1.ProtocolTCP}}}
		}
		to = func(port netpath.Port) Finding { return w.toService(service, port) }
	case pod != nil:
		for port := range netpath.DeclaredPorts(pod) {
			declared = append(declared, namedPort{port.Name, netpath.Port{Number: port.ContainerPort, Protocol: port.Protocol}})
		}
		to = func(port netpath.Port) Finding { return w.toPod(pod, port) }
	default:
		return Finding{}, cmp.Or(q.err, fmt.Errorf("%s has just been deleted", question.Key.Name))
	}
	if len(netpath.PodAddresses(from)) == 0 {
		return found("pod/%s has no address to connect from", from.Name).because(q.pod(from)), q.err
	}
	ports, err := choosePorts(declared, question.Port)
	if err != nil {
		return Finding{}, fmt.Errorf("%s/%s %w", strings.ToLower(question.Kind), question.Key.Name, err)
	}
	if len(ports) == 1 {
		return to(ports[0]), q.err
	}
	all, reached := Finding{}, 0
	for _, port := range ports {
		finding := to(port)
		all = all.because(finding)
		if finding.Healthy {
			reached++
		}
	}
	all.Text = fmt.Sprintf("pod/%s reaches %d of the %d ports of %s/%s", from.Name, reached, len(ports), strings.ToLower(question.Kind), question.Key.Name)
	all.Healthy = reached == len(ports)
	return all, q.err
}

func (w *walk) target(question Question) (service *corev1.Service, pod *corev1.Pod) {
	switch question.Resource.GroupResource() {
	case kube.Services.GroupResource():
		service = first(w.cluster.services, func(s *corev1.Service) bool { return s.Name == question.Key.Name })
	case kube.Pods.GroupResource():
		pod = first(w.cluster.pods, func(p *corev1.Pod) bool { return p.Name == question.Key.Name })
	}
	return service, pod
}

// choosePorts reads --port. A number need not be declared.
func choosePorts(declared []namedPort, wanted string) (ports []netpath.Port, _ error) {
	wanted, suffix, _ := strings.Cut(wanted, "/")
	protocol := corev1.Protocol(strings.ToUpper(suffix))
	if !slices.Contains([]corev1.Protocol{"", corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}, protocol) {
		return nil, fmt.Errorf("has no port of the protocol %q: give TCP, UDP or SCTP", suffix)
	}
	for _, port := range declared {
		if slices.Contains([]string{"", port.name, strconv.Itoa(int(port.Number))}, wanted) && (protocol == "" || protocol == port.Protocol) {
			ports = append(ports, port.Port)
		}
	}
	number, err := strconv.ParseUint(wanted, 10, 16)
	switch {
	case len(ports) > 0:
		return ports, nil
	case wanted == "":
		return nil, errors.New("declares no port: give one with --port")
	case err != nil || number == 0:
		return nil, fmt.Errorf("has no port %q: give a number from 1 to 65535, or a name that it declares", wanted)
	}
	return []netpath.Port{{Number: int32(number), Protocol: cmp.Or(protocol, corev1.ProtocolTCP)}}, nil
}

func (w *walk) toPod(pod *corev1.Pod, port netpath.Port) Finding {
	target := fmt.Sprintf("pod/%s on port %s", pod.Name, port)
	address, err := netip.ParseAddr(pod.Status.PodIP)
	if err != nil || len(netpath.PodAddresses(pod)) == 0 {
		return found("pod/%s can't reach %s, which has no address", w.from.Name, target).because(w.pod(pod))
	}
	route := netpath.Route{Protocol: port.Protocol, Endpoints: []netpath.Endpoint{{Address: netip.AddrPortFrom(address, uint16(port.Number)), Pod: kube.KeyOf(pod)}}}
	return w.toEndpoints(target, route)
}

func (w *walk) toService(service *corev1.Service, port netpath.Port) Finding {
	target := fmt.Sprintf("service/%s on port %s", service.Name, port)
	name, symptom := w.lookup(service)
	finding := w.behindName(target, service, port, map[string]bool{})
	if name.Healthy {
		finding.Causes = slices.Insert(finding.Causes, 0, name)
		return finding
	}
	finding.Text = "by address, " + finding.Text
	return found("pod/%s can't reach %s by its name: %s", w.from.Name, target, symptom).because(name, finding)
}

// lookup is the hop to /etc/hosts or DNS. If it fails, symptom is what the client sees.
func (w *walk) lookup(service *corev1.Service) (_ Finding, symptom string) {
	name, spec := service.Name, &w.from.Spec
	if service.Namespace != w.from.Namespace {
		name += "." + service.Namespace
	}
	for _, alias := range spec.HostAliases {
		switch {
		case !slices.Contains(alias.Hostnames, name):
		case alias.IP == service.Spec.ClusterIP:
			return healthy("the hostAliases of pod/%s give the Service's address for %q", w.from.Name, name), ""
		default:
			return found("the hostAliases of pod/%s give %s for %q, so DNS is not asked", w.from.Name, alias.IP, name).fix("remove that alias"), "that leads to " + alias.IP
		}
	}
	const clusterFirst = "set its dnsPolicy to ClusterFirst or, with hostNetwork, to ClusterFirstWithHostNet"
	server, dns := netpath.ResolverOf(w.from), end{name: "cluster DNS", namespace: "kube-system", labels: labels.Set{"k8s-app": "kube-dns"}}
	if server == netpath.NodeDNS {
		dns = end{name: "its node's DNS server"}
	} else if !server.IsValid() {
		return found("DNS: pod/%s asks only %s", w.from.Name, phrase.Some(spec.DNSConfig.Nameservers)).fix(clusterFirst), "it does not ask cluster DNS"
	}
	o := netpath.Walk(w.cluster, w.from, netpath.Attempt{To: server, Protocol: corev1.ProtocolUDP})
	if causes := w.obstacles(o, dns, netpath.Port{Number: int32(server.Port()), Protocol: corev1.ProtocolUDP}); len(causes) > 0 {
		return found("DNS: the question for %q is dropped", name).because(causes...), "the lookup times out"
	}
	if server == netpath.NodeDNS {
		return found("DNS: pod/%s asks its node's server, which does not know %q", w.from.Name, name).fix(clusterFirst), "the name is not found"
	}
	return healthy("DNS: cluster DNS answers for %q%s", name, allowances(o)), ""
}

func (w *walk) behindName(target string, service *corev1.Service, port netpath.Port, seen map[string]bool) Finding {
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return w.behindAlias(target, service, port, seen)
	}
	route := netpath.Direct(w.cluster, service, port)
	hop := healthy("service/%s is headless, so the client connects to one of its %d ready endpoints itself", service.Name, len(route.Endpoints))
	if address, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil {
		route = netpath.RouteTo(w.cluster, w.from, netip.AddrPortFrom(address, uint16(port.Number)), port.Protocol)
		hop = healthy("service/%s leads from %s:%d to port %s of %s", service.Name, address, port.Number, route.Port.TargetPort.String(), phrase.Count(len(route.Endpoints), "endpoint"))
	}
	if len(route.Endpoints) == 0 {
		symptom := symptomOf(route.Stop.Result())
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			symptom = "its name has no address"
		}
		return found("pod/%s can't reach %s: %s", w.from.Name, target, symptom).because(w.deadEnd(service, route, port))
	}
	finding := w.toEndpoints(target, route)
	finding.Causes = slices.Insert(finding.Causes, 0, hop)
	return finding
}

func (w *walk) behindAlias(target string, service *corev1.Service, port netpath.Port, seen map[string]bool) Finding {
	alias := strings.TrimSuffix(service.Spec.ExternalName, ".")
	hop := healthy("service/%s is another name for %s", service.Name, alias)
	inner, inside := strings.CutSuffix(alias+".", ".svc."+clusterdns.Domain)
	if !inside {
		outside := netpath.Endpoint{Address: netip.AddrPortFrom(netpath.Internet, uint16(port.Number))}
		finding := w.toEndpoints(target, netpath.Route{Protocol: port.Protocol, Endpoints: []netpath.Endpoint{outside}})
		finding.Causes = slices.Insert(finding.Causes, 0, hop)
		return finding
	}
	parts := strings.Split(inner, ".")
	var next *corev1.Service
	if n := len(parts); n >= 2 && !seen[alias] {
		seen[alias] = true
		w.cluster = w.network(parts[n-1])
		next = first(w.cluster.services, func(s *corev1.Service) bool { return s.Name == parts[n-2] })
	}
	if next == nil {
		return found("pod/%s can't reach %s: its name has no address", w.from.Name, target).
			because(found("service/%s is another name for %s, which leads to no Service", service.Name, alias).fix("correct its externalName"))
	}
	finding := w.behindName(target, next, port, seen)
	finding.Causes = slices.Insert(finding.Causes, 0, hop)
	return finding
}

func (w *walk) deadEnd(service *corev1.Service, route netpath.Route, port netpath.Port) Finding {
	switch route.Stop {
	case netpath.NoSuchPort:
		var has []string
		for _, p := range service.Spec.Ports {
			has = append(has, netpath.Port{Number: p.Port, Protocol: p.Protocol}.String())
		}
		return found("service/%s has no port %s, only %s", service.Name, port, strings.Join(has, ", ")).fix("connect to a port that it has, or add this one")
	case netpath.NoLocalEndpoint:
		return found("service/%s has the internalTrafficPolicy Local, and no ready endpoint on node/%s", service.Name, w.from.Spec.NodeName).
			fix("run one of its pods on that node, or set the policy to Cluster")
	}
	if len(service.Spec.Selector) == 0 {
		return noEndpointGiven(service, " for this port")
	}
	behind := w.service(service)
	if behind.Healthy {
		return found("service/%s has ready pods, but no EndpointSlice lists them", service.Name).fix("see that the endpointslice controller runs")
	}
	return behind
}

// mostEndpoints is how many endpoints of one fate are told of.
const mostEndpoints = 3

func (w *walk) toEndpoints(target string, route netpath.Route) Finding {
	var reached, stopped []Finding
	symptom := ""
	for _, endpoint := range route.Endpoints {
		finding, result := w.toEndpoint(route, endpoint)
		if finding.Healthy {
			reached = append(reached, finding)
		} else {
			stopped, symptom = append(stopped, finding), cmp.Or(symptom, symptomOf(result))
		}
	}
	finding := healthy("pod/%s reaches %s", w.from.Name, target)
	if len(reached) == 0 {
		finding = found("pod/%s can't reach %s: %s", w.from.Name, target, symptom)
	} else if len(stopped) > 0 {
		finding = found("pod/%s reaches %s only at %d of its %d endpoints: otherwise %s", w.from.Name, target, len(reached), len(route.Endpoints), symptom)
	}
	for _, group := range [...][]Finding{stopped, reached} {
		finding = finding.because(group[:min(len(group), mostEndpoints)]...)
		if more := len(group) - mostEndpoints; more > 0 && group[0].Healthy {
			finding = finding.because(healthy("and so for %s more", phrase.Count(more, "endpoint")))
		} else if more > 0 {
			finding = finding.because(found("and it is stopped for %s more", phrase.Count(more, "endpoint")))
		}
	}
	return finding
}

func symptomOf(result netpath.Result) string {
	switch result {
	case netpath.Dropped:
		return "the connection times out"
	case netpath.Outside:
		return "that is not simulated"
	}
	return "the connection is refused"
}

// An end is a client or a server, as a message names it.
type end struct {
	name, namespace string
	labels          labels.Set
}

func endOf(pod *corev1.Pod) end { return end{"pod/" + pod.Name, pod.Namespace, pod.Labels} }

func (e end) String() string {
	if e.namespace == "" {
		return e.name
	}
	return fmt.Sprintf("%s (namespace %s, labels %s)", e.name, e.namespace, cmp.Or(e.labels.String(), "none"))
}

func (w *walk) toEndpoint(route netpath.Route, endpoint netpath.Endpoint) (Finding, netpath.Result) {
	o := route.Reach(w.cluster, w.from, endpoint)
	port := netpath.Port{Number: int32(o.To.Port()), Protocol: route.Protocol}
	server, at := end{name: o.To.Addr().String()}, o.To.String()
	if o.To.Addr() == netpath.Internet {
		server.name, at = "an outside address", "an outside address"
	}
	if len(o.Pods) > 0 {
		if pod := first(w.cluster.pods, func(p *corev1.Pod) bool { return kube.KeyOf(p) == o.Pods[0] }); pod != nil {
			server, at = endOf(pod), fmt.Sprintf("pod/%s at %s", pod.Name, o.To)
		}
	}
	if causes := w.obstacles(o, server, port); len(causes) > 0 {
		return found("%s: dropped", at).because(causes...), o.Result
	}
	switch o.Result {
	case netpath.Arrives:
		return w.listener(o, at, port), netpath.Refused
	case netpath.Outside:
		return found("%s: no policy is in the way, but nothing outside the cluster is reached from a pod", at), o.Result
	case netpath.Dropped, netpath.Refused:
		return found("%s: no pod has that address and port", at).fix("correct the Service's endpoints"), o.Result
	}
	return healthy("%s: the cluster itself listens there%s", at, allowances(o)), o.Result
}

func (w *walk) obstacles(o netpath.Outcome, server end, port netpath.Port) (causes []Finding) {
	if node := o.CutOff; node != nil {
		causes = append(causes, found("node/%s is cut off: it has the fault %q", node.Name, behaviour.Fault(node)).fix("`minictl node recover %s`", node.Name))
	}
	if !o.Egress.Allowed() {
		causes = append(causes, denial(o.Egress, "egress", "to", endOf(w.from), server, port))
	}
	if !o.Ingress.Allowed() {
		causes = append(causes, denial(o.Ingress, "ingress", "from", server, endOf(w.from), port))
	}
	return causes
}

func denial(v netpath.Verdict, direction, preposition string, own, other end, port netpath.Port) Finding {
	var names []string
	for _, policy := range v.Isolating {
		names = append(names, "networkpolicy/"+policy.Name)
	}
	verb, missing := "isolates", fmt.Sprintf("no rule allows traffic %s %s", preposition, other)
	if len(names) > 1 {
		verb = "isolate"
	}
	if v.OtherPorts {
		missing = fmt.Sprintf("the rules for %s allow other ports, but not %s", other.name, port)
	}
	return found("%s %s %s for %s, and %s", phrase.Some(names), verb, own.name, direction, missing).
		fix("in namespace %s, add an %s rule %s %s on port %s", own.namespace, direction, preposition, other.name, port)
}

// allowances names the policies that let a connection pass.
func allowances(o netpath.Outcome) (text string) {
	for i, policy := range [...]*networkingv1.NetworkPolicy{o.Egress.AllowedBy, o.Ingress.AllowedBy} {
		if policy != nil {
			text += fmt.Sprintf("; networkpolicy/%s allows the %s", policy.Name, [...]string{"egress", "ingress"}[i])
		}
	}
	return text
}

// AskListener asks a pod's kubelet who listens on a port, since only that knows what a script has opened.
// targeted says that a Service leads there.
func AskListener(ctx context.Context, client *kube.Client, pod kube.Key, port netpath.Port, targeted bool) (kubeletapi.Answer, error) {
	return kube.JSON[kubeletapi.Answer](ctx, client, kube.Request{Path: controlapi.PathListener, Query: url.Values{
		"namespace": {pod.Namespace}, "name": {pod.Name},
		"port": {strconv.Itoa(int(port.Number))}, "protocol": {string(port.Protocol)}, "targeted": {strconv.FormatBool(targeted)},
	}})
}

func (w *walk) listener(o netpath.Outcome, at string, port netpath.Port) Finding {
	answer, err := AskListener(w.ctx, w.client, o.Pods[0], port, o.Targeted)
	open := strings.ReplaceAll(strings.Trim(fmt.Sprint(answer.Open), "[]"), " ", ", ")
	switch {
	case apierrors.IsServiceUnavailable(err):
		return found("%s: %v", at, err).fix("start that kubelet")
	case err != nil:
		finding := healthy("%s: nothing is in the way, but whether it listens is not known%s", at, allowances(o))
		finding.Details = []string{err.Error()}
		return finding
	case answer.Manner == kubeletapi.Opaque && len(answer.Open) > 0:
		return healthy("%s: container %s is opaque, and taken to listen, but the pod declares or serves port %s and not %d%s", at, answer.Container, open, port.Number, allowances(o)).
			fix("a real cluster refuses this unless its program listens there too: check the Service's targetPort")
	case answer.Manner == kubeletapi.Opaque:
		return healthy("%s: container %s is opaque, and taken to listen%s", at, answer.Container, allowances(o))
	case answer.Manner != kubeletapi.Closed:
		return healthy("%s: container %s listens%s", at, answer.Container, allowances(o))
	case answer.Loopback:
		return found("%s: port %s is open only on the pod's own loopback", at, port).fix("have its server listen on 0.0.0.0")
	case answer.OtherProtocol != "":
		return found("%s: nothing listens on port %s; it listens on %d/%s", at, port, port.Number, answer.OtherProtocol).
			fix("use the protocol %s, in the Service's port too", answer.OtherProtocol)
	case len(answer.Open) == 0:
		return found("%s: nothing listens on port %s, or on any other", at, port).fix("start a server there, or give its container a PodProfile that serves the port")
	}
	finding := found("%s: nothing listens on port %s; it listens on %s", at, port, open)
	if o.Targeted {
		return finding.fix("set the Service's targetPort to %d", answer.Open[0])
	}
	return finding.fix("connect to port %d", answer.Open[0])
}
