package netpath_test

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/netpath"
)

const (
	clusterIP = "10.96.0.50:8080"
	balancer  = "198.18.0.5:8080"
)

// serve puts a Service before the pods of y. Each is "r" for ready, "-" for not, or "t" for terminating and still serving.
func (w *world) serve(spec, states string) {
	w.services = append(w.services, parse[corev1.Service](w.t, `{metadata: {namespace: "y", name: s}, status: {loadBalancer: {ingress: [{ip: 198.18.0.5}]}},
 spec: {clusterIP: 10.96.0.50, externalIPs: [203.0.113.9], ports: [{name: http, port: 8080, nodePort: 30080, protocol: TCP}], %s}}`, spec))
	for i, state := range states {
		pod := w.pod("y/" + "abc"[i:i+1])
		w.slices = append(w.slices, parse[discoveryv1.EndpointSlice](w.t, `{addressType: IPv4, ports: [{name: other, port: 9}, {name: http, port: 80}], endpoints: [{addresses: [%s],
 nodeName: %s, zone: %s, targetRef: {kind: Pod, namespace: "y", name: %[2]s}, conditions: {ready: %[4]t, serving: %t, terminating: %t}}]}`,
			pod.Status.PodIP, pod.Name, w.Node(pod.Name).Labels[corev1.LabelTopologyZone], state == 'r', state != '-', state == 't'))
	}
}

// fates returns all that becomes of a few connections: the pods at which they arrive, and other results.
func (w *world) fates(from, to string) string {
	seen := map[string]bool{}
	for turn := range uint64(6) {
		if o := w.walk(from, to, netpath.Attempt{Turn: turn}); o.Result == netpath.Arrives {
			seen[o.Pods[0].Name] = true
		} else {
			seen[string(o.Result)] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(seen)), " ")
}

func TestServices(t *testing.T) {
	for _, tc := range []struct{ spec, states, from, to, want string }{
		{"", "rrr", "x/a", clusterIP, "a b c"},
		{"", "r-t", "x/a", clusterIP, "a"},
		{"", "--t", "x/a", clusterIP, "c"},
		{"", "---", "x/a", clusterIP, "refused"},
		{"", "rrr", "x/a", "10.96.0.50:80", "refused"},
		{"", "rrr", "x/a", clusterIP + "/UDP", "refused"},
		{"", "---", "x/a", "10.96.0.50:0/ICMP", "answered"},
		{"", "rrr", "x/a", "10.96.0.51:8080", "dropped"},
		{"", "rrr", "x/a", "203.0.113.9:8080", "a b c"},
		{"", "rrr", "x/a", "203.0.113.9:22", "outside"},
		{"", "-rr", "x/a", "10.0.0.1:30080", "b c"},
		{"", "rrr", "x/a", "10.0.0.1:30081", "refused"},
		{"internalTrafficPolicy: Local", "rrr", "x/b", clusterIP, "b"},
		{"internalTrafficPolicy: Local", "rtr", "x/b", clusterIP, "b"},
		{"internalTrafficPolicy: Local", "r-r", "x/b", clusterIP, "dropped"},
		{"internalTrafficPolicy: Local", "---", "x/b", clusterIP, "refused"},
		{"internalTrafficPolicy: Local", "r-r", "x/b", "10.0.0.2:30080", "a c"},
		{"externalTrafficPolicy: Local", "rr-", "x/a", "10.0.0.2:30080", "b"},
		{"externalTrafficPolicy: Local", "rr-", "x/a", "10.0.0.3:30080", "dropped"},
		{"externalTrafficPolicy: Local", "rr-", "x/c", balancer, "a b"},
		{"loadBalancerSourceRanges: [' 10.128.1.1/32']", "r", "x/a", balancer, "a"},
		{"loadBalancerSourceRanges: [10.128.1.1/32]", "r", "x/b", balancer, "dropped"},
		{"loadBalancerSourceRanges: [10.128.1.1/32]", "r", "x/b", clusterIP, "a"},
		{"trafficDistribution: PreferClose", "rrr", "x/a", clusterIP, "a b"},
		{"trafficDistribution: PreferSameZone", "rr-", "x/c", clusterIP, "a b"},
		{"trafficDistribution: PreferSameNode", "rrr", "x/a", clusterIP, "a"},
		{"trafficDistribution: PreferSameNode", "-rr", "x/a", clusterIP, "b"},
	} {
		w := newWorld(t)
		w.serve(tc.spec, tc.states)
		if got := w.fates(tc.from, tc.to); got != tc.want {
			t.Errorf("{%s} %s, from %s to %s: got %q, want %q", tc.spec, tc.states, tc.from, tc.to, got, tc.want)
		}
	}
}

func TestPoliciesSeeTheEndpointAndNotTheService(t *testing.T) {
	for policy, want := range map[string]string{
		"y policyTypes: [Ingress], ingress: [{ports: [{port: 8080}]}]":                                             "dropped",
		"y policyTypes: [Ingress], ingress: [{ports: [{port: 80}]}]":                                               "a b c",
		"x policyTypes: [Egress], egress: [{to: [{ipBlock: {cidr: 10.96.0.0/16}}]}]":                               "dropped",
		"x policyTypes: [Egress], egress: [{to: [{namespaceSelector: {}, podSelector: {matchLabels: {pod: b}}}]}]": "b dropped",
	} {
		w := newWorld(t)
		w.serve("", "rrr")
		w.policy(policy)
		for _, to := range []string{clusterIP, balancer, "10.0.0.1:30080"} {
			if got := w.fates("x/a", to); got != want {
				t.Errorf("with %s, to %s: got %q, want %q", policy, to, got, want)
			}
		}
	}
}

func TestAffinityLastsWhileTheEndpointDoesAndTheClientComesBack(t *testing.T) {
	const sticky = "sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}"
	for _, tc := range []struct {
		spec, states string
		idle         time.Duration
		want         string
	}{{sticky, "rrr", 59 * time.Second, "c"}, {sticky, "rrr", time.Minute, "a"}, {sticky, "rr-", 0, "a"}, {"", "rrr", 0, "a"}} {
		w := newWorld(t)
		w.serve(tc.spec, tc.states)
		o := w.walk("x/a", clusterIP, netpath.Attempt{Last: netip.MustParseAddrPort("10.128.2.3:80"), Idle: tc.idle})
		if got := o.Pods[0].Name; got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestNodePortHidesTheClientUnlessItIsLocal(t *testing.T) {
	for spec, want := range map[string]string{"": "10.0.0.2", "externalTrafficPolicy: Local": "10.128.1.1"} {
		w := newWorld(t)
		w.serve(spec, "rrr")
		if got := w.walk("x/a", "10.0.0.2:30080", netpath.Attempt{}).Source.String(); got != want {
			t.Errorf("{%s}: the server sees %s, want %s", spec, got, want)
		}
	}
}

func TestAThirdNodesPortHidesTheClientFromPolicies(t *testing.T) {
	for peer, want := range map[string]string{"namespaceSelector: {}": "dropped", "ipBlock: {cidr: 10.0.0.3/32}": "b"} {
		w := newWorld(t)
		w.serve("", "-r-")
		w.policy("y policyTypes: [Ingress], ingress: [{from: [{" + peer + "}]}]")
		if got := w.fates("x/a", "10.0.0.3:30080"); got != want {
			t.Errorf("from {%s}: got %q, want %q", peer, got, want)
		}
	}
}

func TestHostPortLeadsToItsPod(t *testing.T) {
	w := newWorld(t)
	w.pod("y/b").Spec.Containers[0].Ports[0].HostPort = 8000
	if o := w.walk("x/a", "10.0.0.2:8000", netpath.Attempt{}); o.Result != netpath.Arrives || o.To.String() != "10.128.2.2:80" {
		t.Errorf("got %+v", o)
	}
	if got := w.fates("x/a", "10.0.0.2:80"); got != "refused" {
		t.Errorf("at the node's own port: %s", got)
	}
}

func TestFaultsCutANodeOffButNotWithin(t *testing.T) {
	for fault, cuts := range map[miniplanev1.NodeFault]bool{
		miniplanev1.FaultPartition: true, miniplanev1.FaultDown: true, miniplanev1.FaultNetworkUnavailable: true, miniplanev1.FaultNotReady: false,
	} {
		w := newWorld(t)
		w.serve("", "rrr")
		w.Node("b").Annotations = map[string]string{miniplanev1.AnnotationFault: string(fault)}
		for _, tc := range []struct{ from, to, cut, whole string }{
			{"x/a", clusterIP, "a c dropped", "a b c"},
			{"x/b", clusterIP, "b dropped", "a b c"},
			{"x/a", "10.0.0.2:30080", "dropped", "a b c"},
			{"x/b", "10.96.0.10:53/UDP", "dropped", "answered"},
		} {
			if got, want := w.fates(tc.from, tc.to), map[bool]string{true: tc.cut, false: tc.whole}[cuts]; got != want {
				t.Errorf("%s, from %s to %s: got %q, want %q", fault, tc.from, tc.to, got, want)
			}
		}
	}
}
