package validate

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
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
	if selector == nil && kind != "daemonset" { // for which upstream says only that it matches nothing
		r.required(selectorPath, "")
	} else if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		r.invalid(selectorPath, selector, "empty selector is invalid for "+kind)
	}
	r.selector(selectorPath, selector)
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil && kind != "daemonset" { // where upstream says it once
		r.invalid(selectorPath, selector, "invalid label selector")
	}
	r.selects(specPath, selector, template)
	r.lastingTemplate(kind, template, minReady)
}

func (r *report) lastingTemplate(kind string, template *corev1.PodTemplateSpec, minReady int32) {
	nonNegative(r, specPath.Child("minReadySeconds"), minReady)
	r.template(templatePath, template)
	oneOf(r, templatePath.Child("spec", "restartPolicy"), template.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	if template.Spec.ActiveDeadlineSeconds != nil {
		r.forbidden(templatePath.Child("spec", "activeDeadlineSeconds"), "activeDeadlineSeconds in "+kind+" is not Supported")
	}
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
func replicaCounts(replicas, ready, available int32, others ...tally) field.ErrorList {
	var r report
	parts := append(others, tally{"readyReplicas", ready}, tally{"availableReplicas", available})
	r.counts(append(parts, tally{"replicas", replicas})...)
	for _, part := range parts {
		if part.value > replicas {
			r.invalid(statusPath.Child(part.name), part.value, "cannot be greater than status.replicas")
		}
	}
	if available > ready {
		r.invalid(statusPath.Child("availableReplicas"), available, "cannot be greater than readyReplicas")
	}
	return r.errs
}

// Deployment checks a Deployment.
func Deployment(d *appsv1.Deployment) field.ErrorList {
	var r report
	spec := &d.Spec
	nonNegativeIfSet(&r, specPath.Child("replicas"), spec.Replicas)
	nonNegativeIfSet(&r, specPath.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	r.keepsRunning("deployment", spec.Selector, &spec.Template, spec.MinReadySeconds)
	if deadline := spec.ProgressDeadlineSeconds; deadline != nil {
		nonNegative(&r, specPath.Child("progressDeadlineSeconds"), *deadline)
		if *deadline <= spec.MinReadySeconds {
			r.invalid(specPath.Child("progressDeadlineSeconds"), *deadline, "must be greater than minReadySeconds")
		}
	}
	at, rolling := specPath.Child("strategy", "rollingUpdate"), spec.Strategy.RollingUpdate
	oneOf(&r, specPath.Child("strategy"), spec.Strategy.Type, appsv1.RecreateDeploymentStrategyType, appsv1.RollingUpdateDeploymentStrategyType)
	switch {
	case rolling == nil:
	case spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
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
func DeploymentStatus(d, _ *appsv1.Deployment) field.ErrorList {
	s := &d.Status
	return replicaCounts(s.Replicas, s.ReadyReplicas, s.AvailableReplicas, tally{"updatedReplicas", s.UpdatedReplicas})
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
	return replicaCounts(s.Replicas, s.ReadyReplicas, s.AvailableReplicas, tally{"fullyLabeledReplicas", s.FullyLabeledReplicas})
}

// ReplicationController checks a ReplicationController.
func ReplicationController(rc *corev1.ReplicationController) field.ErrorList {
	var r report
	nonNegativeIfSet(&r, specPath.Child("replicas"), rc.Spec.Replicas)
	if len(rc.Spec.Selector) == 0 {
		r.required(selectorPath, "")
	}
	if rc.Spec.Template == nil {
		r.required(templatePath, "")
		return r.errs
	}
	// One that was stored with a selector that no label can match must still lose its finalizers.
	if _, malformed := labels.ValidatedSelectorFromSet(rc.Spec.Selector); malformed == nil || rc.DeletionTimestamp == nil {
		r.matches(specPath, labels.SelectorFromValidatedSet(rc.Spec.Selector), rc.Spec.Template)
	}
	r.lastingTemplate("ReplicationController", rc.Spec.Template, rc.Spec.MinReadySeconds)
	return r.errs
}

// ReplicationControllerStatus checks a write to a ReplicationController's status.
func ReplicationControllerStatus(rc, _ *corev1.ReplicationController) field.ErrorList {
	s := &rc.Status
	return replicaCounts(s.Replicas, s.ReadyReplicas, s.AvailableReplicas, tally{"fullyLabeledReplicas", s.FullyLabeledReplicas})
}

// StatefulSet checks a StatefulSet.
func StatefulSet(set *appsv1.StatefulSet) field.ErrorList {
	var r report
	spec := &set.Spec
	nonNegativeIfSet(&r, specPath.Child("replicas"), spec.Replicas)
	r.may(specPath.Child("serviceName"), spec.ServiceName, dnsLabel)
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
	r.keepsRunning("statefulset", spec.Selector, withClaims(&r, spec), spec.MinReadySeconds)
	return r.errs
}

// withClaims checks the claim templates, and returns the pod template with the volumes that they add.
func withClaims(r *report, spec *appsv1.StatefulSetSpec) *corev1.PodTemplateSpec {
	template, claimed := spec.Template, seen[string]{}
	template.Spec.Volumes = nil
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		r.claimSpec(specPath.Child("volumeClaimTemplates").Index(i).Child("spec"), &claim.Spec)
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
func StatefulSetStatus(set, _ *appsv1.StatefulSet) field.ErrorList {
	s := &set.Status
	return replicaCounts(s.Replicas, s.ReadyReplicas, s.AvailableReplicas,
		tally{"currentReplicas", s.CurrentReplicas}, tally{"updatedReplicas", s.UpdatedReplicas})
}

// DaemonSet checks a DaemonSet.
func DaemonSet(ds *appsv1.DaemonSet) field.ErrorList {
	var r report
	spec := &ds.Spec
	r.keepsRunning("daemonset", spec.Selector, &spec.Template, spec.MinReadySeconds)
	nonNegativeIfSet(&r, specPath.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	at := specPath.Child("updateStrategy")
	oneOf(&r, at, spec.UpdateStrategy.Type, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	if rolling := spec.UpdateStrategy.RollingUpdate; spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		at = at.Child("rollingUpdate")
		unavailable, surge := r.share(at.Child("maxUnavailable"), rolling.MaxUnavailable, true), r.share(at.Child("maxSurge"), rolling.MaxSurge, true)
		if unavailable != 0 && surge != 0 {
			r.invalid(at.Child("maxSurge"), rolling.MaxSurge, "may not be set when maxUnavailable is non-zero")
		} else if unavailable == 0 && surge == 0 {
			r.required(at.Child("maxUnavailable"), "cannot be 0 when maxSurge is 0")
		}
	}
	return r.errs
}

// DaemonSetUpdate keeps the selector.
func DaemonSetUpdate(ds, old *appsv1.DaemonSet) field.ErrorList {
	return check(func(r *report) { immutable(r, selectorPath, ds.Spec.Selector, old.Spec.Selector) })
}

// DaemonSetStatus checks a write to a DaemonSet's status.
func DaemonSetStatus(ds, _ *appsv1.DaemonSet) field.ErrorList {
	s := &ds.Status
	return check(func(r *report) {
		r.counts(tally{"currentNumberScheduled", s.CurrentNumberScheduled}, tally{"numberMisscheduled", s.NumberMisscheduled},
			tally{"desiredNumberScheduled", s.DesiredNumberScheduled}, tally{"numberReady", s.NumberReady},
			tally{"updatedNumberScheduled", s.UpdatedNumberScheduled}, tally{"numberAvailable", s.NumberAvailable},
			tally{"numberUnavailable", s.NumberUnavailable})
	})
}

// ControllerRevision checks a ControllerRevision.
func ControllerRevision(revision *appsv1.ControllerRevision) field.ErrorList {
	return check(func(r *report) {
		if revision.Data.Raw == nil {
			r.required(field.NewPath("data"), "data is mandatory")
		}
		nonNegative(r, field.NewPath("revision"), revision.Revision)
	})
}

// ControllerRevisionUpdate keeps the data.
func ControllerRevisionUpdate(revision, old *appsv1.ControllerRevision) field.ErrorList {
	return check(func(r *report) { immutable(r, field.NewPath("data"), revision.Data, old.Data) })
}
