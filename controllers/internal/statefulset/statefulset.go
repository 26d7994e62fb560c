// Package statefulset gives each pod of a StatefulSet a lasting name and lasting claims, and starts,
// stops and updates the pods in order. It never makes a pod while another of that name exists.
package statefulset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/controllers/internal/ownership"
	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/controllers/internal/revision"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const workers = 8

type controller struct {
	*runner.Runner
	family    ownership.Family[*appsv1.StatefulSet, *corev1.Pod]
	claims    kube.CachedClient[*corev1.PersistentVolumeClaim]
	nodes     kube.CachedClient[*corev1.Node]
	control   *podcontrol.Control[*appsv1.StatefulSet]
	revisions revision.Keeper[*appsv1.StatefulSet]
}

// Register adds the controller.
func Register(r *runner.Runner) {
	c := &controller{Runner: r, claims: runner.CachedClient(r, kube.PersistentVolumeClaims), nodes: runner.CachedClient(r, kube.Nodes)}
	c.family = ownership.Family[*appsv1.StatefulSet, *corev1.Pod]{
		Kind: kube.StatefulSets, Owners: runner.CachedClient(r, kube.StatefulSets), Dependents: runner.CachedClient(r, kube.Pods),
		Selector: func(set *appsv1.StatefulSet) *metav1.LabelSelector { return set.Spec.Selector },
		Adoptable: func(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
			_, ok := ordinalOf(set, pod)
			return ok
		},
		Matters: podstate.Changed,
	}
	queue := r.Queue(workers, c.reconcile)
	c.control, c.revisions = podcontrol.New(r, c.family, queue), revision.NewKeeper(r, c.family, "controller.kubernetes.io/hash", queue)
	c.control.Describe = func(set *appsv1.StatefulSet, verb podcontrol.Verb, pod string, err error) string {
		return fmt.Sprintf("%s Pod %s in StatefulSet %s %s", strings.ToLower(string(verb)), pod, set.Name, outcome("successful", err))
	}
	runner.Follow(queue, c.family.Owners)
	c.family.Follow(queue)
	c.family.Dependents.OnChange(func(old, current *corev1.Pod) {
		if current == nil {
			c.warnIfForced(old)
			// It may have held the name of a pod of a set that it did not belong to.
			if i := strings.LastIndex(old.Name, "-"); i > 0 {
				if set, ok := c.family.Owners.Get(kube.Key{Namespace: old.Namespace, Name: old.Name[:i]}); ok {
					queue.AddObject(set)
				}
			}
		}
	})
	c.claims.OnChange(func(old, current *corev1.PersistentVolumeClaim) {
		if current == nil {
			for _, set := range c.family.Owners.InNamespace(old.Namespace) {
				if strings.Contains(old.Name, "-"+set.Name+"-") {
					queue.AddObject(set)
				}
			}
		}
	})
}

func outcome(success string, err error) string {
	if err != nil {
		return "failed error: " + err.Error()
	}
	return success
}

func (c *controller) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	set, ok := c.family.Owners.Get(key)
	if !ok {
		return 0, nil
	}
	history, pods, err := c.revisions.Survey(ctx, set, &set.Spec.Template, set.Status.CollisionCount)
	if err != nil {
		return 0, err
	}
	current := history.Latest
	if i := slices.IndexFunc(history.Earlier, func(old *appsv1.ControllerRevision) bool { return old.Name == set.Status.CurrentRevision }); i >= 0 {
		current = history.Earlier[i]
	}
	r := &roster{
		StatefulSet: set, current: current.Name, update: history.Latest.Name,
		Availability: podstate.Availability{Now: c.Clock.Now(), MinReadySeconds: set.Spec.MinReadySeconds},
	}
	r.enrol(pods)
	err = c.carryOut(ctx, r, current)

	pods = ownership.Controlled(c.family.Dependents.Cache, set)
	r.enrol(pods)
	changed := *set
	changed.Status = r.status()
	changed.Status.CollisionCount = &history.Collisions
	if !equality.Semantic.DeepEqual(changed.Status, set.Status) {
		_, statusErr := c.family.Owners.UpdateStatus(ctx, &changed)
		err = errors.Join(err, statusErr)
	}
	return r.Recheck, errors.Join(err, c.revisions.Prune(ctx, history, set.Spec.RevisionHistoryLimit, func(old *appsv1.ControllerRevision) bool {
		return old == current || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return revisionOf(pod) == old.Name })
	}))
}

func (c *controller) carryOut(ctx context.Context, r *roster, current *appsv1.ControllerRevision) error {
	set, s := r.StatefulSet, r.plan()
	if err := runner.Parallel(s.tend, func(pod *corev1.Pod) error { return c.tendClaims(ctx, set, pod) }); err != nil {
		return err
	}
	var born []*corev1.Pod
	for _, ordinal := range s.create {
		template, name := &set.Spec.Template, r.update
		if r.current != r.update && r.outdated(ordinal) {
			var err error
			if template, err = revision.Template(current); err != nil {
				return err
			}
			name = r.current
		}
		if pod := newPod(set, ordinal, template, name); !c.hasDoomedClaim(set, pod) {
			born = append(born, pod)
		}
	}
	err := runner.Parallel(born, func(pod *corev1.Pod) error { return c.createClaims(ctx, set, pod) })
	if err == nil {
		err = c.control.Create(ctx, set, born...)
	}
	return errors.Join(err, c.control.Delete(ctx, set, s.remove...))
}

func newPod(set *appsv1.StatefulSet, ordinal int, template *corev1.PodTemplateSpec, revisionName string) *corev1.Pod {
	pod := podcontrol.FromTemplate(kube.StatefulSets, set, template)
	pod.Name = podName(set, ordinal)
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName
	pod.Labels = labels.Merge(pod.Labels, labels.Set{
		appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: strconv.Itoa(ordinal), appsv1.StatefulSetRevisionLabel: revisionName,
	})
	var volumes []corev1.Volume
	for _, claim := range set.Spec.VolumeClaimTemplates {
		volumes = append(volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimKey(&claim, pod).Name},
		}})
	}
	for _, volume := range template.Spec.Volumes {
		if !slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			volumes = append(volumes, volume)
		}
	}
	pod.Spec.Volumes = volumes
	return pod
}

// warnIfForced tells a set that a pod has gone although its kubelet cannot have stopped it.
func (c *controller) warnIfForced(pod *corev1.Pod) {
	key, owned := kube.StatefulSets.ControllerOf(pod)
	if !owned || podstate.Terminal(pod) {
		return
	}
	set, setExists := c.family.Owners.Get(key)
	if node, ok := c.nodes.Named(pod.Spec.NodeName); setExists && ok && cutOff(node) {
		c.Warning(runner.Reference(kube.StatefulSets, set), "ForceDeletedPod", fmt.Sprintf(
			"Pod %s was force-deleted while node %s is cut off. It may still be running there, so two pods may have its identity until the node returns.",
			pod.Name, node.Name))
	}
}

// cutOff reports whether a node is silent without being known to be down.
func cutOff(node *corev1.Node) bool {
	fault := behaviour.Fault(node)
	return fault == miniplanev1.FaultPartition || fault != miniplanev1.FaultDown && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
}
