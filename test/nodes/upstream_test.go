package nodes

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// dice makes up nodes and pods, as YAML.
type dice struct{ *rand.Rand }

func (d dice) of(choices ...string) string { return choices[d.IntN(len(choices))] }

// maybe returns a member of a mapping or a list in that many cases out of a hundred.
func (d dice) maybe(percent int, member string) string {
	if d.IntN(100) >= percent {
		return ""
	}
	return member + ", "
}

func (d dice) node(name string) string {
	labels := "kubernetes.io/hostname: " + name + ", " + d.maybe(90, "topology.kubernetes.io/zone: "+d.of("a", "b", "c")) + d.maybe(60, "disk: "+d.of("ssd", "hdd"))
	taints := d.maybe(12, "{key: hard, effect: "+d.of("NoSchedule", "NoExecute")+"}") + d.maybe(20, "{key: soft, effect: PreferNoSchedule}") + d.maybe(10, "{key: softer, effect: PreferNoSchedule}")
	size := "cpu: " + d.of("2", "4", "7500m", "16") + ", memory: " + d.of("4Gi", "9Gi", "32Gi") + ", pods: " + d.of("2", "110", "110") + ", " + d.maybe(30, "example.com/gpu: 1")
	return fmt.Sprintf("{metadata: {name: %s, labels: {%s}}, spec: {%s taints: [%s]}, status: {capacity: {%s}, images: [%s]}}",
		name, labels, d.maybe(5, "unschedulable: true"), taints, size, d.maybe(20, "{names: ['app:1'], sizeBytes: 900000000}"))
}

func (d dice) selector() string {
	return d.of("{matchLabels: {app: web}}", "{matchLabels: {app: db}}", "{matchExpressions: [{key: app, operator: NotIn, values: [db]}]}", "{matchLabels: {app: web}}", "{}")
}

func (d dice) key() string {
	return d.of("kubernetes.io/hostname", "topology.kubernetes.io/zone", "disk")
}

func (d dice) terms(required int) string {
	term := func() string {
		return "{topologyKey: " + d.key() + ", labelSelector: " + d.selector() + ", " + d.maybe(15, "namespaces: [other]") +
			d.maybe(15, "namespaceSelector: "+d.of("{}", "{matchLabels: {kubernetes.io/metadata.name: other}}")) + d.maybe(10, d.of("matchLabelKeys", "mismatchLabelKeys")+": [tier]") + "}"
	}
	return "{requiredDuringSchedulingIgnoredDuringExecution: [" + d.maybe(required, term()) + d.maybe(required/3, term()) +
		"], preferredDuringSchedulingIgnoredDuringExecution: [" + d.maybe(20, "{weight: "+d.of("1", "30", "100")+", podAffinityTerm: "+term()+"}") + "]}"
}

func (d dice) container(name string) string {
	return "{name: " + name + ", image: 'app:1', ports: [" + d.maybe(10, "{containerPort: 80, hostPort: 80, "+d.maybe(50, "hostIP: "+d.of("127.0.0.1", "127.0.0.2"))+"}") +
		"], resources: {" + d.maybe(5, "limits: {example.com/gpu: 1}") + "requests: {" + d.maybe(70, "cpu: "+d.of("50m", "300m", "1", "3")) + d.maybe(70, "memory: "+d.of("100Mi", "1Gi", "5Gi")) + "}}"
}

func (d dice) pod(name, node string) string {
	onDisk := "{matchExpressions: [{key: disk, operator: " + d.of("In, values: [ssd]", "NotIn, values: [ssd]", "Exists") + "}]}"
	spread := func(key string) string {
		return "{topologyKey: " + key + ", maxSkew: " + d.of("1", "1", "2") + ", labelSelector: " + d.selector() + ", " + d.maybe(20, "nodeTaintsPolicy: Honor") + d.maybe(20, "nodeAffinityPolicy: Ignore") +
			"whenUnsatisfiable: " + d.of("ScheduleAnyway", "ScheduleAnyway", "DoNotSchedule", "DoNotSchedule, minDomains: 3") + "}"
	}
	return "{metadata: {name: " + name + ", namespace: " + d.of(ns, ns, ns, "other") + ", labels: {app: " + d.of("web", "web", "db", "cache") + ", " + d.maybe(50, "tier: "+d.of("p", "q")) + "}}, " +
		"spec: {nodeName: '" + node + "', containers: [" + d.container("a") + "}], initContainers: [" + d.maybe(15, d.container("i")+d.of("}", ", restartPolicy: Always}")) + "], " +
		d.maybe(10, "nodeSelector: {disk: ssd}") + "tolerations: [" + d.maybe(30, "{key: "+d.of("hard", "soft", "node.kubernetes.io/unschedulable")+", operator: Exists}") + "], " +
		"topologySpreadConstraints: [" + d.maybe(25, spread("topology.kubernetes.io/zone")) + d.maybe(20, spread("kubernetes.io/hostname")) + "], " +
		"affinity: {podAffinity: " + d.terms(10) + ", podAntiAffinity: " + d.terms(12) + ", nodeAffinity: {" +
		d.maybe(15, "requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ["+onDisk+"]}") +
		"preferredDuringSchedulingIgnoredDuringExecution: [" + d.maybe(25, "{weight: 7, preference: "+onDisk+"}") + "]}}}}"
}

// A duel puts the same cluster to upstream's scheduler and to our engine.
type duel struct {
	*testkit.API
	ours *placement.Cluster
}

func createAll[T kube.Object](d duel, kind kube.Kind[T], manifests ...string) []T {
	objects := make([]T, len(manifests))
	testkit.Check(d.T, runner.Parallel(manifests, func(manifest string) (err error) {
		o := &objects[slices.Index(manifests, manifest)]
		if err = yaml.UnmarshalStrict([]byte(manifest), o); err == nil {
			*o, err = kube.For(d.Client, kind).Create(d.T.Context(), *o)
		}
		return err
	}))
	return objects
}

// await returns a pod once upstream has bound it or, if a refusal will do, has refused it.
func (d duel) await(pod *corev1.Pod, refusal bool) *corev1.Pod {
	testkit.Eventually(d.T, func() error {
		pod = testkit.Get(d, kube.Pods, pod.Namespace, pod.Name)
		if pod.Spec.NodeName == "" && (!refusal || scheduled(pod) == "") {
			return errors.New("upstream has not decided about " + pod.Name)
		}
		return nil
	})
	return pod
}

// build makes a cluster, and returns once upstream's scheduler knows all of it: it can bind the last
// pod only after it has seen the last node and the pod before.
func (d duel) build(roll dice, prefix string, size int) {
	var nodes, pods []string
	for i := range size {
		name := fmt.Sprint(prefix, "-", i)
		nodes = append(nodes, roll.node(name))
		for k := range roll.IntN(3) {
			pods = append(pods, roll.pod(fmt.Sprint(name, "-", k), name))
		}
	}
	d.ours.Fill(createAll(d, kube.Nodes, nodes...), createAll(d, kube.Pods, pods...))
	const marker = "{metadata: {name: %s, namespace: kube-public, labels: {%s}}, spec: {containers: [{name: a, image: a}], %s}}"
	d.ours.Fill(createAll(d, kube.Nodes, "{metadata: {name: "+prefix+", labels: {last: "+prefix+"}}, status: {capacity: {pods: 2}}}"),
		createAll(d, kube.Pods, fmt.Sprintf(marker, prefix, "first: a", "nodeName: "+prefix)))
	last := createAll(d, kube.Pods, fmt.Sprintf(marker, prefix+"-last", "",
		"nodeSelector: {last: "+prefix+"}, affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: last, labelSelector: {matchExpressions: [{key: first, operator: Exists}]}}]}}"))
	d.ours.Fill(nil, []*corev1.Pod{d.await(last[0], false)})
}

// compare reports whether the pod was placed.
func (d duel) compare(manifest string) bool {
	pod := createAll(d, kube.Pods, manifest)[0]
	p := placement.NewPod(pod)
	decision, reports := d.ours.Schedule(p), d.ours.Explain(p).Nodes
	pod = d.await(pod, true)
	if pod.Spec.NodeName == "" {
		first, _, _ := strings.Cut(decision.Message, " preemption:")
		if decision.Node != "" || !strings.Contains(scheduled(pod), first) {
			d.T.Errorf("%s\nupstream: %s\nours: %+v", manifest, scheduled(pod), decision)
		}
		testkit.Delete(d, kube.Pods, pod.Namespace, pod.Name, metav1.DeleteOptions{})
		return false
	}
	for _, node := range []string{pod.Spec.NodeName, decision.Node} {
		if !slices.ContainsFunc(reports, func(r placement.NodeReport) bool { return r.Node == node && r.Fits && r.Total == reports[0].Total }) {
			d.T.Errorf("%s\nupstream chose %s and we %q, but the nodes rank as %+v", manifest, pod.Spec.NodeName, decision.Node, reports)
		}
	}
	d.ours.Add(p, pod.Spec.NodeName)
	return true
}

func TestPlacementAgreesWithUpstream(t *testing.T) { // P4, P6, P10
	t.Parallel()
	const podsEach = 4
	clusters := 200
	if testing.Short() {
		clusters = 25
	}
	d := duel{API: testkit.StartUpstream(t, []string{"UPSTREAM_APISERVER_FLAGS=--disable-admission-plugins=TaintNodesByCondition,ServiceAccount"}, "scheduler")}
	createAll(d, kube.Namespaces, "{metadata: {name: other}}")
	testkit.Eventually(t, func() error {
		_, err := kube.For(d.Client, kube.Namespaces).Get(t.Context(), kube.Key{Name: metav1.NamespacePublic})
		return err
	})
	createAll(d, kube.Services, "{metadata: {name: web, namespace: default}, spec: {selector: {app: web}, ports: [{port: 80}]}}")
	caches := kube.NewCaches(d.Client, slog.New(slog.DiscardHandler))
	objects := placement.Cached(caches)
	caches.Start(t.Context())
	t.Cleanup(caches.Wait)
	testkit.Check(t, caches.Reach(t.Context(), func(schema.GroupVersionResource) int64 { return 0 }))

	placed := 0
	for seed := range clusters {
		roll, prefix := dice{rand.New(rand.NewPCG(uint64(seed), 0))}, fmt.Sprint("seed", seed)
		size := 1 + roll.IntN(6)
		if seed%25 == 24 {
			size = (seed+1)/2 - 1 // 12 to 100 with the last one
		}
		d.ours = placement.NewCluster(objects, placement.Options{})
		d.build(roll, prefix, size)
		for i := range podsEach {
			if d.compare(roll.pod(fmt.Sprint(prefix, "-new-", i), "")) {
				placed++
			}
		}
		if t.Failed() {
			return
		}
		now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
		testkit.Check(t, errors.Join(
			runner.Parallel(testkit.List(d, kube.Pods, "", ""), func(pod *corev1.Pod) error {
				return kube.For(d.Client, kube.Pods).Delete(t.Context(), kube.KeyOf(pod), now)
			}),
			kube.For(d.Client, kube.Nodes).DeleteCollection(t.Context(), "", metav1.ListOptions{}, now),
		))
	}
	t.Logf("%d of %d pods were placed", placed, clusters*podsEach)
	if placed < clusters || placed > clusters*(podsEach-1) {
		t.Error("too few of one outcome to tell anything")
	}
}
