package kinds

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// scalable declares the scale subresource of a kind whose parts can be pointed at.
func scalable[T resource.Object](parts func(T) (wanted *int32, observed int32, selector *metav1.LabelSelector)) *resource.Scale[T] {
	return &resource.Scale[T]{
		Get: func(o T) (int32, int32, string, error) {
			wanted, observed, selector := parts(o)
			if selector == nil {
				return *wanted, observed, "", nil
			}
			parsed, err := metav1.LabelSelectorAsSelector(selector)
			if err != nil {
				return 0, 0, "", err
			}
			return *wanted, observed, parsed.String(), nil
		},
		Set: func(o T, replicas int32) error {
			wanted, _, _ := parts(o)
			*wanted = replicas
			return nil
		},
	}
}

// Deployments declares the Deployment.
var Deployments = resource.Declare(resource.Spec[*appsv1.Deployment]{
	Names:          in("all", namespaced(appsv1.SchemeGroupVersion, "Deployment", "deployments", "deploy")),
	Default:        defaults.Deployment,
	Trim:           func(o *appsv1.Deployment) { defaults.TrimTemplate(&o.Spec.Template) },
	Validate:       validate.Deployment,
	ValidateUpdate: validate.DeploymentUpdate,
	Warnings: func(o *appsv1.Deployment) []string {
		return validate.WorkloadWarnings(o.Name, &o.Spec.Template, "spec", "template")
	},
	UpdateWarnings: whenChanged(func(o *appsv1.Deployment) []string {
		return validate.TemplateWarnings(&o.Spec.Template, "spec", "template")
	}),
	// Its annotations are copied to its ReplicaSets, so they count as a change.
	Changed: func(o, old *appsv1.Deployment) bool {
		return specChanged(o, old) || !maps.Equal(o.Annotations, old.Annotations)
	},
	Status: &resource.Status[*appsv1.Deployment]{
		KeepsLabels: true,
		Validate:    validate.DeploymentStatus,
	},
	Scale: scalable(func(o *appsv1.Deployment) (*int32, int32, *metav1.LabelSelector) {
		return o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector
	}),
	Columns: workloadTable(
		func(o *appsv1.Deployment) *corev1.PodTemplateSpec { return &o.Spec.Template },
		func(o *appsv1.Deployment) *metav1.LabelSelector { return o.Spec.Selector },
		text("Ready", func(o *appsv1.Deployment) string { return ratio(o.Status.ReadyReplicas, *o.Spec.Replicas) }),
		count("Up-to-date", func(o *appsv1.Deployment) int32 { return o.Status.UpdatedReplicas }),
		count("Available", func(o *appsv1.Deployment) int32 { return o.Status.AvailableReplicas }),
	),
})

// ReplicaSets declares the ReplicaSet.
var ReplicaSets = resource.Declare(resource.Spec[*appsv1.ReplicaSet]{
	Names:          in("all", namespaced(appsv1.SchemeGroupVersion, "ReplicaSet", "replicasets", "rs")),
	Default:        defaults.ReplicaSet,
	Trim:           func(o *appsv1.ReplicaSet) { defaults.TrimTemplate(&o.Spec.Template) },
	Validate:       validate.ReplicaSet,
	ValidateUpdate: validate.ReplicaSetUpdate,
	Warnings: func(o *appsv1.ReplicaSet) []string {
		return validate.WorkloadWarnings(o.Name, &o.Spec.Template, "spec", "template")
	},
	UpdateWarnings: whenChanged(func(o *appsv1.ReplicaSet) []string {
		return validate.TemplateWarnings(&o.Spec.Template, "spec", "template")
	}),
	Changed: specChanged[*appsv1.ReplicaSet],
	Status: &resource.Status[*appsv1.ReplicaSet]{
		Validate: validate.ReplicaSetStatus,
	},
	Scale: scalable(func(o *appsv1.ReplicaSet) (*int32, int32, *metav1.LabelSelector) {
		return o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector
	}),
	Fields: map[string]func(*appsv1.ReplicaSet) string{
		"status.replicas": func(o *appsv1.ReplicaSet) string { return strconv.Itoa(int(o.Status.Replicas)) },
	},
	Columns: workloadTable(
		func(o *appsv1.ReplicaSet) *corev1.PodTemplateSpec { return &o.Spec.Template },
		func(o *appsv1.ReplicaSet) *metav1.LabelSelector { return o.Spec.Selector },
		number("Desired", func(o *appsv1.ReplicaSet) int32 { return *o.Spec.Replicas }),
		number("Current", func(o *appsv1.ReplicaSet) int32 { return o.Status.Replicas }),
		number("Ready", func(o *appsv1.ReplicaSet) int32 { return o.Status.ReadyReplicas }),
	),
})

// ReplicationControllers declares the ReplicationController.
var ReplicationControllers = resource.Declare(resource.Spec[*corev1.ReplicationController]{
	Names:    in("all", namespaced(corev1.SchemeGroupVersion, "ReplicationController", "replicationcontrollers", "rc")),
	Rules:    resource.Rules{OrphanByDefault: true},
	Default:  defaults.ReplicationController,
	Trim:     func(o *corev1.ReplicationController) { defaults.TrimTemplate(o.Spec.Template) },
	Validate: validate.ReplicationController,
	Warnings: func(o *corev1.ReplicationController) []string {
		return validate.WorkloadWarnings(o.Name, o.Spec.Template, "spec", "template")
	},
	UpdateWarnings: whenChanged(func(o *corev1.ReplicationController) []string {
		return validate.TemplateWarnings(o.Spec.Template, "spec", "template")
	}),
	Changed: specChanged[*corev1.ReplicationController],
	Status: &resource.Status[*corev1.ReplicationController]{
		Validate: validate.ReplicationControllerStatus,
	},
	Scale: scalable(func(o *corev1.ReplicationController) (*int32, int32, *metav1.LabelSelector) {
		return o.Spec.Replicas, o.Status.Replicas, &metav1.LabelSelector{MatchLabels: o.Spec.Selector}
	}),
	Fields: map[string]func(*corev1.ReplicationController) string{
		"status.replicas": func(o *corev1.ReplicationController) string { return strconv.Itoa(int(o.Status.Replicas)) },
	},
	Columns: workloadTable(
		func(o *corev1.ReplicationController) *corev1.PodTemplateSpec {
			return cmp.Or(o.Spec.Template, &corev1.PodTemplateSpec{})
		},
		func(o *corev1.ReplicationController) *metav1.LabelSelector {
			return &metav1.LabelSelector{MatchLabels: o.Spec.Selector}
		},
		number("Desired", func(o *corev1.ReplicationController) int32 { return *o.Spec.Replicas }),
		number("Current", func(o *corev1.ReplicationController) int32 { return o.Status.Replicas }),
		number("Ready", func(o *corev1.ReplicationController) int32 { return o.Status.ReadyReplicas }),
	),
})

// StatefulSets declares the StatefulSet.
var StatefulSets = resource.Declare(resource.Spec[*appsv1.StatefulSet]{
	Names:          in("all", namespaced(appsv1.SchemeGroupVersion, "StatefulSet", "statefulsets", "sts")),
	Rules:          resource.Rules{ValidName: apivalidation.NameIsDNSLabel},
	Default:        defaults.StatefulSet,
	Trim:           defaults.TrimStatefulSet,
	Restore:        defaults.NameClaimTemplates,
	Validate:       validate.StatefulSet,
	ValidateCreate: validate.NewStatefulSet,
	ValidateUpdate: validate.StatefulSetUpdate,
	Warnings:       validate.StatefulSetWarnings,
	Changed:        specChanged[*appsv1.StatefulSet],
	Status: &resource.Status[*appsv1.StatefulSet]{
		Validate: validate.StatefulSetStatus,
	},
	Scale: scalable(func(o *appsv1.StatefulSet) (*int32, int32, *metav1.LabelSelector) {
		return o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector
	}),
	Columns: workloadTable(
		func(o *appsv1.StatefulSet) *corev1.PodTemplateSpec { return &o.Spec.Template }, nil,
		text("Ready", func(o *appsv1.StatefulSet) string { return ratio(o.Status.ReadyReplicas, *o.Spec.Replicas) }),
	),
})

// DaemonSets declares the DaemonSet.
var DaemonSets = resource.Declare(resource.Spec[*appsv1.DaemonSet]{
	Names: in("all", namespaced(appsv1.SchemeGroupVersion, "DaemonSet", "daemonsets", "ds")),
	Default: func(o *appsv1.DaemonSet) {
		defaults.DaemonSet(o)
		setTemplateGeneration(o, templateGeneration(o))
	},
	Trim: func(o *appsv1.DaemonSet) { defaults.TrimTemplate(&o.Spec.Template) },
	PrepareCreate: func(o *appsv1.DaemonSet, _ time.Time) {
		setTemplateGeneration(o, max(templateGeneration(o), 1))
	},
	PrepareUpdate: func(o, old *appsv1.DaemonSet, _ time.Time) {
		generation := templateGeneration(old)
		if !resource.SemanticEqual(&o.Spec.Template, &old.Spec.Template) {
			generation++
		}
		setTemplateGeneration(o, generation)
	},
	Validate:       validate.DaemonSet,
	ValidateUpdate: validate.DaemonSetUpdate,
	Warnings: func(o *appsv1.DaemonSet) []string {
		return validate.TemplateWarnings(&o.Spec.Template, "spec", "template")
	},
	Changed: specChanged[*appsv1.DaemonSet],
	Status: &resource.Status[*appsv1.DaemonSet]{
		Validate: validate.DaemonSetStatus,
	},
	Columns: workloadTable(
		func(o *appsv1.DaemonSet) *corev1.PodTemplateSpec { return &o.Spec.Template },
		func(o *appsv1.DaemonSet) *metav1.LabelSelector { return o.Spec.Selector },
		number("Desired", func(o *appsv1.DaemonSet) int32 { return o.Status.DesiredNumberScheduled }),
		number("Current", func(o *appsv1.DaemonSet) int32 { return o.Status.CurrentNumberScheduled }),
		number("Ready", func(o *appsv1.DaemonSet) int32 { return o.Status.NumberReady }),
		number("Up-to-date", func(o *appsv1.DaemonSet) int32 { return o.Status.UpdatedNumberScheduled }),
		number("Available", func(o *appsv1.DaemonSet) int32 { return o.Status.NumberAvailable }),
		text("Node Selector", func(o *appsv1.DaemonSet) string { return labels.FormatLabels(o.Spec.Template.Spec.NodeSelector) }),
	),
})

// templateGeneration is zero where the annotation is absent or no number.
func templateGeneration(ds *appsv1.DaemonSet) int {
	generation, _ := strconv.Atoi(ds.Annotations[appsv1.DeprecatedTemplateGeneration])
	return generation
}

func setTemplateGeneration(ds *appsv1.DaemonSet, generation int) {
	if _, err := strconv.Atoi(cmp.Or(ds.Annotations[appsv1.DeprecatedTemplateGeneration], "0")); err != nil {
		return // for validation to refuse
	}
	ds.Annotations = labels.Merge(ds.Annotations, labels.Set{appsv1.DeprecatedTemplateGeneration: strconv.Itoa(generation)})
}

// ControllerRevisions declares the ControllerRevision.
var ControllerRevisions = resource.Declare(resource.Spec[*appsv1.ControllerRevision]{
	Names:          namespaced(appsv1.SchemeGroupVersion, "ControllerRevision", "controllerrevisions"),
	Validate:       validate.ControllerRevision,
	ValidateUpdate: validate.ControllerRevisionUpdate,
	Columns: table(
		text("Controller", func(o *appsv1.ControllerRevision) string {
			owner := metav1.GetControllerOfNoCopy(o)
			if owner == nil {
				return none
			}
			return strings.ToLower(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()) + "/" + owner.Name
		}),
		count("Revision", func(o *appsv1.ControllerRevision) int64 { return o.Revision }),
	),
})
