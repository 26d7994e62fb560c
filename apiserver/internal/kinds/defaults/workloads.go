package defaults

import (
	"maps"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const revisionHistory = 10

// CPUPercent is what an autoscaler without metrics aims at.
const CPUPercent = 80

// Deployment fills in a Deployment.
func Deployment(d *appsv1.Deployment) {
	spec := &d.Spec
	pointer(&spec.Replicas, 1)
	pointer(&spec.RevisionHistoryLimit, revisionHistory)
	pointer(&spec.ProgressDeadlineSeconds, 600)
	value(&spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		pointer(&spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		pointer(&spec.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
		pointer(&spec.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
	}
	PodSpec(&spec.Template.Spec)
	d.Status.TerminatingReplicas = nil
}

// ReplicaSet fills in a ReplicaSet.
func ReplicaSet(rs *appsv1.ReplicaSet) {
	pointer(&rs.Spec.Replicas, 1)
	PodSpec(&rs.Spec.Template.Spec)
	rs.Status.TerminatingReplicas = nil
}

// ReplicationController fills in a ReplicationController.
func ReplicationController(rc *corev1.ReplicationController) {
	pointer(&rc.Spec.Replicas, 1)
	template := rc.Spec.Template
	if template == nil {
		return
	}
	PodSpec(&template.Spec)
	if len(rc.Spec.Selector) == 0 {
		rc.Spec.Selector = maps.Clone(template.Labels)
	}
	if len(rc.Labels) == 0 {
		rc.Labels = maps.Clone(template.Labels)
	}
}

// DaemonSet fills in a DaemonSet.
func DaemonSet(ds *appsv1.DaemonSet) {
	strategy := &ds.Spec.UpdateStrategy
	value(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		pointer(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		pointer(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
	}
	if rolling := strategy.RollingUpdate; rolling != nil {
		pointer(&rolling.MaxUnavailable, intstr.FromInt32(0))
		pointer(&rolling.MaxSurge, intstr.FromInt32(0))
	}
	pointer(&ds.Spec.RevisionHistoryLimit, revisionHistory)
	PodSpec(&ds.Spec.Template.Spec)
}

// StatefulSet fills in a StatefulSet.
func StatefulSet(set *appsv1.StatefulSet) {
	spec := &set.Spec
	pointer(&spec.Replicas, 1)
	pointer(&spec.RevisionHistoryLimit, revisionHistory)
	value(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	if spec.UpdateStrategy.Type == "" {
		spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		pointer(&spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if rolling := spec.UpdateStrategy.RollingUpdate; rolling != nil && spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType {
		pointer(&rolling.Partition, 0)
	}
	pointer(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	value(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	value(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	PodSpec(&spec.Template.Spec)
	for i := range spec.VolumeClaimTemplates {
		Claim(&spec.VolumeClaimTemplates[i])
	}
	NameClaimTemplates(set)
}

// NameClaimTemplates gives a StatefulSet's claim templates their version and kind.
func NameClaimTemplates(set *appsv1.StatefulSet) {
	for i := range set.Spec.VolumeClaimTemplates {
		claim := &set.Spec.VolumeClaimTemplates[i]
		claim.APIVersion, claim.Kind = "v1", "PersistentVolumeClaim"
	}
}

// Job fills in a Job. The template of a CronJob gets none of this until it becomes one.
func Job(job *batchv1.Job) {
	spec := &job.Spec
	if spec.Parallelism == nil {
		pointer(&spec.Completions, 1)
	}
	pointer(&spec.Parallelism, 1)
	if spec.BackoffLimitPerIndex != nil {
		pointer(&spec.BackoffLimit, math.MaxInt32)
	}
	pointer(&spec.BackoffLimit, 6)
	pointer(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	pointer(&spec.Suspend, false)
	pointer(&spec.ManualSelector, false)
	if spec.PodFailurePolicy != nil {
		pointer(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	pointer(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	if len(job.Labels) == 0 {
		job.Labels = spec.Template.Labels // the very map, by which a new Job is known to have none of its own
	}
	jobSpec(spec)
}

func jobSpec(spec *batchv1.JobSpec) {
	PodSpec(&spec.Template.Spec)
	if spec.PodFailurePolicy == nil {
		return
	}
	Absent(&spec.PodFailurePolicy.Rules)
	for _, rule := range spec.PodFailurePolicy.Rules {
		for i := range rule.OnPodConditions {
			value(&rule.OnPodConditions[i].Status, corev1.ConditionTrue)
		}
	}
}

// CronJob fills in a CronJob.
func CronJob(cron *batchv1.CronJob) {
	value(&cron.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
	pointer(&cron.Spec.Suspend, false)
	pointer(&cron.Spec.SuccessfulJobsHistoryLimit, 3)
	pointer(&cron.Spec.FailedJobsHistoryLimit, 1)
	jobSpec(&cron.Spec.JobTemplate.Spec)
}

// HorizontalPodAutoscaler fills in a HorizontalPodAutoscaler.
func HorizontalPodAutoscaler(hpa *autoscalingv2.HorizontalPodAutoscaler) {
	pointer(&hpa.Spec.MinReplicas, 1)
	if len(hpa.Spec.Metrics) == 0 {
		hpa.Spec.Metrics = []autoscalingv2.MetricSpec{CPUTarget(CPUPercent)}
	}
	Absent(&hpa.Status.CurrentMetrics)
	behavior := hpa.Spec.Behavior
	if behavior == nil {
		return
	}
	doubling := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
	fourPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}
	scalingRules(&behavior.ScaleUp, fourPods, doubling)
	scalingRules(&behavior.ScaleDown, doubling)
	pointer(&behavior.ScaleUp.StabilizationWindowSeconds, 0)
}

// CPUTarget returns the metric that aims at a percentage of the CPU requested.
func CPUTarget(percent int32) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
		Name:   corev1.ResourceCPU,
		Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &percent},
	}}
}

func scalingRules(field **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	pointer(field, autoscalingv2.HPAScalingRules{})
	rules := *field
	pointer(&rules.SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if rules.Policies == nil {
		rules.Policies = policies
	}
	rules.Tolerance = nil
}
