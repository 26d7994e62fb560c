package nodes

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func taints(node *corev1.Node) string {
	var all []string
	for _, taint := range node.Spec.Taints {
		all = append(all, strings.TrimPrefix(taint.Key, "node.kubernetes.io/")+":"+string(taint.Effect))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func nodeCondition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	return node.Status.Conditions[slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind })]
}

// group returns the names of a group's nodes.
func (w world) group(name string) string {
	var names []string
	for _, node := range testkit.List(w, kube.Nodes, "", miniplanev1.LabelNodeGroup+"="+name) {
		names = append(names, node.Name)
	}
	return strings.Join(names, " ")
}

func (w world) editGroup(name string, change func(*miniplanev1.NodeGroupSpec)) {
	testkit.Edit(w, kube.NodeGroups, "", name, func(g *miniplanev1.NodeGroup) { change(&g.Spec) })
	w.Settle()
}

func TestNodesReportWhatARealKubeletDoes(t *testing.T) { // N1
	w := start(t, cluster.Options{})
	zones := sets.New[string]()
	for _, node := range testkit.List(w, kube.Nodes, "", miniplanev1.LabelNodeGroup) {
		zones.Insert(node.Labels[corev1.LabelTopologyZone])
		equal(t, "labels", node.Labels[corev1.LabelHostname]+" "+node.Labels[corev1.LabelOSStable]+" "+node.Labels[corev1.LabelArchStable], node.Name+" linux amd64")
		equal(t, "size", amounts(node.Status.Allocatable)+"/"+node.Status.Allocatable.Pods().String(), "8/32Gi/110")
		equal(t, "ready and untainted", fmt.Sprint(machine.Ready(node), taints(node)), "true")
		equal(t, "address", netip.MustParsePrefix("10.0.0.0/16").Contains(netip.MustParseAddr(node.Status.Addresses[0].Address)), true)
		mentions(t, node.Status.NodeInfo.KubeletVersion, "v1.34")
	}
	equal(t, "zones", zones.Len(), 3)

	w.Apply("{apiVersion: v1, kind: Node, metadata: {name: mine, labels: {gpu: a}}, status: {capacity: {example.com/gpu: 1}}}")
	pod := w.run("p", "", "containers: [{resources: {limits: {example.com/gpu: 1}}}]")
	equal(t, "on a node that a client made", pod.Spec.NodeName+" "+summary(pod), "mine "+healthy)
	equal(t, "in its range", netip.MustParsePrefix(w.node("mine").Spec.PodCIDR).Contains(netip.MustParseAddr(pod.Status.PodIP)), true)
}

func TestHeartbeatIsALeaseAndARareStatus(t *testing.T) { // N2
	w := oneNode(t)
	began := w.Now()
	w.Skip(4*time.Minute + 55*s)
	lease, node := testkit.Get(w, kube.Leases, corev1.NamespaceNodeLease, "node-1"), w.node("node-1")
	equal(t, "renewed", w.Now().Sub(lease.Spec.RenewTime.Time), 5*s)
	equal(t, "duration", *lease.Spec.LeaseDurationSeconds, 40)
	equal(t, "owner", lease.OwnerReferences[0].UID, node.UID)
	equal(t, "status before five minutes", nodeCondition(node, corev1.NodeReady).LastHeartbeatTime.Sub(began), 0)
	w.Skip(5 * s)
	equal(t, "status after them", nodeCondition(w.node("node-1"), corev1.NodeReady).LastHeartbeatTime.Sub(began), 5*time.Minute)
}

func TestEachFaultHasItsConditionAndTaint(t *testing.T) { // N3
	for fault, tc := range map[miniplanev1.NodeFault]struct {
		condition    corev1.NodeConditionType
		says, taints string
	}{
		"not-ready":           {"Ready", "False KubeletNotReady", "not-ready:NoExecute not-ready:NoSchedule"},
		"partition":           {"Ready", "Unknown NodeStatusUnknown", "unreachable:NoExecute unreachable:NoSchedule"},
		"down":                {"Ready", "Unknown NodeStatusUnknown", "unreachable:NoExecute unreachable:NoSchedule"},
		"memory-pressure":     {"MemoryPressure", "True KubeletHasInsufficientMemory", "memory-pressure:NoSchedule"},
		"disk-pressure":       {"DiskPressure", "True KubeletHasDiskPressure", "disk-pressure:NoSchedule"},
		"pid-pressure":        {"PIDPressure", "True KubeletHasInsufficientPID", "pid-pressure:NoSchedule"},
		"network-unavailable": {"NetworkUnavailable", "True NetworkIsDown", "network-unavailable:NoSchedule"},
	} {
		t.Run(string(fault), func(t *testing.T) {
			w := start(t, cluster.Options{})
			const there = "nodeSelector: {kubernetes.io/hostname: node-1}"
			w.run("old", "", there)
			w.fault("node-1", fault)
			w.Skip(time.Minute)
			c := nodeCondition(w.node("node-1"), tc.condition)
			equal(t, "condition", string(c.Status)+" "+c.Reason, tc.says)
			equal(t, "taints", taints(w.node("node-1")), tc.taints)
			equal(t, "a new pod", summary(w.run("new", "", there)), "Pending")

			w.fault("node-1", "")
			w.after(5*s, "new", healthy)
			equal(t, "taints after recovery", taints(w.node("node-1")), "")
			if fault == miniplanev1.FaultDown {
				w.after(0, "old", healthy+"+1")
			} else {
				w.after(0, "old", healthy)
			}
			equal(t, "the old pod", condition(w.pod("old"), corev1.PodReady), "True")
		})
	}
}

func TestPodsRunOnBehindAPartition(t *testing.T) {
	w := oneNode(t)
	w.run("job", "run-for: 20s", "restartPolicy: Never")
	w.run("web", "", "")
	ends := w.Now().Add(20 * s)
	w.fault("node-1", miniplanev1.FaultPartition)
	remove(w, kube.Pods, ns, "web")
	w.after(40*s, "job", healthy)
	w.after(0, "web", healthy)
	w.fault("node-1", "")
	w.after(0, "web", "gone")
	w.after(0, "job", "Succeeded app=Completed(0)")
	equal(t, "it ended on time", w.pod("job").Status.ContainerStatuses[0].State.Terminated.FinishedAt.Sub(ends), 0)
}

func TestWithoutWorkersPodsNeedTheControlNode(t *testing.T) { // N12
	w := start(t, cluster.Options{Nodes: cluster.NoNodes})
	equal(t, "untolerated", summary(w.run("plain", "", "")), "Pending")
	equal(t, "tolerated", summary(w.run("tolerant", "", "tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]")), healthy)
	equal(t, "named", summary(w.run("named", "", "nodeName: control-1")), healthy)
	w.editNode("control-1", func(n *corev1.Node) { n.Spec.Taints = nil })
	w.after(0, "plain", healthy)
}

func TestNodeGroupIsACloud(t *testing.T) {
	w := start(t, cluster.Options{Nodes: cluster.NoNodes, Controllers: "kubelet"})
	w.Apply(`{apiVersion: miniplane.dev/v1, kind: NodeGroup, metadata: {name: big}, spec: {replicas: 3, provisioningTime: 90s,
		template: {labels: {disk: ssd}, taints: [{key: big, effect: NoSchedule}], capacity: {cpu: "16"}}}}`)
	w.Skip(89 * s)
	equal(t, "before the provisioning time", w.group("big"), "")
	w.Skip(s)
	equal(t, "after it", w.group("big"), "big-1 big-2 big-3")
	node := w.node("big-2")
	equal(t, "template", node.Labels["disk"]+" "+amounts(node.Status.Allocatable), "ssd 16/32Gi")
	mentions(t, taints(node), "big:NoSchedule")

	remove(w, kube.Nodes, "", "big-3")
	group := testkit.Get(w, kube.NodeGroups, "", "big")
	equal(t, "a deleted node shrinks its group", fmt.Sprint(group.Spec.Replicas, group.Status.Replicas, group.Status.ReadyReplicas), "2 2 2")
	w.editGroup("big", func(g *miniplanev1.NodeGroupSpec) { g.Replicas, g.OutOfStock = 3, true })
	w.Skip(5 * time.Minute)
	equal(t, "out of stock", w.group("big"), "big-1 big-2")
	w.editGroup("big", func(g *miniplanev1.NodeGroupSpec) { g.OutOfStock = false })
	w.Skip(90 * s)
	equal(t, "a deleted node's name is not used again", w.group("big"), "big-1 big-2 big-4")
	w.editGroup("big", func(g *miniplanev1.NodeGroupSpec) { g.Replicas = 1 })
	equal(t, "scaled down", w.group("big"), "big-1")
	remove(w, kube.NodeGroups, "", "big")
	equal(t, "deleted", w.group("big"), "")
}

func TestSenselessLoadsAndGroupsAreRefusedByField(t *testing.T) {
	w := oneNode(t)
	const load, group = "kind: Load, spec: {selector: {}, points: ", "kind: NodeGroup, spec: {"
	for body, want := range map[string]string{
		load + "[{at: 1m, cpu: 1}, {at: 0s, cpu: 1}]}": "spec.points[1].at",
		load + "[{at: 0s, memory: -1Gi}]}":             "spec.points[0].memory",
		group + "autoscaling: {min: 3, max: 2}}":       "spec.autoscaling.m",
		group + "replicas: -1}":                        "spec.replicas",
		group + "replicas: 5001}":                      "5000",
		group + "replicas: 5000}":                      "5000", // with the one that there is
	} {
		mentions(t, w.Cluster.Cluster.ApplyYAML(t.Context(), "{apiVersion: miniplane.dev/v1, metadata: {name: x}, "+body+"}"), want)
	}
}

// addresses checks that no two nodes or pods share an address, and returns how many there are.
func addresses(on testkit.Target, t *testing.T) int {
	t.Helper()
	seen := map[string]string{}
	note := func(name, address string) {
		if other, taken := seen[address]; taken {
			t.Fatalf("%s and %s both have the address %q", other, name, address)
		}
		seen[address] = name
	}
	for _, node := range testkit.List(on, kube.Nodes, "", "") {
		note(node.Name, node.Status.Addresses[0].Address)
	}
	for _, pod := range testkit.List(on, kube.Pods, ns, "") {
		note(pod.Name, pod.Status.PodIP)
	}
	return len(seen)
}

func TestAddressesOutlastOneBlockAndOneRange(t *testing.T) {
	w := start(t, cluster.Options{Nodes: 130})
	w.Apply(`{apiVersion: v1, kind: Node, metadata: {name: huge}, status: {capacity: {pods: "300"}}}`)
	w.deploy("web", 260, "", "nodeName: huge")
	equal(t, "addresses", addresses(w, t), 132+260)
}

func TestRestartMakesNothingAnew(t *testing.T) {
	options := cluster.Options{DataDir: t.TempDir(), Nodes: 1}
	w := start(t, options)
	w.run("web", "log: hello", "containers: [{resources: {requests: {cpu: 7}}, volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v}]")
	w.run("crash", `run-for: 0s, exit-code: "1"`, "")
	w.run("job", "run-for: 1m", "restartPolicy: Never")
	w.run("done", "", "restartPolicy: Never, initContainers: [{name: init}]")
	w.sh("web", "echo kept > /v/f")
	w.Skip(15 * s)
	versions := func() (all string) {
		for _, pod := range testkit.List(w, kube.Pods, ns, "") {
			all += pod.Name + "@" + pod.ResourceVersion + " "
		}
		return all
	}
	before := versions()
	options.StartTime = w.Now()
	w.Cluster.Cluster.Stop()

	w = world{testkit.Start(t, options)}
	w.Settle()
	equal(t, "no pod is written", versions(), before)
	equal(t, "files", w.sh("web", "cat /v/f"), "kept")
	mentions(t, w.logs("web", ""), "hello")
	equal(t, "room is still taken", summary(w.run("big", "", "nodeName: node-1, "+wants("2"))), "Failed OutOfcpu")
	remove(w, kube.Pods, ns, "big")
	w.run("new", "", "")
	equal(t, "addresses", addresses(w, t), 2+5)
	w.after(14*s, "crash", "Running app=CrashLoopBackOff+2")
	w.after(s, "crash", "Running app=CrashLoopBackOff+3")
	w.after(30*s, "job", "Succeeded app=Completed(0)")
}

func TestRealManifestsRun(t *testing.T) {
	t.Run("flannel gets ready on every node", func(t *testing.T) {
		path := testkit.Manifest(t, "flannel.yaml")
		w := start(t, cluster.Options{})
		testkit.Check(t, w.Cluster.Cluster.Apply(t.Context(), path))
		w.Skip(5 * s)
		equal(t, "ready", testkit.List(w, kube.DaemonSets, "", "")[0].Status.NumberReady, 4)
	})
	t.Run("an indexed job completes", func(t *testing.T) {
		path := testkit.Manifest(t, "indexed-job.yaml")
		w := start(t, cluster.Options{})
		testkit.Check(t, w.Cluster.Cluster.Apply(t.Context(), path))
		w.Skip(10 * s)
		status := testkit.List(w, kube.Jobs, ns, "")[0].Status
		equal(t, "completed", fmt.Sprint(status.CompletedIndexes, status.CompletionTime != nil), "0-4true")
	})
	t.Run("ingress-nginx waits for its Secret", func(t *testing.T) {
		path := testkit.Manifest(t, "ingress-nginx.yaml")
		w := start(t, cluster.Options{})
		testkit.Check(t, w.Cluster.Cluster.Apply(t.Context(), path))
		w.Skip(time.Minute)
		controller := func() *corev1.Pod {
			return testkit.List(w, kube.Pods, "ingress-nginx", "app.kubernetes.io/component=controller")[0]
		}
		equal(t, "before", summary(controller()), "Pending controller=ContainerCreating")
		w.said(controller().Name, `Warning FailedMount: MountVolume.SetUp failed for volume "webhook-cert" : secret "ingress-nginx-admission" not found`)
		w.Apply("{apiVersion: v1, kind: Secret, metadata: {name: ingress-nginx-admission, namespace: ingress-nginx}}")
		w.Skip(10 * s)
		equal(t, "after", summary(controller()), "Running controller=running/ready")
	})
}
