package netpath_test

import (
	"slices"
	"testing"

	"github.com/miniplane/miniplane/internal/model/netpath"
)

// A cell is one of a truth table: from a pod, to a pod, on a port.
type cell struct{ fromNS, from, toNS, to, port string }

func (c cell) into(namespace, pod string) bool { return c.toNS == namespace && c.to == pod }

func (c cell) outOf(namespace, pod string) bool { return c.fromNS == namespace && c.from == pod }

func (c cell) on(ports ...string) bool { return slices.Contains(ports, c.port) }

// Each case says which of the 9 × 9 × 7 connections are dropped.
func TestTruthTables(t *testing.T) {
	const (
		intoXA  = "x podSelector: {matchLabels: {pod: a}}, policyTypes: [Ingress]"
		outOfXA = "x podSelector: {matchLabels: {pod: a}}, policyTypes: [Egress]"
		podB    = "podSelector: {matchLabels: {pod: b}}"
		inY     = "namespaceSelector: {matchLabels: {ns: ns-y}}"
	)
	for name, tc := range map[string]struct {
		policies []string
		dropped  func(cell) bool
	}{
		"no policy":             {nil, func(cell) bool { return false }},
		"deny all ingress":      {[]string{"x policyTypes: [Ingress]"}, func(c cell) bool { return c.toNS == "x" }},
		"deny all egress":       {[]string{"x policyTypes: [Egress]"}, func(c cell) bool { return c.fromNS == "x" }},
		"deny both":             {[]string{"x policyTypes: [Ingress, Egress]"}, func(c cell) bool { return c.fromNS == "x" || c.toNS == "x" }},
		"an empty rule is all":  {[]string{"x policyTypes: [Ingress, Egress], ingress: [{}], egress: [{}]"}, func(cell) bool { return false }},
		"an empty list is all":  {[]string{intoXA + ", ingress: [{from: [], ports: []}]"}, func(cell) bool { return false }},
		"allowing beats denial": {[]string{"x policyTypes: [Ingress]", intoXA + ", ingress: [{}]"}, func(c cell) bool { return c.toNS == "x" && c.to != "a" }},
		"rules of a type that is not listed do nothing": {
			[]string{intoXA + ", ingress: [{}], egress: [{to: [{" + podB + "}]}]"}, func(cell) bool { return false }},
		"a pod selector stays in its namespace": {
			[]string{intoXA + ", ingress: [{from: [{" + podB + "}]}]"}, func(c cell) bool { return c.into("x", "a") && !c.outOf("x", "b") }},
		"an empty pod selector is the namespace": {
			[]string{intoXA + ", ingress: [{from: [{podSelector: {}}]}]"}, func(c cell) bool { return c.into("x", "a") && c.fromNS != "x" }},
		"a namespace selector": {
			[]string{intoXA + ", ingress: [{from: [{" + inY + "}]}]"}, func(c cell) bool { return c.into("x", "a") && c.fromNS != "y" }},
		"both selectors in one peer": {
			[]string{intoXA + ", ingress: [{from: [{" + inY + ", " + podB + "}]}]"}, func(c cell) bool { return c.into("x", "a") && !c.outOf("y", "b") }},
		"the selectors in two peers": {
			[]string{intoXA + ", ingress: [{from: [{" + inY + "}, {" + podB + "}]}]"},
			func(c cell) bool { return c.into("x", "a") && c.fromNS != "y" && !c.outOf("x", "b") }},
		"a pod in any namespace": {
			[]string{intoXA + ", ingress: [{from: [{namespaceSelector: {}, " + podB + "}]}]"}, func(c cell) bool { return c.into("x", "a") && c.from != "b" }},
		"expressions": {
			[]string{"x policyTypes: [Ingress], podSelector: {matchExpressions: [{key: pod, operator: In, values: [a, b]}]}, ingress: [{from: [{" +
				"namespaceSelector: {matchExpressions: [{key: ns, operator: NotIn, values: [ns-z]}]}, podSelector: {matchExpressions: [{key: other, operator: DoesNotExist}]}}]}]"},
			func(c cell) bool { return c.toNS == "x" && c.to != "c" && c.fromNS == "z" }},
		"a port is TCP by default": {
			[]string{intoXA + ", ingress: [{ports: [{port: 80}]}]"}, func(c cell) bool { return c.into("x", "a") && !c.on("80") }},
		"a protocol without a port": {
			[]string{intoXA + ", ingress: [{ports: [{protocol: UDP}, {protocol: SCTP, port: 81}]}]"}, func(c cell) bool { return c.into("x", "a") && !c.on("80/UDP") }},
		"a range has both its ends": {
			[]string{intoXA + ", ingress: [{ports: [{port: 81, endPort: 90}]}]"}, func(c cell) bool { return c.into("x", "a") && !c.on("81", "90") }},
		"a name is each server's own": {
			[]string{"x policyTypes: [Ingress], ingress: [{ports: [{port: web}]}]"},
			func(c cell) bool { return c.toNS == "x" && (c.to == "c" && !c.on("81") || c.to != "c" && !c.on("80")) }},
		"and so it is for egress": {
			[]string{outOfXA + ", egress: [{ports: [{port: web}]}]"},
			func(c cell) bool {
				return c.outOf("x", "a") && (c.to == "c" && !c.on("81") || c.to != "c" && !c.on("80"))
			}},
		"a rule's ports are for its own peers": {
			[]string{intoXA + ", ingress: [{from: [{" + inY + "}], ports: [{port: 80}]}, {from: [{" + podB + "}], ports: [{port: 81}]}]"},
			func(c cell) bool {
				return c.into("x", "a") && (c.fromNS != "y" || !c.on("80")) && (!c.outOf("x", "b") || !c.on("81"))
			}},
		"policies add up": {
			[]string{intoXA + ", ingress: [{ports: [{port: 80}]}]", intoXA + ", ingress: [{ports: [{port: 91}]}]"},
			func(c cell) bool { return c.into("x", "a") && !c.on("80", "91") }},
		"a block with an exception": {
			[]string{intoXA + ", ingress: [{from: [{ipBlock: {cidr: 10.128.2.0/23, except: [10.128.3.2/32]}}]}]"},
			func(c cell) bool { return c.into("x", "a") && (c.fromNS == "x" || c.outOf("z", "b")) }},
		"an exception is only its block's": {
			[]string{outOfXA + ", egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.128.0.0/9]}}, {ipBlock: {cidr: 10.128.2.3/32}}]}]"},
			func(c cell) bool { return c.outOf("x", "a") && !c.into("y", "c") }},
		"a block of IPv6 has no pod": {[]string{outOfXA + `, egress: [{to: [{ipBlock: {cidr: "::/0"}}]}]`}, func(c cell) bool { return c.outOf("x", "a") }},
		"both ends must allow": {
			[]string{outOfXA + ", egress: [{to: [{" + inY + "}]}]", "y " + podB + ", policyTypes: [Ingress], ingress: [{ports: [{port: 81}]}]"},
			func(c cell) bool { return c.outOf("x", "a") && c.toNS != "y" || c.into("y", "b") && !c.on("81") }},
	} {
		w := newWorld(t)
		for _, policy := range tc.policies {
			w.policy(policy)
		}
		for _, from := range w.pods {
			for _, to := range w.pods {
				for _, port := range []string{"80", "81", "90", "91", "80/UDP", "80/SCTP", "0/ICMP"} {
					c := cell{from.Namespace, from.Name, to.Namespace, to.Name, port}
					got := w.walk(from.Namespace+"/"+from.Name, to.Status.PodIP+":"+port, netpath.Attempt{}).Result == netpath.Dropped
					if want := from != to && tc.dropped(c); got != want {
						t.Errorf("%s: %+v: dropped is %t, want %t", name, c, got, want)
					}
				}
			}
		}
	}
}

func TestPoliciesAndWhatIsNoPod(t *testing.T) {
	const dns, egress = "10.96.0.10:53/UDP", "x policyTypes: [Egress], egress: "
	internet := netpath.Internet.String() + ":443"
	for _, tc := range []struct {
		policy, to string
		want       netpath.Result
	}{
		{egress + "[]", dns, netpath.Dropped},
		{egress + "[{ports: [{port: 53}]}]", dns, netpath.Dropped},
		{egress + "[{ports: [{port: 53, protocol: UDP}]}]", dns, netpath.Answered},
		{egress + "[{ports: [{port: dns, protocol: UDP}]}]", dns, netpath.Answered},
		{egress + "[{to: [{podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]", dns, netpath.Dropped},
		{egress + "[{to: [{namespaceSelector: {matchLabels: {ns: ns-kube-system}}, podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]", dns, netpath.Answered},
		{egress + "[{to: [{ipBlock: {cidr: 10.96.0.10/32}}]}]", dns, netpath.Dropped},
		{egress + "[{to: [{ipBlock: {cidr: 10.128.0.0/9}}]}]", dns, netpath.Answered},
		{"kube-system policyTypes: [Ingress]", dns, netpath.Dropped},
		{egress + "[]", "10.0.0.1:10250", netpath.System}, // its own node
		{egress + "[]", "10.0.0.2:10250", netpath.Dropped},
		{egress + "[{to: [{namespaceSelector: {}}]}]", netpath.APIServer.String(), netpath.Dropped},
		{egress + "[{to: [{ipBlock: {cidr: 10.0.255.1/32}}]}]", netpath.APIServer.String(), netpath.System},
		{egress + "[{to: [{namespaceSelector: {}}]}]", "203.0.113.7:80", netpath.Dropped},
		{egress + "[{to: [{ipBlock: {cidr: 203.0.113.0/24}}]}]", "203.0.113.7:80", netpath.Outside},
		{egress + "[{to: [{ipBlock: {cidr: 203.0.113.0/24}}]}]", internet, netpath.Outside},
		{egress + "[{to: [{ipBlock: {cidr: 10.0.0.0/8}}]}]", internet, netpath.Dropped},
		{egress + "[{ports: [{port: web}]}]", internet, netpath.Dropped},
	} {
		w := newWorld(t)
		w.policy(tc.policy)
		if got := w.walk("x/a", tc.to, netpath.Attempt{}).Result; got != tc.want {
			t.Errorf("with %s, to %s: got %s, want %s", tc.policy, tc.to, got, tc.want)
		}
	}
}

func TestPodInItsNodesNetworkIsTheNode(t *testing.T) {
	w := newWorld(t)
	agent := w.pod("x/a")
	agent.Spec.HostNetwork, agent.Status.PodIP = true, agent.Status.HostIP
	w.policy("x policyTypes: [Ingress, Egress]")
	w.policy("y policyTypes: [Ingress], ingress: [{from: [{namespaceSelector: {}}]}]")
	for _, tc := range []struct {
		from, to string
		want     netpath.Result
	}{
		{"z/c", "10.0.0.1:80", netpath.Arrives},   // no policy selects it
		{"x/a", "10.128.3.3:80", netpath.Arrives}, // in either direction
		{"x/a", "10.128.2.2:80", netpath.Dropped}, // and no selector of a peer
		{"x/a", "10.128.2.1:80", netpath.Arrives}, // but a node reaches its own pods
	} {
		if got := w.walk(tc.from, tc.to, netpath.Attempt{}).Result; got != tc.want {
			t.Errorf("from %s to %s: got %s, want %s", tc.from, tc.to, got, tc.want)
		}
	}
}
