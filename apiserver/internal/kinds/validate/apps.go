package validate

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

var (
	selectorPath = specPath.Child("selector")
	templatePath = specPath.Child("template")
)

// selects checks that a workload's selector picks the pods that it makes.
func (r *report) selects(at *field.Path, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil { // r.selector reports the others
		r.matches(at, parsed, template)
	}
}

func (r *report) matches(at *field.Path, selector labels.Selector, template *corev1.PodTemplateSpec) {
	if !selector.Matches(labels.Set(template.Labels)) {
		r.invalid(at.Child("template", "metadata", "labels"), template.Labels, "`selector` does not match template `labels`")
	}
}

// keepsRunning checks what the workloads share whose pods never finish.
func (r *report) keepsRunning(kind string, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec, minReady int32) {
	nonNegative(r, specPath.Child("minReadySeconds"), minReady)
	if selector == nil && kind != "DaemonSet" { // for which upstream says only that it matches nothing
		r.required(selectorPath, "")
	} else if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		r.invalid(selectorPath, selector, "empty selector is invalid for "+strings.ToLower(strings.Replace(kind, "ReplicaSet", "deployment", 1)))
	}
	r.selector(selectorPath, selector)
	r.selects(specPath, selector, template)
	_, err := metav1.LabelSelectorAsSelector(selector)
	switch {
	case err == nil || kind == "DaemonSet":
		r.lastingTemplate(kind, template)
	case kind == "StatefulSet":
		r.invalid(selectorPath, selector, "")
		r.neverEnds(kind, template)
	default:
		r.invalid(selectorPath, selector, "invalid label selector")
	}
}

func (r *report) lastingTemplate(kind string, template *corev1.PodTemplateSpec) {
	r.template(templatePath, template)
	r.neverEnds(kind, template)
}

func (r *report) neverEnds(kind string, template *corev1.PodTemplateSpec) {
	oneOf(r, templatePath.Child("spec", "restartPolicy"), template.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	if template.Spec.ActiveDeadlineSeconds != nil {
		r.forbidden(templatePath.Child("spec", "activeDeadlineSeconds"), "activeDeadlineSeconds in "+kind+" is not Supported")
	}
}

// annotatedNumber reads an annotation that stands for a field of an older version of the API.
func (r *report) annotatedNumber(annotations map[string]string, key string) int64 {
	number, err := strconv.ParseInt(cmp.Or(annotations[key], "0"), 10, 64)
	if err != nil {
		r.invalid(annotationsPath.Key(key), annotations[key], "must be an integer")
	}
	return number
}

// tally is a count in a status.
type tally struct {
	name  string
	value int32
}

func (r *report) counts(tallies ...tally) {
	for _, t := range tallies {
		if t.value < 0 {
			nonNegative(r, statusPath.Child(t.name), t.value)
		}
	}
}

// replicaCounts checks that no count exceeds the whole, and that only ready pods are available.
func (r *report) replicaCounts(generation int64, replicas, ready, available int32, others ...tally) {
	parts := append(others, tally{"readyReplicas", ready}, tally{"availableReplicas", available})
	r.counts(append(parts, tally{"replicas", replicas})...)
	nonNegative(r, statusPath.Child("observedGeneration"), generation)
	for _, part := range parts {
		if part.value > replicas {
			r.invalid(statusPath.Child(part.name), part.value, "cannot be greater than status.replicas")
		}
	}
}

func (r *report) availableCount(ready, available int32, nameOfReady string) {
	if available > ready {
		r.invalid(statusPath.Child("availableReplicas"), available, "cannot be greater than "+nameOfReady)
	}
}

func (r *report) collisions(count, old *int32) {
	nonNegativeIfSet(r, statusPath.Child("collisionCount"), count)
	if old != nil && (count == nil || *count < *old) {
		r.invalid(statusPath.Child("collisionCount"), ptr.Deref(count, 0), "cannot be decremented")
	}
}

// Deployment checks a Deployment.
func Deployment(d *appsv1.Deployment) field.ErrorList {
	var r report
	spec := &d.Spec
	nonNegativeIfSet(&r, specPath.Child("replicas"), spec.Replicas)
	nonNegativeIfSet(&r, specPath.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	nonNegative(&r, specPath.Child("rollback", "version"), r.annotatedNumber(d.Annotations, appsv1.DeprecatedRollbackTo))
	r.keepsRunning("ReplicaSet", spec.Selector, &spec.Template, spec.MinReadySeconds)
	if deadline := spec.ProgressDeadlineSeconds; deadline != nil {
		nonNegative(&r, specPath.Child("progressDeadlineSeconds"), *deadline)
		if *deadline <= spec.MinReadySeconds {
			r.invalid(specPath.Child("progressDeadlineSeconds"), *deadline, "must be greater than minReadySeconds")
		}
	}
	at, rolling := specPath.Child("strategy", "rollingUpdate"), spec.Strategy.RollingUpdate
	switch kind := spec.Strategy.Type; {
	case kind != appsv1.RecreateDeploymentStrategyType && kind != appsv1.RollingUpdateDeploymentStrategyType:
		r.add(field.NotSupported(specPath.Child("strategy"), spec.Strategy, []string{"Recreate", "RollingUpdate"}))
	case rolling == nil:
	case kind == appsv1.RecreateDeploymentStrategyType:
		r.forbidden(at, "may not be specified when strategy `type` is 'Recreate'")
	default:
		unavailable, surge := r.share(at.Child("maxUnavailable"), rolling.MaxUnavailable, true), r.share(at.Child("maxSurge"), rolling.MaxSurge, false)
		if unavailable == 0 && surge == 0 {
			r.invalid(at.Child("maxUnavailable"), rolling.MaxUnavailable, "may not be 0 when `maxSurge` is 0")
		}
	}
	return r.errs
}

// DeploymentUpdate keeps the selector.
func DeploymentUpdate(d, old *appsv1.Deployment) field.ErrorList {
	return check(func(r *report) { immutable(r, selectorPath, d.Spec.Selector, old.Spec.Selector) })
}

// DeploymentStatus checks a write to a Deployment's status.
func DeploymentStatus(d, old *appsv1.Deployment) field.ErrorList {
	var r report
	s := &d.Status
	r.replicaCounts(s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas, tally{"updatedReplicas", s.UpdatedReplicas})
	r.availableCount(s.ReadyReplicas, s.AvailableReplicas, "readyReplicas")
	r.counts(tally{"unavailableReplicas", s.UnavailableReplicas})
	r.collisions(s.CollisionCount, old.Status.CollisionCount)
	return r.errs
}

// ReplicaSet checks a ReplicaSet.
func ReplicaSet(rs *appsv1.ReplicaSet) field.ErrorList {
	return check(func(r *report) {
		nonNegativeIfSet(r, specPath.Child("replicas"), rs.Spec.Replicas)
		r.keepsRunning("ReplicaSet", rs.Spec.Selector, &rs.Spec.Template, rs.Spec.MinReadySeconds)
	})
}

// ReplicaSetUpdate keeps the selector.
func ReplicaSetUpdate(rs, old *appsv1.ReplicaSet) field.ErrorList {
	return check(func(r *report) { immutable(r, selectorPath, rs.Spec.Selector, old.Spec.Selector) })
}

// ReplicaSetStatus checks a write to a ReplicaSet's status.
func ReplicaSetStatus(rs, _ *appsv1.ReplicaSet) field.ErrorList {
	s := &rs.Status
	return check(func(r *report) {
		r.replicaCounts(s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas, tally{"fullyLabeledReplicas", s.FullyLabeledReplicas})
		r.availableCount(s.ReadyReplicas, s.AvailableReplicas, "readyReplicas")
	})
}

// ReplicationController checks a ReplicationController.
func ReplicationController(rc *corev1.ReplicationController) field.ErrorList {
	var r report
	nonNegativeIfSet(&r, specPath.Child("replicas"), rc.Spec.Replicas)
	nonNegative(&r, specPath.Child("minReadySeconds"), rc.Spec.MinReadySeconds)
	if len(rc.Spec.Selector) == 0 {
		r.required(selectorPath, "")
	}
	if rc.Spec.Template == nil {
		r.required(templatePath, "")
		return r.errs
	}
	r.matches(specPath, labels.SelectorFromValidatedSet(rc.Spec.Selector), rc.Spec.Template)
	r.lastingTemplate("ReplicationController", rc.Spec.Template)
	return r.errs
}

// ReplicationControllerStatus checks a write to a ReplicationController's status.
func ReplicationControllerStatus(rc, _ *corev1.ReplicationController) field.ErrorList {
	s := &rc.Status
	return check(func(r *report) {
		r.replicaCounts(s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas, tally{"fullyLabeledReplicas", s.FullyLabeledReplicas})
		r.availableCount(s.ReadyReplicas, s.AvailableReplicas, "readyReplicas")
	})
}

// StatefulSet checks a StatefulSet.
func StatefulSet(set *appsv1.StatefulSet) field.ErrorList {
	var r report
	spec := &set.Spec
	nonNegativeIfSet(&r, specPath.Child("replicas"), spec.Replicas)
	if spec.Ordinals != nil {
		nonNegative(&r, specPath.Child("ordinals.start"), spec.Ordinals.Start)
	}
	if policy := spec.PodManagementPolicy; policy != appsv1.OrderedReadyPodManagement && policy != appsv1.ParallelPodManagement {
		r.invalid(specPath.Child("podManagementPolicy"), policy, "must be 'OrderedReady' or 'Parallel'")
	}
	switch at, strategy := specPath.Child("updateStrategy"), spec.UpdateStrategy; {
	case strategy.Type != appsv1.RollingUpdateStatefulSetStrategyType && strategy.Type != appsv1.OnDeleteStatefulSetStrategyType:
		r.invalid(at, strategy, "must be 'RollingUpdate' or 'OnDelete'")
	case strategy.RollingUpdate == nil:
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		r.invalid(at.Child("rollingUpdate"), strategy.RollingUpdate, "only allowed for updateStrategy 'RollingUpdate'")
	default:
		nonNegativeIfSet(&r, at.Child("rollingUpdate", "partition"), strategy.RollingUpdate.Partition)
	}
	if policy, at := spec.PersistentVolumeClaimRetentionPolicy, specPath.Child("persistentVolumeClaimRetentionPolicy"); policy != nil {
		oneOf(&r, at.Child("whenDeleted"), policy.WhenDeleted, "Retain", "Delete")
		oneOf(&r, at.Child("whenScaled"), policy.WhenScaled, "Retain", "Delete")
	}
	r.keepsRunning("StatefulSet", spec.Selector, podsOf(spec), spec.MinReadySeconds)
	return r.errs
}

// NewStatefulSet checks the parts that no update can change.
func NewStatefulSet(set *appsv1.StatefulSet) field.ErrorList {
	var r report
	r.may(specPath.Child("serviceName"), set.Spec.ServiceName, dnsLabel)
	for i := range set.Spec.VolumeClaimTemplates {
		r.claimSpec(specPath.Child("volumeClaimTemplates").Index(i).Child("spec"), &set.Spec.VolumeClaimTemplates[i].Spec)
	}
	return r.errs
}

// podsOf returns the template with the volumes that the claims add, and without the names that the controller replaces.
func podsOf(spec *appsv1.StatefulSetSpec) *corev1.PodTemplateSpec {
	template, claimed := spec.Template, seen[string]{}
	template.Spec.Volumes, template.Spec.Hostname, template.Spec.Subdomain = nil, "", ""
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		if !claimed.again(claim.Name) {
			template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
			}})
		}
	}
	for _, volume := range spec.Template.Spec.Volumes {
		if _, replaced := claimed[volume.Name]; !replaced {
			template.Spec.Volumes = append(template.Spec.Volumes, volume)
		}
	}
	return &template
}

// StatefulSetUpdate keeps what gives the pods their identity.
func StatefulSetUpdate(set, old *appsv1.StatefulSet) field.ErrorList {
	identity := func(s *appsv1.StatefulSetSpec) *appsv1.StatefulSetSpec {
		return &appsv1.StatefulSetSpec{
			Selector: s.Selector, ServiceName: s.ServiceName, PodManagementPolicy: s.PodManagementPolicy, VolumeClaimTemplates: s.VolumeClaimTemplates,
		}
	}
	return check(func(r *report) {
		frozen(r, specPath, identity(&set.Spec), identity(&old.Spec), "updates to statefulset spec for fields other than 'replicas', 'ordinals', "+
			"'template', 'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden")
	})
}

// StatefulSetStatus checks a write to a StatefulSet's status.
func StatefulSetStatus(set, old *appsv1.StatefulSet) field.ErrorList {
	var r report
	s := &set.Status
	r.replicaCounts(s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas,
		tally{"currentReplicas", s.CurrentReplicas}, tally{"updatedReplicas", s.UpdatedReplicas})
	r.availableCount(s.ReadyReplicas, s.AvailableReplicas, "status.readyReplicas")
	r.collisions(s.CollisionCount, old.Status.CollisionCount)
	return r.errs
}

// StatefulSetWarnings points out what is allowed in a StatefulSet, but likely a mistake.
func StatefulSetWarnings(set *appsv1.StatefulSet) []string {
	w := warnings(TemplateWarnings(&set.Spec.Template, "spec", "template"))
	for i := range set.Spec.VolumeClaimTemplates {
		w.claimSpec(specPath.Child("volumeClaimTemplates").Index(i), &set.Spec.VolumeClaimTemplates[i].Spec)
	}
	if ptr.Deref(set.Spec.RevisionHistoryLimit, 0) < 0 {
		w.add(specPath.Child("revisionHistoryLimit"), "a negative value retains all historical revisions; a value >= 0 is recommended")
	}
	return w
}

// WorkloadWarnings points out what is allowed in a new workload, whose pods are named after it, but likely a mistake.
func WorkloadWarnings(name string, template *corev1.PodTemplateSpec, path ...string) []string {
	var w warnings
	w.hostName(name, "Pod names and hostnames")
	return append(w, TemplateWarnings(template, path...)...)
}

// DaemonSet checks a DaemonSet.
func DaemonSet(ds *appsv1.DaemonSet) field.ErrorList {
	var r report
	spec := &ds.Spec
	r.annotatedNumber(ds.Annotations, appsv1.DeprecatedTemplateGeneration)
	r.keepsRunning("DaemonSet", spec.Selector, &spec.Template, spec.MinReadySeconds)
	nonNegativeIfSet(&r, specPath.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	at := specPath.Child("updateStrategy")
	if rolling := spec.UpdateStrategy.RollingUpdate; spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		at = at.Child("rollingUpdate")
		unavailable, surge := r.share(at.Child("maxUnavailable"), rolling.MaxUnavailable, true), r.share(at.Child("maxSurge"), rolling.MaxSurge, true)
		if unavailable != 0 && surge != 0 {
			r.invalid(at.Child("maxSurge"), rolling.MaxSurge, "may not be set when maxUnavailable is non-zero")
		} else if unavailable == 0 && surge == 0 {
			r.required(at.Child("maxUnavailable"), "cannot be 0 when maxSurge is 0")
		}
	} else if spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		r.add(field.NotSupported(at, spec.UpdateStrategy, []string{"RollingUpdate", "OnDelete"}))
	}
	return r.errs
}

// DaemonSetUpdate keeps the selector.
func DaemonSetUpdate(ds, old *appsv1.DaemonSet) field.ErrorList {
	return check(func(r *report) { immutable(r, selectorPath, ds.Spec.Selector, old.Spec.Selector) })
}

// DaemonSetStatus checks a write to a DaemonSet's status.
func DaemonSetStatus(ds, old *appsv1.DaemonSet) field.ErrorList {
	s := &ds.Status
	return check(func(r *report) {
		r.counts(tally{"currentNumberScheduled", s.CurrentNumberScheduled}, tally{"numberMisscheduled", s.NumberMisscheduled},
			tally{"desiredNumberScheduled", s.DesiredNumberScheduled}, tally{"numberReady", s.NumberReady},
			tally{"updatedNumberScheduled", s.UpdatedNumberScheduled}, tally{"numberAvailable", s.NumberAvailable},
			tally{"numberUnavailable", s.NumberUnavailable})
		nonNegative(r, statusPath.Child("observedGeneration"), s.ObservedGeneration)
		r.collisions(s.CollisionCount, old.Status.CollisionCount)
	})
}

// ControllerRevision checks a ControllerRevision.
func ControllerRevision(revision *appsv1.ControllerRevision) field.ErrorList {
	return check(func(r *report) {
		if data := revision.Data.Raw; data == nil {
			r.required(dataPath, "data is mandatory")
		} else if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
			r.required(dataPath, "data must be a valid JSON object")
		}
		nonNegative(r, field.NewPath("revision"), revision.Revision)
	})
}

// ControllerRevisionUpdate keeps the data.
func ControllerRevisionUpdate(revision, old *appsv1.ControllerRevision) field.ErrorList {
	return check(func(r *report) { immutable(r, field.NewPath("data"), revision.Data, old.Data) })
}
