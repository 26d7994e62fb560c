package placement

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// scene has budgets and nothing else. Each app's pods are siblings.
type scene struct {
	Objects
	budgets []*policyv1.PodDisruptionBudget
}

func (s scene) Budgets(string) []*policyv1.PodDisruptionBudget { return s.budgets }
func (scene) Siblings(pod *corev1.Pod) labels.Selector         { return labels.SelectorFromSet(pod.Labels) }

func parse[T any](t testing.TB, format string, args ...any) *T {
	t.Helper()
	var o T
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), &o); err != nil {
		t.Fatal(err)
	}
	return &o
}

// node makes n0, n1 and on, of 4 cores, in zones z0, z1 and z2 in turn.
func node(t testing.TB, number int, spec string) *corev1.Node {
	return parse[corev1.Node](t, `{metadata: {name: n%d, labels: {kubernetes.io/hostname: n%[1]d, topology.kubernetes.io/zone: z%d}},
		spec: {%s}, status: {allocatable: {cpu: 4, memory: 4Gi, pods: 110}}}`, number, number%3, spec)
}

// pod makes a pod of the app that its name starts with.
func pod(t testing.TB, name, cpu, spec string) *Pod {
	p := parse[corev1.Pod](t, `{spec: {containers: [{name: c, resources: {requests: {cpu: %q}}}], %s}}`, cpu, spec)
	p.Name, p.UID, p.Labels = name, types.UID(name), map[string]string{"app": name[:1]}
	return NewPod(p)
}

func clusterOf(t testing.TB, objects Objects, options Options, nodes int) *Cluster {
	c := NewCluster(objects, options)
	for i := range nodes {
		c.SetNode(node(t, i, ""))
	}
	return c
}

func required(kind, key, app string) string {
	return fmt.Sprintf("affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: %s, labelSelector: {matchLabels: {app: %s}}}]}}", kind, key, app)
}

const (
	byHost     = corev1.LabelHostname
	byZone     = corev1.LabelTopologyZone
	evenByZone = "topologySpreadConstraints: [{topologyKey: " + byZone + ", maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: a}}}]"
)

func TestEachFilterGivesItsReason(t *testing.T) { // P4
	const port = "initContainers: [{name: s, restartPolicy: Always, ports: [{hostPort: 80}]}]"
	for want, tc := range map[string]struct{ node, resident, cpu, spec string }{
		"node(s) were unschedulable":                                 {"unschedulable: true", "", "1", ""},
		"node(s) had untolerated taint(s)":                           {"taints: [{key: k, effect: NoExecute}]", "", "1", ""},
		"node(s) didn't match Pod's node affinity/selector":          {"", "", "1", "nodeSelector: {a: b}"},
		"node(s) didn't have free ports for the requested pod ports": {"", port, "1", port},
		"Insufficient cpu":                                           {"", "", "2", "overhead: {cpu: 1001m}"},
		"node(s) didn't match pod topology spread constraints":       {"", "", "1", evenByZone},
		"node(s) didn't match pod affinity rules":                    {"", "", "1", required("podAffinity", byHost, "b")},
		"node(s) didn't match pod anti-affinity rules":               {"", "", "1", required("podAntiAffinity", byZone, "a")},
		"node(s) didn't satisfy existing pods anti-affinity rules":   {"", required("podAntiAffinity", byHost, "a"), "1", ""},
	} {
		c := clusterOf(t, scene{}, Options{}, 2)
		c.SetNode(node(t, 0, tc.node))
		c.Add(pod(t, "a0", "1", tc.resident), "n0")
		if got := c.Try(pod(t, "a1", tc.cpu, tc.spec)).Why(c.Node("n0")); strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestScoresFollowUpstreamsFormulas(t *testing.T) { // P6
	c := clusterOf(t, scene{}, Options{}, 3)
	c.SetNode(node(t, 2, "taints: [{key: k, effect: PreferNoSchedule}]"))
	c.Add(pod(t, "a0", "2", ""), "n0")
	var got []string
	for _, report := range c.Explain(pod(t, "a1", "1", "")).Nodes {
		got = append(got, fmt.Sprint(report.Node, report.Scores))
	}
	// Crowding is 6 without a sibling, and 6 + 2 ln 5, or 9, beside one.
	if want := []string{
		"n1[{TaintToleration 100 3} {PodTopologySpread 100 2} {NodeResourcesFit 85 1} {NodeResourcesBalancedAllocation 87 1}]",
		"n0[{TaintToleration 100 3} {PodTopologySpread 66 2} {NodeResourcesFit 57 1} {NodeResourcesBalancedAllocation 62 1}]",
		"n2[{TaintToleration 0 3} {PodTopologySpread 100 2} {NodeResourcesFit 85 1} {NodeResourcesBalancedAllocation 87 1}]",
	}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSearchOfALargeClusterStopsEarlyAndGoesOnFromThere(t *testing.T) { // P5
	c := clusterOf(t, scene{}, Options{}, 1000)
	seen, zones := map[*Node]bool{}, map[string]int{}
	for range 2 {
		for _, n := range c.newQuery(pod(t, "a", "1", "")).search() {
			seen[n] = true
			zones[n.Object.Labels[byZone]]++
		}
	}
	if got := fmt.Sprint(len(seen), zones); got != "840 map[z0:280 z1:280 z2:280]" {
		t.Errorf("two searches saw %s, want 420 nodes each, evenly by zone", got)
	}
}

func TestPreemptionDoesTheLeastHarm(t *testing.T) { // P7
	protectB := scene{budgets: []*policyv1.PodDisruptionBudget{{Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "b"}}}}}}
	for name, tc := range map[string]struct {
		// Each resident is NAME:NODE:CPU:PRIORITY.
		residents, want string
	}{
		"the lowest top priority":           {"a0:n0:4:5 a1:n1:2:1 a2:n1:2:2", "n1 a2 a1"},
		"then the fewest":                   {"a0:n0:4:1 a1:n1:2:1 a2:n1:2:1", "n0 a0"},
		"no budget is broken if it can":     {"b0:n0:4:1 a1:n1:4:5", "n1 a1"},
		"a budget is broken if it must":     {"b0:n0:4:1 a1:n1:4:10", "n0 b0"},
		"protected pods are put back first": {"b0:n0:1:1 a1:n0:1:5 a2:n1:4:10", "n0 a1"},
		"equals are never victims":          {"a0:n0:4:10 a1:n1:4:10", ""},
	} {
		c := clusterOf(t, protectB, Options{}, 2)
		for resident := range strings.FieldsSeq(tc.residents) {
			parts := strings.Split(resident, ":")
			c.Add(pod(t, parts[0], parts[2], "priority: "+parts[3]), parts[1])
		}
		vip, got := pod(t, "vip", "3", "priority: 10"), ""
		before := c.Explain(vip)
		if p := c.Schedule(vip).Preemption; p != nil {
			got = p.Node
			for _, victim := range p.Victims {
				got += " " + victim.Name
			}
		}
		if got != tc.want || !reflect.DeepEqual(c.Explain(vip), before) {
			t.Errorf("%s: got %q, want %q and an unchanged cluster", name, got, tc.want)
		}
	}
}

func TestCountsKeptAsPodsComeAndGoEqualFreshOnes(t *testing.T) {
	specs := []string{"", evenByZone, required("podAffinity", byZone, "b"), required("podAntiAffinity", byHost, "a"), "nodeSelector: {" + byZone + ": z0}, " + evenByZone}
	for seed := range uint64(20) {
		random, c := rand.New(rand.NewPCG(seed, 0)), clusterOf(t, scene{}, Options{}, 5)
		for range 60 {
			p := pod(t, fmt.Sprint("ab"[random.IntN(2):][:1], random.IntN(6)), "100m", specs[random.IntN(len(specs))])
			switch number := random.IntN(6); random.IntN(10) {
			case 0:
				c.RemoveNode(fmt.Sprint("n", number))
			case 1:
				c.SetNode(node(t, number, ""))
			case 2, 3, 4:
				c.Remove(p.UID)
			default:
				c.Add(p, fmt.Sprint("n", number))
			}
			fresh := NewCluster(scene{}, Options{})
			for _, at := range c.placed {
				fresh.Add(at.pod, at.node.name)
			}
			for _, n := range c.ensureLayout().nodes {
				fresh.SetNode(n.Object)
			}
			if got, want := c.Explain(p), fresh.Explain(p); !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d: got %+v, want %+v", seed, got, want)
			}
		}
	}
}

func TestAResetClusterEqualsANewOne(t *testing.T) {
	specs := []string{"", evenByZone, required("podAffinity", byZone, "b"), required("podAntiAffinity", byHost, "a"), "priority: 5"}
	for seed := range uint64(20) {
		random, c := rand.New(rand.NewPCG(seed, 0)), NewCluster(scene{}, Options{})
		somePod := func(number int) *Pod {
			return pod(t, fmt.Sprint("ab"[number%2:][:1], number), "900m", specs[random.IntN(len(specs))])
		}
		someNode := func(number int) *corev1.Node {
			return node(t, number, []string{"", "unschedulable: true"}[random.IntN(2)])
		}
		var nodes [5]*corev1.Node
		var pods [12]*Pod
		var homes [len(pods)]string
		for range 40 {
			// The world changes a little, and a simulation leaves its marks.
			number, other := random.IntN(len(nodes)), random.IntN(len(pods))
			nodes[number] = []*corev1.Node{nil, someNode(number), nodes[number]}[random.IntN(3)]
			pods[other], homes[other] = []*Pod{nil, somePod(other), pods[other]}[random.IntN(3)], fmt.Sprint("n", random.IntN(len(nodes)))
			c.SetNode(someNode(random.IntN(7)))
			c.Add(somePod(random.IntN(14)), fmt.Sprint("n", random.IntN(7)))
			c.Nominate(somePod(random.IntN(14)), fmt.Sprint("n", random.IntN(7)))
			c.RemoveNode(fmt.Sprint("n", random.IntN(7)))

			fresh, byNode := NewCluster(scene{}, Options{}), map[string][]*Pod{}
			existing := slices.DeleteFunc(slices.Clone(nodes[:]), func(n *corev1.Node) bool { return n == nil })
			fresh.Fill(existing, nil)
			for i, p := range pods {
				if p != nil {
					byNode[homes[i]] = append(byNode[homes[i]], p)
					fresh.Add(p, homes[i])
				}
			}
			c.Reset(existing, byNode)
			p := somePod(20 + random.IntN(2))
			if got, want := c.Explain(p), fresh.Explain(p); !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d: got %+v, want %+v", seed, got, want)
			}
			same := func(a, b *Node) bool { return a.Object == b.Object && slices.Equal(a.Pods, b.Pods) }
			if !maps.EqualFunc(c.nodes, fresh.nodes, same) || len(c.nominated) > 0 {
				t.Fatalf("seed %d: the nodes are %v, not %v, and the nominees %v", seed, c.nodes, fresh.nodes, c.nominated)
			}
		}
	}
}

func BenchmarkSchedule(b *testing.B) {
	for name, spec := range map[string]string{"plain": "", "apart and even": evenByZone + ", " + required("podAntiAffinity", byHost, "a")} {
		for _, nodes := range []int{1000, 5000} {
			b.Run(fmt.Sprint(name, "/", nodes), func(b *testing.B) {
				c, template := clusterOf(b, scene{}, Options{}, nodes), pod(b, "a", "100m", spec).Pod
				for i := 0; b.Loop(); i++ {
					next := *template
					next.Name, next.UID = fmt.Sprint("a", i), types.UID(fmt.Sprint(i%(nodes/2)))
					c.Remove(next.UID)
					p := NewPod(&next)
					node := c.Schedule(p).Node
					if node == "" {
						b.Fatal("no node fits")
					}
					c.Add(p, node)
				}
			})
		}
	}
}
