package dump

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	fromPods        = "from the pods"
	generationLabel = "pod-template-generation"
)

// standInForOwners makes up the workloads that pods name and the dump lacks, so that a pod that is lost is replaced.
func (c *cluster) standInForOwners() {
	c.owned = dependents(c, c.pods)
	nodes := all(c, kube.Nodes)
	for id, pods := range c.owned {
		if c.objects[id.kind][id.key] != nil {
			continue
		}
		meta := standInMeta(id, pods)
		switch id.kind {
		case kube.ReplicaSets.GVK().GroupKind():
			c.standInForReplicaSet(meta, pods)
		case kube.ReplicationControllers.GVK().GroupKind():
			template, selector := templateOf(pods)
			makeUp(c, kube.ReplicationControllers, fromPods, &corev1.ReplicationController{ObjectMeta: meta, Spec: corev1.ReplicationControllerSpec{
				Replicas: new(int32(len(active(pods)))), Selector: selector.MatchLabels, Template: &template,
			}})
		case kube.StatefulSets.GVK().GroupKind():
			makeUp(c, kube.StatefulSets, fromPods, c.statefulSetOf(meta, pods))
		case kube.DaemonSets.GVK().GroupKind():
			makeUp(c, kube.DaemonSets, fromPods, daemonSetOf(meta, pods, nodes))
		}
	}
	for id, sets := range dependents(c, all(c, kube.ReplicaSets)) {
		if id.kind == kube.Deployments.GVK().GroupKind() && c.objects[id.kind][id.key] == nil {
			makeUp(c, kube.Deployments, "from the ReplicaSets", deploymentOf(standInMeta(id, sets), sets))
		}
	}
}

func standInMeta[T kube.Object](id identity, owned []T) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: id.key.Namespace, Name: id.key.Name, Generation: 1,
		UID: metav1.GetControllerOfNoCopy(owned[0]).UID, CreationTimestamp: slices.MinFunc(owned, byAge).GetCreationTimestamp(),
	}
}

// templateOf returns a template that gives pods like the newest of some, and a selector that all of them match.
func templateOf(pods []*corev1.Pod) (corev1.PodTemplateSpec, *metav1.LabelSelector) {
	template := corev1.PodTemplateSpec{Spec: *slices.MaxFunc(pods, byAge).Spec.DeepCopy()}
	template.Labels, template.Annotations = common(pods, (*corev1.Pod).GetLabels), common(pods, (*corev1.Pod).GetAnnotations)
	for _, own := range []string{appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, generationLabel} {
		delete(template.Labels, own)
	}
	maps.DeleteFunc(template.Annotations, func(key, _ string) bool {
		return key == miniplanev1.AnnotationDumped || key == miniplanev1.AnnotationAbsentOwners
	})
	if len(template.Labels) == 0 {
		template.Labels[miniplanev1.GroupName+"/owner"] = string(identity{key: kube.KeyOf(pods[0])}.uid())
		for _, pod := range pods {
			pod.Labels = labels.Merge(pod.Labels, template.Labels)
		}
	}
	spec := &template.Spec
	spec.NodeName, spec.Hostname, spec.Priority, spec.PreemptionPolicy, spec.Overhead, spec.EphemeralContainers = "", "", nil, nil, nil, nil
	unmergeLabelKeys(spec)
	return template, &metav1.LabelSelector{MatchLabels: maps.Clone(template.Labels)}
}

// unmergeLabelKeys drops the keys that an apiserver has already put in a pod's selectors, since a second time is refused.
func unmergeLabelKeys(spec *corev1.PodSpec) {
	unmerge := func(selector *metav1.LabelSelector, keys ...[]string) {
		if selector != nil {
			selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return slices.Contains(slices.Concat(keys...), r.Key) })
		}
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		unmerge(constraint.LabelSelector, constraint.MatchLabelKeys)
	}
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	near, far := ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}), ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	terms := slices.Concat(near.RequiredDuringSchedulingIgnoredDuringExecution, far.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, weighted := range slices.Concat(near.PreferredDuringSchedulingIgnoredDuringExecution, far.PreferredDuringSchedulingIgnoredDuringExecution) {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	for _, term := range terms {
		unmerge(term.LabelSelector, term.MatchLabelKeys, term.MismatchLabelKeys)
	}
}

func (c *cluster) standInForReplicaSet(meta metav1.ObjectMeta, pods []*corev1.Pod) {
	template, selector := templateOf(pods)
	meta.Labels = maps.Clone(template.Labels)
	// Only a Deployment names a set after that label.
	if name, ok := strings.CutSuffix(meta.Name, "-"+template.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
		meta.OwnerReferences = []metav1.OwnerReference{kube.Deployments.ControllerRef(&appsv1.Deployment{ObjectMeta: named(meta.Namespace, name)})}
	}
	makeUp(c, kube.ReplicaSets, fromPods, &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{
		Replicas: new(int32(len(active(pods)))), Selector: selector, Template: template,
	}})
}

// inUse returns the sets that want pods.
func inUse(sets []*appsv1.ReplicaSet) []*appsv1.ReplicaSet {
	return slices.DeleteFunc(slices.Clone(sets), func(set *appsv1.ReplicaSet) bool { return *set.Spec.Replicas == 0 })
}

func deploymentOf(meta metav1.ObjectMeta, sets []*appsv1.ReplicaSet) *appsv1.Deployment {
	current := slices.MaxFunc(sets, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(cmp.Compare(min(*a.Spec.Replicas, 1), min(*b.Spec.Replicas, 1)), byAge(a, b))
	})
	d := &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Template: *current.Spec.Template.DeepCopy(), Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: common(sets, (*appsv1.ReplicaSet).GetLabels)},
	}}
	delete(d.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	maps.DeleteFunc(d.Spec.Selector.MatchLabels, func(key, value string) bool { return d.Spec.Template.Labels[key] != value })
	d.Labels = maps.Clone(d.Spec.Template.Labels)
	for _, set := range sets {
		*d.Spec.Replicas += *set.Spec.Replicas
	}
	// Nothing tells how its rollout was to go on.
	if len(inUse(sets)) > 1 {
		d.Spec.Paused, d.Spec.Strategy.RollingUpdate = true, &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))}
	}
	return d
}

func (c *cluster) statefulSetOf(meta metav1.ObjectMeta, pods []*corev1.Pod) *appsv1.StatefulSet {
	template, selector := templateOf(pods)
	set := &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, ServiceName: template.Spec.Subdomain}}
	var ordinals []int32
	for _, pod := range pods {
		ordinal, _ := strconv.ParseUint(strings.TrimPrefix(pod.Name, meta.Name+"-"), 10, 16) // any other name counts as the first
		ordinals = append(ordinals, int32(ordinal))
	}
	set.Spec.Replicas = new(slices.Max(ordinals) - slices.Min(ordinals) + 1)
	if first := slices.Min(ordinals); first > 0 {
		set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: first}
	}
	model := slices.MaxFunc(pods, byAge)
	template.Spec.Volumes = slices.DeleteFunc(template.Spec.Volumes, func(volume corev1.Volume) bool {
		if volume.PersistentVolumeClaim == nil || volume.PersistentVolumeClaim.ClaimName != volume.Name+"-"+model.Name {
			return false
		}
		spec := usualClaim()
		if claim, ok := get(c, kube.PersistentVolumeClaims, meta.Namespace, volume.PersistentVolumeClaim.ClaimName); ok {
			spec = *claim.Spec.DeepCopy()
			spec.VolumeName = ""
		}
		set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, corev1.PersistentVolumeClaim{ObjectMeta: named("", volume.Name), Spec: spec})
		return true
	})
	set.Spec.Template = template
	if !sameRevision(pods) {
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	}
	return set
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] }

func sameRevision(pods []*corev1.Pod) bool {
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return revisionOf(pod) != revisionOf(pods[0]) })
}

// daemonSetOf returns a set that runs on the nodes that have its pods, and on any that come later. A pod's
// node affinity names its own node, so the set's is lost.
func daemonSetOf(meta metav1.ObjectMeta, pods []*corev1.Pod, nodes []*corev1.Node) *appsv1.DaemonSet {
	template, selector := templateOf(pods)
	spec := &template.Spec
	if spec.Affinity != nil {
		spec.Affinity.NodeAffinity = nil
	}
	served := sets.New[string]()
	var waiting []*corev1.Pod
	for _, pod := range pods {
		served.Insert(pod.Spec.NodeName)
		if pod.Spec.NodeName == "" {
			waiting = append(waiting, pod)
		}
	}
	var others []string
	anyPod := &corev1.Pod{Spec: *spec}
	for _, node := range nodes {
		if !served.Has(node.Name) && placement.Selects(anyPod, node) && !slices.ContainsFunc(waiting, func(pod *corev1.Pod) bool { return placement.Selects(pod, node) }) {
			others = append(others, node.Labels[corev1.LabelHostname])
		}
	}
	if others != nil {
		spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: onlyWhere(corev1.LabelHostname, corev1.NodeSelectorOpNotIn, others...)}
	}
	set := &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
	if !sameRevision(pods) {
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
	}
	return set
}

func onlyWhere(label string, operator corev1.NodeSelectorOperator, values ...string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: label, Operator: operator, Values: values}},
	}}}
}
