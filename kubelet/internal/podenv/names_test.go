package podenv

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestResolvConf(t *testing.T) {
	const search = "search shop.svc.cluster.local svc.cluster.local cluster.local"
	own := &corev1.PodDNSConfig{
		Nameservers: []string{"192.0.2.1"}, Searches: []string{"cluster.local", "example.test"},
		Options: []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("2")}, {Name: "edns0"}},
	}
	for name, tc := range map[string]struct {
		spec corev1.PodSpec
		want string
	}{
		"usual":            {corev1.PodSpec{}, search + "\nnameserver 10.96.0.10\noptions ndots:5\n"},
		"merged":           {corev1.PodSpec{DNSConfig: own}, search + " example.test\nnameserver 10.96.0.10\nnameserver 192.0.2.1\noptions ndots:2 edns0\n"},
		"none":             {corev1.PodSpec{DNSPolicy: corev1.DNSNone, DNSConfig: own}, "search cluster.local example.test\nnameserver 192.0.2.1\noptions ndots:2 edns0\n"},
		"the node's":       {corev1.PodSpec{HostNetwork: true, DNSPolicy: corev1.DNSClusterFirst}, "nameserver " + NodeNameserver + "\n"},
		"despite the node": {corev1.PodSpec{HostNetwork: true, DNSPolicy: corev1.DNSClusterFirstWithHostNet}, search + "\nnameserver 10.96.0.10\noptions ndots:5\n"},
	} {
		if got := ResolvConf(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}, Spec: tc.spec}); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestHosts(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0"}, Spec: corev1.PodSpec{
		Subdomain: "db", HostAliases: []corev1.HostAlias{{IP: "192.0.2.1", Hostnames: []string{"a", "b"}}},
	}}
	got := Hosts(pod, "10.128.0.1")
	if !strings.Contains(got, "\n10.128.0.1\tdb-0.db.shop.svc.cluster.local\tdb-0\n") || !strings.HasSuffix(got, "\n192.0.2.1\ta\tb\n") {
		t.Errorf("got %q", got)
	}
}
