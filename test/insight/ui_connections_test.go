package insight

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/browser"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func networkPolicy(name, spec string) string {
	return stage.Object("networking.k8s.io/v1", "NetworkPolicy", name, "spec: {"+spec+"}")
}

func TestThePageSaysWhoCanConnectAndWhichPolicyStopsTheRest(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	c.Minictl("create", "deployment", "api", "--image=nginx", "--port=80")
	c.Minictl("expose", "deployment", "api", "--port=8080", "--target-port=80")
	documents := []string{namespace("jail"), stage.InNamespace("jail", manifest(stage.App{Name: "inmate"}.As("Deployment"), networkPolicy("no-egress", "podSelector: {}, policyTypes: [Egress]")))}
	for _, name := range []string{"front", "nameless", "stranger"} {
		documents = append(documents, stage.App{Name: name, Spec: "replicas: 2"}.As("Deployment"))
	}
	c.Apply(manifest(documents...))
	c.Skip(time.Minute)
	c.Apply(manifest(
		networkPolicy("friends", "podSelector: {matchLabels: {app: api}}, ingress: [{from: [{podSelector: {matchExpressions: [{key: app, operator: In, values: [front, nameless]}]}}]}]"),
		networkPolicy("only-api", "podSelector: {matchLabels: {app: nameless}}, policyTypes: [Egress], egress: [{to: [{podSelector: {matchLabels: {app: api}}}]}]")))
	b := browser.Open(t, servePage(c))
	choose(b, "Service", "default", "api", "connections")
	b.Shows("#can", "Can connect 1", "front Deployment · default · 2 pods", "ingress is allowed by NetworkPolicy default/friends")
	b.Shows("#partly", "nameless", "only by address: for DNS, egress is stopped by NetworkPolicy default/only-api")
	b.Shows("#cannot", "Can't connect 2", "stranger", "ingress is stopped by NetworkPolicy default/friends", "inmate", "egress is stopped by NetworkPolicy jail/no-egress")
	b.Click("#cannot .walk")
	b.Shows("#view", "can't reach service/api on port 8080/TCP", "networkpolicy/friends isolates")

	choose(b, "Pod", "default", testkit.List(c, kube.Pods, "default", "app=api")[0].Name, "connections")
	b.Shows("#can", "Can connect 2", "front", "nameless")
	b.Press("#port", "81"+browser.Enter)
	b.Shows("#cannot", "Can't connect 4", "nothing listens on port 81")
	b.Click(`.ports button[data-key="80/TCP"]`)
	b.Shows("#can", "Can connect 2")
	slide(b, 0.5)
	b.Shows("#can", "Can connect 3", "stranger")
}

func TestWhoCanConnectGoesByEachEndpointAndEachResolver(t *testing.T) {
	const script = `command: [sh, -c, 'if [ $(hostname) = some-0 ]; then httpd -f -p 80; else sleep 99999; fi']`
	all, some := stage.App{Name: "all", Image: "nginx", Spec: "replicas: 2"}, stage.App{Name: "some", Image: "busybox", Spec: "replicas: 3", Container: script}
	c := given(t, all.As("StatefulSet"), all.Service("clusterIP: None, ports: [{port: 80}]"), some.As("StatefulSet"), some.Service("ports: [{port: 80}]"),
		stage.App{Name: "a"}.Pod("plain"), stage.App{Name: "a", PodSpec: "dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.1]}"}.Pod("astray"))
	page := servePage(c)
	for service, want := range map[string]map[string]string{"all": {"plain": "can", "astray": "partly"}, "some": {"plain": "partly", "astray": "partly"}} {
		wantVerdicts(t, page, service, want)
	}
}

// wantVerdicts waits for the page to sort the bare pods so, as clients of a Service.
func wantVerdicts(t *testing.T, page, service string, want map[string]string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		type group struct{ Items []struct{ Kind, Name string } }
		var answer struct{ Can, Partly, Cannot group }
		err, got := ask(page, "connections?kind=Service&namespace=default&name="+service, &answer), map[string]string{}
		for verdict, group := range map[string]group{"can": answer.Can, "partly": answer.Partly, "cannot": answer.Cannot} {
			for _, client := range group.Items {
				if client.Kind == "Pod" {
					got[client.Name] = verdict
				}
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("%s: got %v (%w), want %v", service, got, err, want)
		}
		return nil
	})
}

// The page tries one of the endpoints that look alike. The apiserver, which the pods' own connections ask, tries each.
func TestThePageJudgesConnectionsAsTheNetworkDoes(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	web := stage.App{Name: "web", Spec: "replicas: 5", Container: "ports: [{name: http, containerPort: 80}]"}
	documents := []string{web.As("Deployment"), web.Service("ports: [{port: 80}]")}
	for i := range 6 {
		client := stage.App{Name: fmt.Sprint("c", i%3), PodSpec: fmt.Sprintf("nodeName: node-%d, hostNetwork: %t, dnsPolicy: ClusterFirstWithHostNet", i/2+1, i == 5)}
		documents = append(documents, client.Pod(fmt.Sprint("client-", i)))
	}
	c.Apply(manifest(documents...))
	servers, page := testkit.List(c, kube.Pods, "default", "app=web"), servePage(c)
	c.Minictl("label", "pod", servers[2].Name, "track=canary")
	address := netip.AddrPortFrom(netip.MustParseAddr(testkit.Get(c, kube.Services, "default", "web").Spec.ClusterIP), 80)
	walk := func(from string, attempt netpath.Attempt) bool {
		request := kube.Request{Method: "POST", Path: controlapi.PathWalk, Query: url.Values{"namespace": {"default"}, "name": {from}}, Body: testkit.Must(json.Marshal(attempt))(t)}
		return testkit.Must(kube.JSON[netpath.Outcome](t.Context(), c.Client, request))(t).Result != netpath.Dropped
	}
	random, seen := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	oneOf := func(all ...string) string { return all[random.IntN(len(all))] }
	for range 25 {
		selector := func() string {
			return oneOf("{}", "{matchLabels: {app: web}}", "{matchLabels: {track: canary}}", "{matchLabels: {app: c0}}", "{matchExpressions: [{key: track, operator: DoesNotExist}]}")
		}
		peer := func() string {
			return oneOf("{podSelector: "+selector()+"}", "{ipBlock: {cidr: 10.0.0.0/8, except: ["+servers[random.IntN(5)].Status.PodIP+"/32]}}")
		}
		c.Apply(manifest(
			networkPolicy("in", "podSelector: "+selector()+", ingress: [{from: ["+peer()+"], ports: [{port: "+oneOf("http", "80", "81")+"}]}]"),
			networkPolicy("out", "podSelector: "+selector()+", policyTypes: [Egress], egress: [{to: ["+peer()+"]}, {ports: [{port: 53, protocol: UDP}]}]")))
		c.Minictl("annotate", "node", "node-2", "--overwrite", oneOf("miniplane.dev/fault-", "miniplane.dev/fault-", "miniplane.dev/fault=partition"))
		c.Settle()
		want := map[string]string{}
		for i := range 6 {
			name, passing := fmt.Sprint("client-", i), 0
			for turn := range servers {
				if walk(name, netpath.Attempt{To: address, Protocol: corev1.ProtocolTCP, Turn: uint64(turn)}) {
					passing++
				}
			}
			want[name] = map[int]string{0: "cannot", len(servers): "can"}[passing]
			if want[name] == "" {
				want[name] = "partly"
			}
			seen[want[name]]++
		}
		wantVerdicts(t, page, "web", want)
	}
	if len(seen) != 3 {
		t.Errorf("the rounds gave only %v", seen)
	}
}
