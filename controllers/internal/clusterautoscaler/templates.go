package clusterautoscaler

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// takeSample notes a group's oldest good node, and what runs on it just because it is there.
func (s *snapshot) takeSample(g *group) {
	// A younger node may not have all its DaemonSet pods yet.
	const settled = time.Minute
	var sample *corev1.Node
	for _, node := range g.nodes {
		good := s.readiness[node.Name] == ready && !node.Spec.Unschedulable && !hasTaint(node, taintToBeDeleted)
		if good && (sample == nil || node.CreationTimestamp.Before(&sample.CreationTimestamp)) {
			sample = node
		}
	}
	if sample == nil || s.before(sample.CreationTimestamp.Add(settled)) {
		return
	}
	g.sample = sample
	g.residents = slices.DeleteFunc(slices.Clone(s.cluster.Node(sample.Name).Pods), func(p *placement.Pod) bool {
		return !belongsToNode(p.Pod) || p.DeletionTimestamp != nil
	})
	for _, set := range s.daemonSets {
		runs := func(node *corev1.Node) bool { return podOf(set, s.cluster.Node(node.Name).Pods) != nil }
		if !s.ForceDS && !makesRoom(set) && wants(set, sample) && !slices.ContainsFunc(g.nodes, runs) {
			g.crowdedOut = append(g.crowdedOut, set.UID)
		}
	}
}

func podOf(set *appsv1.DaemonSet, pods []*placement.Pod) *placement.Pod {
	if at := slices.IndexFunc(pods, func(p *placement.Pod) bool { return metav1.IsControlledBy(p, set) }); at >= 0 {
		return pods[at]
	}
	return nil
}

// makesRoom reports whether a set's pods preempt whatever is in their way.
func makesRoom(set *appsv1.DaemonSet) bool {
	spec := &set.Spec.Template.Spec
	return spec.PriorityClassName == "system-node-critical" && ptr.Deref(spec.PreemptionPolicy, "") != corev1.PreemptNever
}

func wants(set *appsv1.DaemonSet, node *corev1.Node) bool {
	pod := &corev1.Pod{Spec: set.Spec.Template.Spec}
	return placement.Selects(pod, node) && placement.Tolerates(pod, node, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
}

// template returns the node that a group would get after that many others, or nil.
func (s *snapshot) template(g *group, after int) *corev1.Node {
	node := cmp.Or(g.Template(after), g.sample)
	if node == nil {
		return nil
	}
	return s.asNew(node, "template-"+strconv.Itoa(after)+"-of-"+g.ID())
}

// asNew returns a copy of a node as it is once it has started, under a name of its own.
func (s *snapshot) asNew(node *corev1.Node, name string) *corev1.Node {
	node = node.DeepCopy()
	node.Name = name
	metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, name)
	node.Spec.Unschedulable = false
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, s.passes)
	return node
}

// addUpcoming puts in the cluster what a group has on its way, and returns that.
func (s *snapshot) addUpcoming(g *group) (nodes []*placement.Node) {
	for i := range g.missing() {
		template := s.template(g, i)
		if template == nil {
			break
		}
		s.totals.add(template, 1)
		if len(s.pending) > 0 {
			nodes = append(nodes, s.addTemplate(g, s.asNew(template, template.Name+"-upcoming")))
		}
	}
	for _, node := range g.nodes {
		if !s.upcoming(node) {
			continue
		}
		// It keeps its labels, which say where it is. What it offers may not be complete yet.
		started := cmp.Or(s.template(g, 0), node).DeepCopy()
		started.Labels = labels.Merge(started.Labels, node.Labels)
		s.totals.add(node, -1)
		s.totals.add(started, 1)
		s.removeNodes([]*placement.Node{s.cluster.Node(node.Name)})
		nodes = append(nodes, s.addTemplate(g, s.asNew(started, node.Name)))
	}
	return nodes
}

// addTemplate puts a template in the cluster, with the DaemonSet and mirror pods that would run on it.
func (s *snapshot) addTemplate(g *group, template *corev1.Node) *placement.Node {
	s.cluster.SetNode(template)
	add := func(pod corev1.Pod) {
		pod.UID += types.UID(template.Name)
		s.cluster.Add(placement.NewPod(&pod), template.Name)
	}
	for _, set := range s.daemonSets {
		// A pod that runs shows what admission makes of the set's template.
		running := podOf(set, g.residents)
		switch {
		case !wants(set, template) || slices.Contains(g.crowdedOut, set.UID):
		case running != nil:
			add(*running.Pod)
		default:
			add(podFor(set))
		}
	}
	for _, p := range g.residents {
		if _, ofSet := kube.DaemonSets.ControllerOf(p); !ofSet {
			add(*p.Pod)
		}
	}
	return s.cluster.Node(template.Name)
}

// podFor returns a set's pod. As in any pod, a limit without a request is the request too.
func podFor(set *appsv1.DaemonSet) corev1.Pod {
	pod := corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: *set.Spec.Template.Spec.DeepCopy()}
	pod.Namespace, pod.UID = set.Namespace, set.UID
	for _, containers := range [...][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			resources := &containers[i].Resources
			requests := corev1.ResourceList{}
			maps.Copy(requests, resources.Limits)
			maps.Copy(requests, resources.Requests)
			resources.Requests = requests
		}
	}
	return pod
}

// removeNodes takes nodes out of the cluster, with all that is on them.
func (s *snapshot) removeNodes(nodes []*placement.Node) {
	for _, n := range nodes {
		for len(n.Pods) > 0 {
			s.cluster.Remove(n.Pods[len(n.Pods)-1].UID)
		}
		s.cluster.RemoveNode(n.Object.Name)
	}
}
