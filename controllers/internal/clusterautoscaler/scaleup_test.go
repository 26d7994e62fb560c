package clusterautoscaler

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatANewNodeIsWaitedFor(t *testing.T) {
	const (
		waits, grows = "", "pool+1"
		refused      = "1 node(s) had untolerated taint(s)"
	)
	taint := func(key string) string { return "taints: [{key: '" + key + "', effect: NoSchedule}]" }
	for name, tc := range map[string]struct {
		flags, template string
		age             time.Duration
		want            string
	}{
		"a startup taint":            {"", taint("startup-taint.~x"), 15 * time.Minute, waits},
		"for too long":               {"", taint("startup-taint.~x"), 16 * time.Minute, grows},
		"for longer than is allowed": {"--max-node-startup-time=1m", taint("startup-taint.~x"), 2 * time.Minute, grows},
		"its older prefix":           {"", taint("ignore-taint.~x"), 0, waits},
		"its flag":                   {"--startup-taint=w,x", taint("x"), 0, waits},
		"its older flag":             {"--startup-taint=w --ignore-taint=x", taint("x"), 0, waits},
		"a status taint":             {"", taint("status-taint.~x"), 0, grows},
		"a status taint's flag":      {"--status-taint=x", taint("x"), 0, grows},
		"the network":                {"", taint(corev1.TaintNodeNetworkUnavailable), 0, waits},
		"the cloud's own taint":      {"", taint("node.cloudprovider.kubernetes.io/uninitialized"), 0, grows},
		"a taint that stays":         {"", taint("node.kubernetes.io/spot"), 0, refused},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.flags)
			p := w.group("pool", "template: {"+tc.template+"}")
			p.object.Spec.Replicas++
			w.arrive(p, tc.age)
			w.pod("", "", "")
			w.want(w.growth(), tc.want)
		})
	}
	for _, label := range gpuLabels {
		w := newWorld(t, "")
		p := w.group("pool", "template: {labels: {"+label+": l4}, capacity: {nvidia.com/gpu: 1}}")
		p.object.Spec.Replicas++
		delete(w.arrive(p, time.Minute).Status.Allocatable, "nvidia.com/gpu")
		w.pod("", "nvidia.com/gpu: 1", "")
		w.want(label+w.growth(), label+waits)
	}
}

func TestWhichPodsAddNodes(t *testing.T) {
	const young = "metadata: {creationTimestamp: '2025-01-01T11:59:40Z'}"
	for name, tc := range map[string]struct{ flags, requests, pod, want string }{
		"one with a delay":              {"", "", annotated("~pod-scale-up-delay: 2m"), ""},
		"one past its delay":            {"", "", annotated("~pod-scale-up-delay: 50s"), "pool+1"},
		"a delay below the flag's":      {"--new-pod-scale-up-delay=2m", "", annotated("~pod-scale-up-delay: 1s"), ""},
		"a delay that is none":          {"", "", annotated("~pod-scale-up-delay: soon"), "pool+1"},
		"an operator's daemon":          {"", "", annotated("~daemonset-pod: 'true'"), ""},
		"one nominated to a lost node":  {"", "", "status: {nominatedNodeName: lost}", "pool+1"},
		"a young one":                   {"", "", young, "pool+1"},
		"a young one that wants a GPU":  {"", "nvidia.com/gpu: 1", young, ""},
		"an older one that wants a GPU": {"--gpu-total=l4:0:2 --gpu-total=t4:0:0", "nvidia.com/gpu: 1", "", "pool+1"},
		"beyond the limit of GPUs":      {"--gpu-total=l4:0:1", "nvidia.com/gpu: 1", "", "1 max cluster l4 limit reached"},
		"in a cluster without nodes":    {"--scale-up-from-zero=false", "", "", "Cluster has no ready nodes."},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.flags)
			w.group("pool", "template: {labels: {k8s.amazonaws.com/accelerator: l4}, capacity: {nvidia.com/gpu: 2}}")
			w.pod("", tc.requests, tc.pod)
			w.want(w.growth(), tc.want)
		})
	}
}

func TestAPodThatFitsNowhereSpeaksOnlyForItsLike(t *testing.T) {
	for _, misfit := range [][2]string{
		{"cpu: 9", ""},
		{"cpu: 1", "spec: {nodeSelector: {disk: ssd}}"},
		{"cpu: 1", "spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]}}}}"},
	} {
		w := newWorld(t, "")
		w.group("pool", "")
		w.pod("", misfit[0], misfit[1])
		w.pod("", "cpu: 1", "")
		w.want(w.growth(), "pool+1")
	}
}

func TestWhatComesWithANewNode(t *testing.T) {
	const one, two = "pool+1", "pool+2"
	for name, tc := range map[string]struct{ flags, resident, set, want string }{
		"nothing":                          {"", "", "", one},
		"a mirror pod":                     {"", mirrorPod, "", two},
		"an operator's daemon":             {"", annotated("~daemonset-pod: 'true'"), "", two},
		"a daemon, as admission made it":   {"", daemonPod, "containers: [{}]", two},
		"not a daemon that found no room":  {"", "", "containers: [{resources: {limits: {cpu: 1}}}]", one},
		"unless it is forced":              {"--force-ds", "", "containers: [{resources: {limits: {cpu: 1}}}]", two},
		"or is critical, and so will push": {"", "", "priorityClassName: system-node-critical, containers: [{resources: {requests: {cpu: 1}}}]", two},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.flags)
			w.group("pool", "replicas: 1")
			w.pod("a", "cpu: 7", "")
			w.pod("a", "cpu: 1", tc.resident)
			if tc.set != "" {
				w.daemonSets = []*appsv1.DaemonSet{{ObjectMeta: metav1.ObjectMeta{UID: "agent"}}}
				w.decode(tc.set, &w.daemonSets[0].Spec.Template.Spec)
			}
			w.pod("", "cpu: 4", "")
			w.pod("", "cpu: 4", "")
			w.want(w.growth(), tc.want)
		})
	}
}

func TestBalancing(t *testing.T) {
	const (
		on            = "--balance-similar-node-groups "
		shared, alone = "east+1 west+3", "east+2"
	)
	for name, tc := range map[string]struct{ flags, west, want string }{
		"off":                       {"", "", alone},
		"the smallest first":        {on, "", shared},
		"up to a maximum":           {on, "autoscaling: {max: 1}", "east+2 west+1"},
		"within the cluster's size": {on + "--max-nodes-total=4", "", "west+2"},
		"labels of a place":         {on, "template: {labels: {topology.kubernetes.io/zone: w, topology.gke.io/zone: w, eks.amazonaws.com/nodegroup: w}}", shared},
		"another label":             {on, "template: {labels: {team: w}}", alone},
		"an ignored label":          {on + "--balancing-ignore-label=team", "template: {labels: {team: w}}", shared},
		"another instance type":     {on, "template: {labels: {node.kubernetes.io/instance-type: m5}}", alone},
		"more cores":                {on, "template: {capacity: {cpu: 8100m}}", alone},
		"the labels alone":          {on + "--balancing-label=kubernetes.io/os", "template: {labels: {team: w}, capacity: {cpu: 9}}", shared},
		"a little more memory":      {on, "template: {capacity: {memory: 33000Mi}}", shared},
		"more memory":               {on, "template: {capacity: {memory: 33Gi}}", alone},
		"more memory, allowed":      {on + "--memory-difference-ratio=0.05", "template: {capacity: {memory: 33Gi}}", shared},
		"more allocatable":          {on + "--max-allocatable-difference-ratio=0", "template: {capacity: {memory: 33000Mi}}", alone},
		"more free":                 {on + "--max-free-difference-ratio=0", "template: {capacity: {memory: 33000Mi}}", alone},
		"pods that don't fit there": {on, "template: {taints: [{key: x, effect: NoSchedule}]}", alone},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.flags)
			w.group("east", "replicas: 2, autoscaling: {max: 4}")
			w.group("west", tc.west)
			for _, node := range []string{"a", "b", "", "", "", ""} {
				w.pod(node, "cpu: 5", "")
			}
			w.want(w.growth(), tc.want)
		})
	}
}

func TestUnreadyNodesHaltAGroupOrTheCluster(t *testing.T) {
	const group, cluster = "1 not ready for scale-up", "Cluster is unhealthy"
	for name, tc := range map[string]struct {
		flags      string
		sick, well int
		age        time.Duration
		want       string
	}{
		"three":                   {"", 3, 0, time.Hour, "sick+1"},
		"four of eight":           {"", 4, 4, time.Hour, cluster},
		"four of nine":            {"", 4, 5, time.Hour, group},
		"four that are young":     {"", 4, 0, time.Minute, group},
		"a higher count":          {"--ok-total-unready-count=4", 4, 0, time.Hour, "sick+1"},
		"a count of none":         {"--ok-total-unready-count=0", 1, 0, time.Hour, cluster},
		"a percentage that is up": {"--max-total-unready-percentage=50", 4, 4, time.Hour, group},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.flags)
			sick := w.group("sick", "")
			for range tc.sick {
				sick.object.Spec.Replicas++
				fail(w.arrive(sick, tc.age))
			}
			for range tc.well {
				w.arrive(&pool{}, time.Hour).Spec.Unschedulable = true
			}
			for range 5 {
				w.pod("", "cpu: 5", "")
			}
			if tc.want == "sick+1" {
				w.pods = w.pods[:1]
			}
			w.want(w.growth(), tc.want)
		})
	}
}

func TestANodeThatNeverBecomesReadyBacksItsGroupOff(t *testing.T) {
	for _, takes := range []time.Duration{0, 2 * time.Minute} {
		w := newWorld(t, "--initial-node-group-backoff-duration=7m")
		p := w.group("pool", "")
		w.pod("", "", "")
		p.object.Spec.Replicas++
		w.histories["pool"] = &history{orders: orders{orderedAt: noon, ordered: 1}}
		w.now = noon.Add(takes)
		fail(w.arrive(p, 0))
		for _, step := range []struct {
			at   time.Duration
			want string
		}{{3, ""}, {15, ""}, {16, ""}, {18, "1 in backoff after failed scale-up"}, {22, "1 in backoff after failed scale-up"}, {23, "pool+1"}} {
			w.now = noon.Add(step.at * time.Minute)
			if got := w.growth(); step.at != 16 { // whether it is still starting then depends on when it came
				w.want(got, step.want)
			}
		}
	}
}

func TestBackOffFollowsItsFlags(t *testing.T) {
	w := newWorld(t, "--initial-node-group-backoff-duration=1m --max-node-group-backoff-duration=3m --node-group-backoff-reset-timeout=10m")
	w.group("pool", "")
	var got []time.Duration
	for _, at := range []time.Duration{0, 1, 3, 4, 15} {
		w.now = noon.Add(at * time.Minute)
		s := w.snapshot()
		s.backOff(s.groups[0], s.groups[0].failure)
		got = append(got, s.groups[0].backoffUntil.Sub(w.now))
	}
	w.want(fmt.Sprint(got), "[1m0s 2m0s 3m0s 3m0s 1m0s]")
}

func TestMachinesAreGivenUpOnlyDownToTheMinimum(t *testing.T) {
	for name, tc := range map[string]struct{ flags, spec, want string }{
		"overdue":         {"--force-delete-failed-nodes", "", "1, and 0 on their way"},
		"overdue, forced": {"--force-delete-unregistered-nodes", "", "3, and 0 on their way"},
		"failed":          {"--force-delete-unregistered-nodes", "outOfStock: true", "1, and 0 on their way"},
		"failed, forced":  {"--force-delete-failed-nodes", "outOfStock: true", "3, and 0 on their way"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.flags)
			w.group("pool", "autoscaling: {min: 2, max: 5}, "+tc.spec).object.Spec.Replicas = 3
			w.growth()
			w.now = noon.Add(16 * time.Minute)
			s := w.snapshot()
			giveUp, _ := s.reviewOrders(s.groups[0])
			w.want(fmt.Sprintf("%d, and %d on their way", giveUp, s.groups[0].missing()), tc.want)
		})
	}
}
