package stateful

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/controllers"
	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const inDefault = ".default.svc.cluster.local."

func dnsAddress(s stage.Stage) string {
	return testkit.Get(s, kube.ConfigMaps, "kube-system", clusterdns.ConfigMap).Data[clusterdns.AddressKey]
}

func exchange(s stage.Stage, network, name string, qtype uint16) *dns.Msg {
	s.T.Helper()
	reply, _, err := (&dns.Client{Net: network, Timeout: time.Minute}).Exchange(new(dns.Msg).SetQuestion(name, qtype), dnsAddress(s))
	testkit.Check(s.T, err)
	return reply
}

func dataOf(record dns.RR) string {
	return strings.TrimPrefix(record.String(), record.Header().String())
}

// ask tells the sorted answers or, if there are none, the response code and the number of SOA records.
func ask(s stage.Stage, name string, qtype uint16) string {
	s.T.Helper()
	reply := exchange(s, "udp", name, qtype)
	if len(reply.Answer) == 0 {
		return fmt.Sprint(dns.RcodeToString[reply.Rcode], " ", len(reply.Ns))
	}
	return strings.Join(slices.Sorted(slices.Values(stage.Each(reply.Answer, dataOf))), ", ")
}

func TestDNSAnswers(t *testing.T) {
	s := stage.New(t)
	const ports = "ports: [{name: http, port: 80, targetPort: 8080}]"
	alias := func(name, target string) string {
		return stage.Object("v1", "Service", name, "spec: {type: ExternalName, externalName: "+target+"}")
	}
	app := web(3, "a", parallel)
	s.Apply(app.As("StatefulSet") + app.Service("clusterIP: None, "+ports) + stage.App{Name: "front"}.Service("clusterIP: 10.96.0.50, "+ports) +
		stage.App{Name: "empty"}.Service("clusterIP: None") + stage.App{Name: "plain"}.Service("clusterIP: None, ports: [{port: 80}]") + stage.App{Name: "plain"}.Pod("plain") +
		alias("outside", "example.com") + alias("inside", "front"+inDefault) + alias("loop", "loop"+inDefault))
	s.Simulate("web-2", "ready", "false")
	s.Skip(time.Minute)
	zero, one, plain := s.Pod("web-0").Status.PodIP, s.Pod("web-1").Status.PodIP, s.Pod("plain").Status.PodIP
	members := "0 50 8080 web-0.web" + inDefault + ", 0 50 8080 web-1.web" + inDefault
	const absent = "NXDOMAIN 1"

	for _, tc := range []struct {
		name  string
		qtype uint16
		want  string
	}{
		{"FRONT" + inDefault, dns.TypeA, "10.96.0.50"},
		{"web" + inDefault, dns.TypeA, min(zero, one) + ", " + max(zero, one)},
		{"empty" + inDefault, dns.TypeA, absent},
		{"web-1.web" + inDefault, dns.TypeA, one},
		{"web-2.web" + inDefault, dns.TypeA, absent},
		{strings.ReplaceAll(plain, ".", "-") + ".plain" + inDefault, dns.TypeA, plain},
		{"_http._tcp.front" + inDefault, dns.TypeSRV, "0 100 80 front" + inDefault},
		{"_http._tcp.web" + inDefault, dns.TypeSRV, members},
		{"_http._udp.web" + inDefault, dns.TypeSRV, absent},
		{"_._tcp.plain" + inDefault, dns.TypeSRV, absent},
		{"web" + inDefault, dns.TypeSRV, members},
		{"50.0.96.10.in-addr.arpa.", dns.TypePTR, "front" + inDefault},
		{testkit.Must(dns.ReverseAddr(zero))(t), dns.TypePTR, "web-0.web" + inDefault},
		{"1.2.0.192.in-addr.arpa.", dns.TypePTR, absent},
		{"outside" + inDefault, dns.TypeA, "example.com."},
		{"inside" + inDefault, dns.TypeA, "10.96.0.50, front" + inDefault},
		{"loop" + inDefault, dns.TypeA, "loop" + inDefault},
		{"10-1-2-3.default.pod.cluster.local.", dns.TypeA, "10.1.2.3"},
		{"10-1-2-300.default.pod.cluster.local.", dns.TypeA, absent},
		{"dns-version.cluster.local.", dns.TypeTXT, `"1.1.0"`},
		{"front.nowhere.svc.cluster.local.", dns.TypeA, absent},
		{"nothing" + inDefault, dns.TypeA, absent},
		{"front" + inDefault, dns.TypeAAAA, "NOERROR 1"},
		{"default.svc.cluster.local.", dns.TypeA, "NOERROR 1"},
		{"example.com.", dns.TypeA, "REFUSED 0"},
		{".", dns.TypeNS, "REFUSED 0"},
	} {
		s.Want(dns.TypeToString[tc.qtype]+" "+tc.name, ask(s, tc.name, tc.qtype), tc.want)
	}

	reply := exchange(s, "tcp", "_http._tcp.web"+inDefault, dns.TypeSRV)
	s.Want("additional records and time to live", []any{len(reply.Extra), reply.Answer[0].Header().Ttl}, "[2 30]")
	first := func() string { return dataOf(exchange(s, "udp", "web"+inDefault, dns.TypeA).Answer[0]) }
	a, b, c := first(), first(), first()
	s.Want("the order rotates", a != b && a == c, "true")

	s.Apply(app.Service("clusterIP: None, publishNotReadyAddresses: true, " + ports))
	s.Want("an unready member, published", ask(s, "web-2.web"+inDefault, dns.TypeA), s.Pod("web-2").Status.PodIP)
	stage.Remove(s, kube.Pods, "web-0")
	s.Want("a recreated member", ask(s, "web-0.web"+inDefault, dns.TypeA), s.Pod("web-0").Status.PodIP)
}

func TestLongAnswersNeedTCP(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "web", Spec: "replicas: 60"}
	s.Apply(app.As("Deployment") + app.Service("clusterIP: None"))
	s.Want("truncated over UDP", exchange(s, "udp", "web"+inDefault, dns.TypeA).Truncated, "true")
	s.Want("answers over TCP", len(exchange(s, "tcp", "web"+inDefault, dns.TypeA).Answer), "60")
}

func TestTakenDNSAddressIsNamed(t *testing.T) {
	s := stage.New(t)
	second, err := cluster.Start(t.Context(), cluster.Options{ControllerOptions: controllers.Options{DNSListen: dnsAddress(s)}})
	if err == nil {
		second.Stop()
	}
	s.WantError(err, "--dns-listen")
}
