package clusterautoscaler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/api/cloud"
	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

var noon = time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)

// A world is what the planners read, made by hand. What they have no use for is left nil.
type world struct {
	cloud.CloudProvider
	placement.Objects
	t          *testing.T
	settings   settings
	now        time.Time
	groups     []*pool
	nodes      []*corev1.Node
	pods       []*corev1.Pod
	daemonSets []*appsv1.DaemonSet
	budgets    []*policyv1.PodDisruptionBudget
	histories  map[string]*history
	shrinking
}

type pool struct {
	cloud.NodeGroup
	object miniplanev1.NodeGroup
}

func (p *pool) ID() string      { return p.object.Name }
func (p *pool) MinSize() int    { return int(p.object.Spec.Autoscaling.Min) }
func (p *pool) MaxSize() int    { return int(p.object.Spec.Autoscaling.Max) }
func (p *pool) TargetSize() int { return int(p.object.Spec.Replicas) }

func (p *pool) Template(int) *corev1.Node { return machine.OfGroup(&p.object, 1) }

func (p *pool) Instances() []cloud.Instance {
	if !p.object.Spec.OutOfStock {
		return nil
	}
	return slices.Repeat([]cloud.Instance{{State: cloud.InstanceCreating, Failure: &cloud.Failure{}}}, p.TargetSize())
}

func newWorld(t *testing.T, flags string) *world {
	t.Helper()
	s, err := parseFlags(flags)
	if err != nil {
		t.Fatal(err)
	}
	return &world{t: t, settings: s, now: noon, histories: map[string]*history{}}
}

func (*world) Limits() cloud.Limits                             { return cloud.Limits{} }
func (*world) HasInstance(*corev1.Node) bool                    { return true }
func (*world) NamespaceLabels(string) labels.Set                { return nil }
func (*world) Siblings(*corev1.Pod) labels.Selector             { return labels.Nothing() }
func (w *world) Budgets(string) []*policyv1.PodDisruptionBudget { return w.budgets }

func (w *world) NodeGroups() (all []cloud.NodeGroup) {
	for _, p := range w.groups {
		all = append(all, p)
	}
	return all
}

func (w *world) NodeGroupFor(node *corev1.Node) cloud.NodeGroup {
	for _, p := range w.groups {
		if p.ID() == node.Labels[miniplanev1.LabelNodeGroup] {
			return p
		}
	}
	return nil
}

// decode reads the members of a YAML mapping, in which ~ stands for the prefix of the annotations.
func (w *world) decode(members string, into any) {
	w.t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+strings.ReplaceAll(members, "~", annotationPrefix)+"}"), into); err != nil {
		w.t.Fatal(err)
	}
}

// group adds a group of 0 to 10 nodes with 8 cores and 32Gi, and a day-old node for each replica.
func (w *world) group(name, spec string) *pool {
	p := &pool{}
	p.object.Name, p.object.Spec.Autoscaling = name, &miniplanev1.NodeGroupAutoscaling{Max: 10}
	w.decode(spec, &p.object.Spec)
	w.groups = append(w.groups, p)
	for range p.TargetSize() {
		w.arrive(p, 24*time.Hour)
	}
	return p
}

// arrive adds a Ready node. The nodes of a world are named a, b, c and so on.
func (w *world) arrive(p *pool, age time.Duration) *corev1.Node {
	node := p.Template(0)
	node.Name, node.CreationTimestamp = string(rune('a'+len(w.nodes))), metav1.NewTime(w.now.Add(-age))
	node.Labels[corev1.LabelHostname] = node.Name
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	w.nodes = append(w.nodes, node)
	return node
}

func fail(nodes ...*corev1.Node) {
	for _, node := range nodes {
		node.Status.Conditions[0].Status = corev1.ConditionUnknown
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule})
	}
}

// pod adds a minute-old pod of the ReplicaSet web, unless more says otherwise. Without a node it is unschedulable.
func (w *world) pod(node, requests, more string) *corev1.Pod {
	name := fmt.Sprint("p", len(w.pods))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(w.now.Add(-time.Minute))}}
	w.decode(ownedBy("apps/v1", "ReplicaSet", "web"), pod)
	w.decode("containers: [{resources: {requests: {"+requests+"}}}]", &pod.Spec)
	w.decode(more, pod)
	pod.Spec.NodeName = node
	if node == "" {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	}
	w.pods = append(w.pods, pod)
	return pod
}

func ownedBy(apiVersion, kind, name string) string {
	return fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %[3]s, controller: true}]}", apiVersion, kind, name)
}

func annotated(members string) string { return "metadata: {annotations: {" + members + "}}" }

var (
	daemonPod = ownedBy("apps/v1", "DaemonSet", "agent")
	mirrorPod = annotated(corev1.MirrorPodAnnotationKey + ": hash")
)

// snapshot knows of every workload but those named "lost", and gives each ReplicaSet two replicas.
func (w *world) snapshot() *snapshot {
	in := inputs{now: w.now, objects: w, nodes: w.nodes, daemonSets: w.daemonSets, replicasOf: func(kind string, key kube.Key) (*int32, bool) {
		return map[string]*int32{"ReplicaSet": new(int32(2))}[kind], key.Name != "lost"
	}}
	in.roster = newRoster(&w.settings, w)
	for _, pod := range w.pods {
		in.roster.note(nil, pod)
	}
	in.roster.refresh(func(node string) []*corev1.Pod {
		return slices.DeleteFunc(slices.Clone(w.pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node })
	})
	return newSnapshot(&w.settings, in, w, w.histories)
}

// growth says what a scan would add, as GROUP+NODES, or why it adds nothing.
func (w *world) growth() string {
	s := w.snapshot()
	for _, g := range s.groups {
		s.reviewOrders(g)
	}
	if why := s.halted(); why != "" {
		return why
	}
	options, refusals := s.options(s.stillPending())
	var words []string
	if len(options) > 0 {
		for _, one := range options[0].increases() {
			words = append(words, fmt.Sprintf("%s+%d", one.group.ID(), one.by))
		}
		return strings.Join(words, " ")
	}
	for _, why := range refusals {
		words = append(words, why.String())
	}
	slices.Sort(words)
	return strings.Join(slices.Compact(words), "; ")
}

// fate says what a scan makes of node a.
func (w *world) fate() string {
	staying, going := w.snapshot().planScaleDown(&w.shrinking)
	for _, c := range slices.Concat(staying, going) {
		if c.node.Name == "a" {
			return cmp.Or(c.obstacle, map[bool]string{true: "removed", false: "drained"}[c.empty])
		}
	}
	if _, ok := w.unneeded["a"]; ok {
		return "unneeded"
	}
	return "needed"
}

func (w *world) want(got, want string) {
	w.t.Helper()
	if got != want {
		w.t.Errorf("at %s got %q, want %q", w.now.Format(time.TimeOnly), got, want)
	}
}
