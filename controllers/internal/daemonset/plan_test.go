package daemonset

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/miniplane/miniplane/controllers/internal/plantest"
)

// scenario is a DaemonSet. Its spec starts from the API's defaults. A template's hash is its image.
type scenario struct {
	Image string
	Spec  appsv1.DaemonSetSpec
	// PodSpec is that of the template.
	PodSpec corev1.PodSpec
	Nodes   []struct {
		Name   string
		Labels map[string]string
		Taints []corev1.Taint
	}
	Pods []struct {
		plantest.Pod
		// Image is v1 if left out.
		Image string
		// Node is where the pod is bound or, if it is pending, where it is meant to be.
		Node string
	}
	Backoffs map[string]struct {
		Last  metav1.Time
		Pause metav1.Duration
	}
}

func TestPlan(t *testing.T) {
	plantest.Planner[scenario, state, work]{Defaults: defaults, State: scenario.state, Plan: plan, Print: printWork}.Run(t)
}

func defaults() scenario {
	return scenario{Image: "v1", Spec: appsv1.DaemonSetSpec{Selector: plantest.Selector(), UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
		Type:          appsv1.RollingUpdateDaemonSetStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromInt32(1)), MaxSurge: new(intstr.FromInt32(0))},
	}}}
}

func (sc scenario) state() state {
	set := &appsv1.DaemonSet{ObjectMeta: plantest.Meta("agent"), Spec: sc.Spec}
	set.Spec.Template = plantest.Template(sc.Image)
	sc.PodSpec.Containers = set.Spec.Template.Spec.Containers
	set.Spec.Template.Spec = sc.PodSpec
	s := state{set: set, hash: sc.Image, backoffs: backoffs{}}
	for _, node := range sc.Nodes {
		s.nodes = append(s.nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}, Spec: corev1.NodeSpec{Taints: node.Taints}})
	}
	for _, described := range sc.Pods {
		pod := described.Build()
		pod.Labels = map[string]string{hashLabel: cmp.Or(described.Image, "v1")}
		if pod.Status.Phase == corev1.PodPending {
			pod.Spec.Affinity = podFor(set, "", described.Node).Spec.Affinity
		} else {
			pod.Spec.NodeName = described.Node
		}
		s.pods = append(s.pods, pod)
	}
	for node, b := range sc.Backoffs {
		s.backoffs[node] = backoff{last: b.Last.Time, pause: b.Pause.Duration}
	}
	return s
}

func printWork(out *plantest.Output, _ state, w work) {
	for _, pod := range w.create {
		out.Line("create a pod of %s for %s", pod.Labels[hashLabel], nodeOf(pod))
		for _, toleration := range pod.Spec.Tolerations {
			if toleration.TolerationSeconds != nil {
				out.Line("  tolerating %s for only %ds", toleration.Key, *toleration.TolerationSeconds)
			}
		}
	}
	out.Pods("delete", w.remove)
	out.Pods("warn and delete", w.removeFailed)
	for _, node := range slices.Sorted(maps.Keys(w.backoffs)) {
		out.Line("back-off on %s: %s from %s", node, w.backoffs[node].pause, plantest.Ago(w.backoffs[node].last))
	}
	out.Again(w.again)
	status := w.status
	out.Line("status before that: desired=%d current=%d updated=%d ready=%d available=%d unavailable=%d misscheduled=%d",
		status.DesiredNumberScheduled, status.CurrentNumberScheduled, status.UpdatedNumberScheduled,
		status.NumberReady, status.NumberAvailable, status.NumberUnavailable, status.NumberMisscheduled)
}
