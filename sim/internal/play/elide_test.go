package play

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/scenario"
	"github.com/miniplane/miniplane/sim/internal/view"
)

var (
	seeds     = flag.Int("seeds", 6, "how many random scenarios to run both ways")
	firstSeed = flag.Int("first-seed", 1, "the seed of the first")
)

func TestLongSkipsGiveWhatShortStepsThatLeaveNothingOutGive(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			text, reads := randomScenario(seed)
			want, literalWrites := record(t, text, reads, true)
			got, writes := record(t, text, reads, false)
			for i := range max(len(want), len(got)) {
				if i >= min(len(want), len(got)) || want[i] != got[i] {
					around := func(lines []string) string { return strings.Join(lines[max(i-2, 0):min(i+3, len(lines))], "") }
					t.Fatalf("short steps give\n%sand long skips\n%sin\n%s", around(want), around(got), text)
				}
			}
			if writes > literalWrites*3/4 {
				t.Errorf("the long skips made %d of the %d writes, so little was left out", writes, literalWrites)
			}
		})
	}
}

// record returns a run's result, what a client reads at some times, and the number of writes.
func record(t *testing.T, text string, reads []time.Duration, literal bool) (lines []string, writes int) {
	read, err := scenario.Parse("random.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	s := read[0]
	s.Literal = literal
	var w *watcher
	failures, err := Follow(t.Context(), s, slog.New(slog.DiscardHandler), func(c *view.Cluster) Look {
		w = newWatcher(s, c)
		for _, at := range reads {
			c.StopAt(at)
		}
		return func(ctx context.Context, m Moment) (bool, error) {
			w.look(m)
			if slices.Contains(reads, m.At) {
				lines = append(lines, everything(ctx, t, c, m.At)...)
				list, err := kube.JSON[corev1.NamespaceList](ctx, c.Client, kube.Request{Path: kube.Namespaces.Path(kube.Key{})})
				_, _ = fmt.Sscan(list.ResourceVersion, &writes)
				return false, err
			}
			return false, nil
		}
	})
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	result := w.finish()
	result.Verdicts = append(result.Verdicts, failures...)
	return append(lines, linesOf(t, "result", result)...), writes
}

func everything(ctx context.Context, t *testing.T, c *view.Cluster, at time.Duration) []string {
	leases := slices.DeleteFunc(all(ctx, t, c, kube.Leases), func(o kube.Object) bool { return o.GetNamespace() != corev1.NamespaceNodeLease })
	var lines, events []string
	for _, o := range slices.Concat(leases, all(ctx, t, c, kube.Nodes), all(ctx, t, c, kube.Pods), all(ctx, t, c, kube.Deployments), all(ctx, t, c, kube.NodeGroups),
		all(ctx, t, c, kube.HorizontalPodAutoscalers), all(ctx, t, c, kube.VerticalPodAutoscalers), all(ctx, t, c, kube.VerticalPodAutoscalerCheckpoints)) {
		lines = append(lines, linesOf(t, fmt.Sprintf("%s %T %s", at, o, o.GetName()), o)...)
	}
	for _, o := range all(ctx, t, c, kube.Events) {
		if e := o.(*corev1.Event); told.MatchString(e.Reason) {
			events = append(events, fmt.Sprintln(at, e.InvolvedObject.Name, e.Reason, e.Message, e.Count, e.FirstTimestamp, e.LastTimestamp))
		}
	}
	slices.Sort(events)
	return append(lines, events...)
}

var told = regexp.MustCompile(`Rescale|Scale[dUD]|VPA|Evicted|FailedGet|NodeHas|NodeReady`)

func all[T kube.Object](ctx context.Context, t *testing.T, c *view.Cluster, kind kube.Kind[T]) (objects []kube.Object) {
	list, err := kube.For(c.Client, kind).List(ctx, "", metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, o := range list {
		o.SetManagedFields(nil)
		if node, ok := kube.Object(o).(*corev1.Node); ok { // two loops add theirs at once
			slices.SortFunc(node.Spec.Taints, func(a, b corev1.Taint) int { return strings.Compare(a.ToString(), b.ToString()) })
		}
		objects = append(objects, o)
	}
	return objects
}

// accidental are the fields that any two runs differ in: revisions, IDs, real ports and certificates, and the order in
// which nodes and pods that start together get their addresses.
var accidental = regexp.MustCompile(`"(resourceVersion|containerID|miniplane.dev/kubelet-.*|miniplane.dev/usage|Port)":|"10\.\d+\.\d+\.\d+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-`)

func linesOf(t *testing.T, title string, value any) (lines []string) {
	text, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if !accidental.MatchString(line) {
			lines = append(lines, title+line)
		}
	}
	return lines
}

// dice writes a scenario.
type dice struct {
	*rand.Rand
	strings.Builder
}

func (d *dice) say(format string, args ...any) { fmt.Fprintf(d, format+"\n", args...) }

func (d *dice) oneOf(choices ...string) string { return choices[d.IntN(len(choices))] }

func randomScenario(seed int) (text string, reads []time.Duration) {
	const length, nodes = 7200, 5
	d := &dice{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
	d.say("apiVersion: miniplane.dev/v1\nkind: Scenario\nmetadata: {name: random}\nspec:\n  seed: %d\n  duration: %ds\n  nodes: %d", seed, length, nodes)
	d.say("  settings: {node-monitor-grace-period: %s}\n  steps:", d.oneOf("50s", "50s", "17s", "43s"))
	d.say("  - apply: [{apiVersion: miniplane.dev/v1, kind: NodeGroup, metadata: {name: extra}, spec: {replicas: 0, autoscaling: {min: 0, max: 3}, pricePerHour: '1', provisioningTime: 77s}}]")
	apps := 2 + d.IntN(2)
	for i := range apps {
		d.workload(fmt.Sprint("app", i))
	}
	var times []int
	for range 4 + d.IntN(6) {
		times = append(times, 1+d.IntN(length-1))
	}
	slices.Sort(times)
	for _, at := range times {
		app, node := fmt.Sprint("app", d.IntN(apps)), fmt.Sprint("node-", 1+d.IntN(nodes))
		d.say("  - at: %ds", at)
		switch d.IntN(8) {
		case 0, 1, 2:
			d.say("    fail: {node: %s, as: %s}", node, d.oneOf("down", "down", "partition", "not-ready", "memory-pressure"))
		case 3:
			d.say("    recover: {selector: ''}")
		case 4:
			d.say("    drain: {node: %s, uncordonAfter: 2m, giveUpAfter: 3m, mayBlock: true}", node)
		case 5:
			d.say("    patch: {object: deployment/%s, with: {spec: {replicas: %d}}}", app, 1+d.IntN(9))
		case 6:
			d.say("    patch: {object: hpa/%s, with: {spec: {maxReplicas: %d}}}", app, 2+d.IntN(12))
		default:
			d.say("    apply:")
			d.load(app)
		}
	}
	d.say("  expect:")
	for i, bound := range []string{
		"of: readyNodes, atLeast: 5", "of: servingPods, atLeast: 4, from: 5m", "of: pendingTime, atMost: 1m", "of: unmetCPU, atMost: 1", "of: cost, atMost: 0.2",
		"of: cpuUtilization, atMost: 90, from: 20m", "of: timeAtMaxReplicas, atMost: 10m", "of: restarts, atMost: 0",
	} {
		d.say("  - {name: bound %d, %s}", i, bound)
	}
	return d.String(), []time.Duration{time.Duration(1+d.IntN(length-1)) * time.Second, time.Duration(times[0]+d.IntN(60)) * time.Second, length * time.Second}
}

func (d *dice) workload(name string) {
	d.say(`  - apply:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: %[1]s}
      spec:
        replicas: %[2]d
        selector: {matchLabels: {app: %[1]s}}
        template:
          metadata: {labels: {app: %[1]s}, annotations: {miniplane.dev/ready-after: %[3]s}}
          spec: {containers: [{name: app, image: "app:1", resources: {requests: {cpu: %[4]s, memory: 1Gi}, limits: {memory: 2Gi}}}]}
    - apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata: {name: %[1]s}
      spec:
        scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}
        minReplicas: 2
        maxReplicas: %[5]d
        metrics: [%[6]s]
        behavior: %[7]s`, name, 2+d.IntN(4), d.oneOf("0s", "7s", "41s"), d.oneOf("500m", "1", "3"), 4+d.IntN(10),
		d.oneOf("{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}",
			"{type: ContainerResource, containerResource: {name: cpu, container: app, target: {type: AverageValue, averageValue: 700m}}}",
			"{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 80}}}, {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}"),
		d.oneOf("null", "{scaleDown: {stabilizationWindowSeconds: 900, policies: [{type: Pods, value: 1, periodSeconds: 120}]}}", "{scaleUp: {stabilizationWindowSeconds: 100}}"))
	if d.IntN(3) == 0 {
		d.say("    - {apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: %[1]s}, spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}, updatePolicy: {updateMode: '%s'}}}",
			name, d.oneOf("Off", "Initial"))
	}
	d.load(name)
}

// load is flat for long stretches, and climbs or jumps between them.
func (d *dice) load(name string) {
	var points []string
	at, amounts := 0, ""
	for i := range 1 + d.IntN(7) {
		if i%2 == 0 {
			amounts = fmt.Sprintf("cpu: %dm, memory: %dMi", d.IntN(14000), d.IntN(7000))
		}
		points = append(points, fmt.Sprintf("{at: %ds, %s}", at, amounts))
		at += []int{600 + d.IntN(1500), 1 + d.IntN(600)}[i%2]
	}
	d.say("    - {apiVersion: miniplane.dev/v1, kind: Load, metadata: {name: %[1]s}, spec: {selector: {matchLabels: {app: %[1]s}}, points: [%s]}}", name, strings.Join(points, ", "))
}
