package clusterautoscaler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// shrinkable has node a, which may go at once, and node b, which has room and stays.
func shrinkable(t *testing.T, flags, template string) *world {
	w := newWorld(t, "--scale-down-unneeded-time=0s "+flags)
	w.group("pool", "replicas: 1, template: {"+template+"}")
	w.group("fixed", "replicas: 1, autoscaling: {min: 1}, template: {capacity: {cpu: 64, nvidia.com/gpu: 64, amd.com/gpu: 64}}")
	return w
}

func TestWhichPodsKeepANode(t *testing.T) {
	const (
		operators = "--skip-nodes-with-custom-controller-pods=false"
		system    = "metadata: {namespace: kube-system}"
		scratch   = "spec: {volumes: [{name: v, emptyDir: {}}]}"
	)
	database, safe := ownedBy("db.example/v1", "Database", "db"), annotated("~safe-to-evict: 'true'")
	type pod = []string
	for name, tc := range map[string]struct {
		flags string
		pod   pod
		want  string
	}{
		"a ReplicaSet's":                   {"", nil, "drained"},
		"a Job's":                          {"", pod{ownedBy("batch/v1", "Job", "j")}, "drained"},
		"an operator's":                    {"", pod{database}, "is controlled by a Database, which may not replace it"},
		"an operator's, without the flag":  {operators, pod{database}, "drained"},
		"an operator's that is safe":       {"", pod{database, safe}, "drained"},
		"an operator's daemon":             {"", pod{database, annotated("~daemonset-pod: 'true'")}, "removed"},
		"an operator's own DaemonSet's":    {"", pod{ownedBy("apps.kruise.io/v1", "DaemonSet", "lost")}, "removed"},
		"an operator's own StatefulSet's":  {"", pod{ownedBy("apps.kruise.io/v1", "StatefulSet", "lost")}, "drained"},
		"nobody's, without the flag":       {operators, pod{"metadata: {ownerReferences: []}"}, "has no controller"},
		"a lost workload's, though safe":   {"", pod{ownedBy("apps/v1", "StatefulSet", "lost"), safe}, "is controlled by StatefulSet lost, which does not exist"},
		"too few replicas":                 {"--min-replica-count=3", nil, "is of ReplicaSet web, which has fewer than 3 replicas"},
		"enough replicas":                  {"--min-replica-count=2", nil, "drained"},
		"a mirror pod":                     {"", pod{ownedBy("v1", "Node", "a"), mirrorPod, system, scratch}, "removed"},
		"a young system pod":               {"", pod{system}, "is in kube-system and has no disruption budget"},
		"a system pod, without the flag":   {"--skip-nodes-with-system-pods=false", pod{system}, "drained"},
		"an old system pod, whatever else": {"--blocking-system-pod-distruption-timeout=59s", pod{system, scratch}, "drained"},
		"local storage":                    {"", pod{scratch}, "has local storage in volume v"},
		"local storage, without the flag":  {"--skip-nodes-with-local-storage=false", pod{scratch}, "drained"},
		"a volume listed after a space":    {"", pod{scratch, annotated("~safe-to-evict-local-volumes: 'x, v'")}, "has local storage in volume v"},
		"one that is stopping":             {"", pod{scratch, "metadata: {deletionTimestamp: '2025-01-01T11:59:00Z'}"}, "has local storage in volume v"},
		"one that should have stopped":     {"", pod{scratch, "metadata: {deletionTimestamp: '2025-01-01T11:58:59Z'}"}, "removed"},
		"an expendable one":                {"", pod{database, "spec: {priority: -11}"}, "removed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := shrinkable(t, tc.flags, "")
			p := w.pod("a", "cpu: 1", "")
			for _, members := range tc.pod {
				w.decode(members, p)
			}
			w.want(strings.TrimPrefix(w.fate(), "pod "+p.Namespace+"/p0 "), tc.want)
		})
	}
}

func TestHowUsedANodeIs(t *testing.T) {
	const (
		gpus = "capacity: {nvidia.com/gpu: 4}"
		l4   = "labels: {cloud.google.com/gke-accelerator: l4}"
	)
	for name, tc := range map[string]struct{ flags, template, requests, pod, want string }{
		"half":                     {"", "", "cpu: 4", "", "drained"},
		"over half":                {"", "", "cpu: 5", "", "needed"},
		"by a lingering pod":       {"", "", "cpu: 5", "metadata: {deletionTimestamp: '2025-01-01T11:00:00Z'}", "removed"},
		"by a daemon":              {"--ignore-mirror-pods-utilization", "", "cpu: 5", daemonPod, "needed"},
		"by an ignored daemon":     {"--ignore-daemonsets-utilization", "", "cpu: 5", daemonPod, "removed"},
		"by a mirror pod":          {"--ignore-daemonsets-utilization", "", "cpu: 5", mirrorPod, "needed"},
		"by an ignored mirror pod": {"--ignore-mirror-pods-utilization", "", "cpu: 5", mirrorPod, "removed"},
		"idle GPUs":                {"", gpus, "cpu: 8", "", "drained"},
		"busy GPUs":                {"--scale-down-utilization-threshold=1", gpus, "nvidia.com/gpu: 3", "", "needed"},
		"the GPUs' own threshold":  {"--scale-down-gpu-utilization-threshold=0.75", gpus, "nvidia.com/gpu: 3", "", "drained"},
		"AMD's":                    {"", "capacity: {amd.com/gpu: 4}", "amd.com/gpu: 3", "", "needed"},
		"GPUs that never came":     {"", l4, "cpu: 8", "", "unneeded"},
		"GPUs through DRA":         {"", "labels: {cloud.google.com/gke-accelerator: l4, " + gkeDRALabel + ": 'true'}", "cpu: 8", "", "needed"},
		"the last GPUs":            {"--gpu-total=l4:1:8", l4 + ", " + gpus, "", "", "the cluster would be below its minimum of l4"},
		"other GPUs are short":     {"--gpu-total=t4:1:8", l4 + ", " + gpus, "", "", "drained"},
	} {
		t.Run(name, func(t *testing.T) {
			w := shrinkable(t, tc.flags, tc.template)
			w.pod("a", tc.requests, tc.pod)
			w.want(w.fate(), tc.want)
		})
	}
}

func TestWhenANodeThatIsNotReadyGoes(t *testing.T) {
	w := shrinkable(t, "", "")
	w.nodes[0].CreationTimestamp = metav1.NewTime(noon)
	fail(w.nodes[0])
	for _, step := range []struct {
		at   time.Duration
		want string
	}{{15, "needed"}, {16, "unneeded"}, {35, "unneeded"}, {36, "removed"}} {
		w.now = noon.Add(step.at * time.Minute)
		w.want(w.fate(), step.want)
	}
	w = shrinkable(t, "--scale-down-unready-enabled=false", "")
	fail(w.nodes[0])
	w.want(w.fate(), "it is not ready, and --scale-down-unready-enabled is off")
}

func TestAKeptNodeIsJudgedAgainAfterItsTimeout(t *testing.T) {
	w := shrinkable(t, "--unremovable-node-recheck-timeout=3m", "")
	w.pod("a", "", "metadata: {ownerReferences: []}")
	w.want(w.fate(), "pod default/p0 has no controller")
	w.pods, w.now = nil, noon.Add(2*time.Minute)
	w.want(w.fate(), "pod default/p0 has no controller")
	w.now = noon.Add(3 * time.Minute)
	w.want(w.fate(), "removed")
}

func TestADrainedNodeIsStillADomainToSpreadOver(t *testing.T) {
	for policy, want := range map[string]string{"Ignore": "pod default/p0 fits on no other node", "Honor": "drained"} {
		w := shrinkable(t, "", "")
		for _, node := range []string{"a", "b"} {
			w.pod(node, "", "metadata: {labels: {app: web}}, spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, "+
				"whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}, nodeTaintsPolicy: "+policy+"}]}")
		}
		w.want(w.fate(), want)
	}
}

func TestADelayHoldsOneGroupOrAll(t *testing.T) {
	for flags, want := range map[string][2]string{"": {"unneeded", "unneeded"}, "--scale-down-delay-type-local": {"needed", "removed"}} {
		for grown := range want {
			w := shrinkable(t, flags, "")
			a := &autoscaler{settings: w.settings}
			a.pause(w.snapshot().groups[grown], noon.Add(time.Minute))
			w.shrinking = a.shrinking
			w.want(w.fate(), want[grown])
		}
	}
}

func TestHowManyNodesGoAtOnce(t *testing.T) {
	for flags, want := range map[string]string{
		"": "2 empty, 1 drained", "--max-drain-parallelism=5": "2 empty, 2 drained", "--max-drain-parallelism=0": "2 empty, 0 drained",
		"--max-scale-down-parallelism=2": "2 empty, 0 drained", "--max-empty-bulk-delete=1": "1 empty, 0 drained",
	} {
		w := shrinkable(t, flags, "")
		w.group("more", "replicas: 4")
		for _, node := range []string{"c", "d", "e"} {
			w.pod(node, "cpu: 1", "")
		}
		w.pod("b", "nvidia.com/gpu: 60", "metadata: {namespace: other}")
		// The budget lets two of the three go.
		w.budgets = []*policyv1.PodDisruptionBudget{{}}
		w.decode("spec: {selector: {}}, status: {disruptionsAllowed: 2}", w.budgets[0])
		_, going := w.snapshot().planScaleDown(&w.shrinking)
		count := map[bool]int{}
		for _, c := range going {
			count[c.empty]++
		}
		w.want(fmt.Sprintf("%d empty, %d drained", count[true], count[false]), want)
	}
}

func TestWhatADrainEvicts(t *testing.T) {
	for name, tc := range map[string]struct {
		flags string
		empty bool
		want  string // each wave's grace, the pods that it awaits, and the others
	}{
		"drained":                 {"", false, "600[p4 p5][p1 p2]"},
		"drained without daemons": {"--daemonset-eviction-for-occupied-nodes=false --max-graceful-termination-sec=5", false, "5[p4 p5][p2]"},
		"empty":                   {"", true, "600[][p2]"},
		"empty with daemons":      {"--daemonset-eviction-for-empty-nodes", true, "600[][p1 p2]"},
		"by priority":             {"--drain-priority-config=1000:90,10:20", false, "20[p1 p2 p4][] 90[p5][]"},
	} {
		t.Run(name, func(t *testing.T) {
			w := shrinkable(t, tc.flags, "")
			w.pod("a", "", mirrorPod)
			w.pod("a", "", daemonPod)
			w.decode(annotated("~enable-ds-eviction: 'true'"), w.pod("a", "", daemonPod))
			w.decode(annotated("~enable-ds-eviction: 'false'"), w.pod("a", "", daemonPod))
			if !tc.empty {
				w.pod("a", "", "")
				w.pod("a", "", "spec: {priority: 2000}")
			}
			names := func(pods []*corev1.Pod) (all []string) {
				for _, p := range pods {
					all = append(all, p.Name)
				}
				slices.Sort(all)
				return all
			}
			var got []string
			s := w.snapshot()
			for _, wave := range s.waves(s.cluster.Node("a"), !tc.empty) {
				got = append(got, fmt.Sprintf("%d%v%v", wave.grace, names(wave.awaited), names(wave.others)))
			}
			w.want(strings.Join(got, " "), tc.want)
		})
	}
}

func TestWhichTaintsAScanWrites(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                       "a:T,cordon b:none c:D d:D",
		"--cordon-node-before-terminating=false": "a:T b:none c:D d:D",
		"--max-bulk-soft-taint-count=2":          "a:T,cordon b:none c:D and more",
		"--max-bulk-soft-taint-count=0":          "a:T,cordon b:none",
	} {
		w := newWorld(t, flags)
		w.group("pool", "replicas: 4")
		w.nodes[1].Spec.Taints = []corev1.Taint{{Key: taintCandidate}}
		w.removals, w.unneeded = map[string]*removal{"a": {}}, map[string]time.Time{"c": noon, "d": noon}
		changed, more := w.settings.retaint(w.nodes, &w.shrinking, 0)
		var got []string
		for _, node := range changed {
			var marks []string
			for _, taint := range node.Spec.Taints {
				marks = append(marks, taint.Key[:1])
			}
			if node.Spec.Unschedulable {
				marks = append(marks, "cordon")
			}
			got = append(got, node.Name+":"+cmp.Or(strings.Join(marks, ","), "none"))
		}
		if more {
			got = append(got, "and more")
		}
		w.want(strings.Join(got, " "), want)
	}
}
