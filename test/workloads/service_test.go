package workloads

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func slicesOf(s stage.Stage, service string) []*discoveryv1.EndpointSlice {
	return testkit.List(s, kube.EndpointSlices, "default", discoveryv1.LabelServiceName+"="+service)
}

// states tells each endpoint of the slices as "pod:ready/serving/terminating".
func states(s stage.Stage) (told []string) {
	for _, slice := range slicesOf(s, "web") {
		for _, e := range slice.Endpoints {
			told = append(told, fmt.Sprintf("%s:%t/%t/%t", e.TargetRef.Name, *e.Conditions.Ready, *e.Conditions.Serving, *e.Conditions.Terminating))
		}
	}
	slices.Sort(told)
	return told
}

// addresses tells the ready pods in the Endpoints, and the unready ones.
func addresses(s stage.Stage) (told [2][]string) {
	for _, subset := range stage.Get(s, kube.Endpoints, "web").Subsets {
		for i, list := range [...][]corev1.EndpointAddress{subset.Addresses, subset.NotReadyAddresses} {
			told[i] = append(told[i], stage.Each(list, func(a corev1.EndpointAddress) string { return a.TargetRef.Name })...)
		}
	}
	return told
}

func TestServicesGetAddressesAndPortsOfTheirOwn(t *testing.T) {
	s := stage.New(t)
	s.Want("the apiserver's Service", stage.Get(s, kube.Services, "kubernetes").Spec.ClusterIP, "10.96.0.1")
	web, other := stage.App{Name: "web"}, stage.App{Name: "other"}
	s.Apply(web.Service("type: NodePort, ports: [{port: 80}]"))
	spec := stage.Get(s, kube.Services, "web").Spec
	s.Want("defaults", []any{spec.Ports[0].Protocol, spec.Ports[0].TargetPort.IntVal, spec.SessionAffinity, *spec.IPFamilyPolicy}, "[TCP 80 None SingleStack]")
	sameAddress := other.Service("ports: [{port: 80}], clusterIP: " + spec.ClusterIP)
	samePort := other.Service(fmt.Sprintf("type: NodePort, ports: [{port: 80, nodePort: %d}]", spec.Ports[0].NodePort))
	s.WantRefusal(sameAddress, "already allocated")
	s.WantRefusal(samePort, "already allocated")
	s.WantRefusal(other.Service("type: NodePort, ports: [{port: 80, nodePort: 80}]"), "valid range")
	s.WantRefusal(other.Service("ports: [{port: 80}, {port: 81}]"), "name")
	s.WantRefusal(web.Service("type: NodePort, ports: [{port: 80}], clusterIP: 10.96.0.99"), "may not change once set")
	stage.Remove(s, kube.Services, "web")
	s.Apply(sameAddress)
	s.Apply(samePort)
}

func TestEndpointsFollowThePods(t *testing.T) {
	s := stage.New(t)
	web := stage.App{Name: "web", Simulate: "stop-after=20s"}
	s.Apply(web.Service("ports: [{port: 80}]"))
	s.Want("slices without pods", len(slicesOf(s, "web")), "1")
	s.Apply(web.Pod("leaving") + web.Pod("ready") + stage.App{Name: "web", Simulate: "ready=false"}.Pod("unready") +
		stage.App{Name: "web", PodSpec: "restartPolicy: Never"}.Pod("done") + stage.App{Name: "web", PodSpec: "schedulerName: none"}.Pod("pending"))
	s.Skip(time.Second)
	stage.Remove(s, kube.Pods, "leaving")
	s.Want("slices", states(s), "[leaving:false/true/true ready:true/true/false unready:false/false/false]")
	s.Want("Endpoints", addresses(s), "[[ready] [unready]]")
	slice := slicesOf(s, "web")[0]
	s.Want("the slice", []any{slice.GenerateName, slice.OwnerReferences[0].Kind, slice.Labels[discoveryv1.LabelManagedBy], slice.Endpoints[0].Zone != nil},
		"[web- Service endpointslice-controller.k8s.io true]")

	s.Apply(web.Service("ports: [{port: 80}], publishNotReadyAddresses: true"))
	s.Want("all published", states(s), "[leaving:true/true/true ready:true/true/false unready:true/false/false]")
	s.Want("Endpoints", addresses(s), "[[leaving ready unready] []]")

	stage.Remove(s, kube.Services, "web")
	s.Want("left", []any{len(slicesOf(s, "web")), stage.Exists(s, kube.Endpoints, "web")}, "[0 false]")
}

func TestNamedPortsResolveForEachPod(t *testing.T) {
	s := stage.New(t)
	pod := func(name, port string) string {
		return stage.App{Name: "web", Container: "ports: [" + port + "]", PodSpec: "hostname: " + name + ", subdomain: " + map[bool]string{true: "web", false: "other"}[name == "a"]}.Pod(name)
	}
	s.Apply(stage.App{Name: "web"}.Service("clusterIP: None, ports: [{port: 80, targetPort: http}]") +
		pod("a", "{name: http, containerPort: 8080}") + pod("b", "{name: http, containerPort: 9090}") + pod("c", ""))
	s.Want("slices", slices.Sorted(slices.Values(stage.Each(slicesOf(s, "web"), func(slice *discoveryv1.EndpointSlice) string {
		_, headless := slice.Labels[corev1.IsHeadlessService]
		return fmt.Sprint(slice.Endpoints[0].TargetRef.Name, stage.Each(slice.Ports, func(p discoveryv1.EndpointPort) int32 { return *p.Port }), slice.Endpoints[0].Hostname != nil, headless)
	}))), "[a[8080] true true b[9090] false true c[] false true]")
	s.Want("Endpoints", addresses(s), "[[a b] []]")
}

func TestSlicesHoldAHundredEndpointsAndChangeOneAtATime(t *testing.T) {
	s := stage.New(t)
	web := stage.App{Name: "web", Spec: "replicas: 150"}
	s.Apply(web.As("Deployment") + web.Service("ports: [{port: 80}]"))
	before := slicesOf(s, "web")
	s.Want("sizes", slices.Sorted(slices.Values(stage.Each(before, func(slice *discoveryv1.EndpointSlice) int { return len(slice.Endpoints) }))), "[50 100]")
	s.Simulate(before[0].Endpoints[0].TargetRef.Name, "ready", "false")
	s.Skip(time.Minute)
	after := slicesOf(s, "web")
	s.Want("rewritten", []bool{after[0].ResourceVersion != before[0].ResourceVersion, after[1].ResourceVersion != before[1].ResourceVersion}, "[true false]")
}

func TestPodOfADeletedNodeLeavesTheSlices(t *testing.T) {
	s := stage.New(t)
	web := stage.App{Name: "web", PodSpec: "nodeName: node-1"}
	s.Apply(web.Pod("a") + web.Service("ports: [{port: 80}]"))
	s.Want("before", len(states(s)), "1")
	stage.Remove(s, kube.Nodes, "node-1")
	s.Want("after", len(states(s)), "0")
}

func TestHandWrittenEndpointsAreMirrored(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.Object("v1", "Service", "db", "spec: {ports: [{port: 5432}]}"))
	s.Want("generated without a selector", []any{len(slicesOf(s, "db")), stage.Exists(s, kube.Endpoints, "db")}, "[0 false]")
	s.Apply(stage.Object("v1", "Endpoints", "db", "subsets: [{addresses: [{ip: 192.0.2.1}], notReadyAddresses: [{ip: 192.0.2.2}], ports: [{port: 5432}]}]"))
	s.Want("mirrored", stage.Each(slicesOf(s, "db")[0].Endpoints, func(e discoveryv1.Endpoint) string { return fmt.Sprint(e.Addresses, *e.Conditions.Ready) }),
		"[[192.0.2.1] true [192.0.2.2] false]")
	stage.Remove(s, kube.Services, "db")
	s.Want("left", []any{len(slicesOf(s, "db")), stage.Exists(s, kube.Endpoints, "db")}, "[0 false]")
}
