package validate

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// Unprivileged refuses the privileged containers of a pod or a template, where the cluster allows none.
func Unprivileged(o resource.Object) field.ErrorList {
	const refusal = "disallowed by cluster policy"
	spec, at := podSpecOf(o)
	if spec == nil {
		return nil
	}
	var r report
	hostProcess := spec.SecurityContext != nil && spec.SecurityContext.WindowsOptions != nil && ptr.Deref(spec.SecurityContext.WindowsOptions.HostProcess, false)
	check := func(list string, i int, security *corev1.SecurityContext) {
		if security == nil {
			return
		}
		hostProcess = hostProcess || security.WindowsOptions != nil && ptr.Deref(security.WindowsOptions.HostProcess, false)
		if ptr.Deref(security.Privileged, false) {
			r.forbidden(at.Child(list).Index(i).Child("securityContext", "privileged"), refusal)
		}
	}
	for i := range spec.Containers {
		check("containers", i, spec.Containers[i].SecurityContext)
	}
	for i := range spec.InitContainers {
		check("initContainers", i, spec.InitContainers[i].SecurityContext)
	}
	for i := range spec.EphemeralContainers {
		check("ephemeralContainers", i, spec.EphemeralContainers[i].SecurityContext)
	}
	if hostProcess {
		r.forbidden(at, "hostProcess containers are "+refusal)
	}
	return r.errs
}

func podSpecOf(o resource.Object) (*corev1.PodSpec, *field.Path) {
	template := specPath.Child("template", "spec")
	switch o := o.(type) {
	case *corev1.Pod:
		return &o.Spec, specPath
	case *corev1.PodTemplate:
		return &o.Template.Spec, field.NewPath("template", "spec")
	case *corev1.ReplicationController:
		if o.Spec.Template != nil {
			return &o.Spec.Template.Spec, template
		}
	case *appsv1.Deployment:
		return &o.Spec.Template.Spec, template
	case *appsv1.ReplicaSet:
		return &o.Spec.Template.Spec, template
	case *appsv1.StatefulSet:
		return &o.Spec.Template.Spec, template
	case *appsv1.DaemonSet:
		return &o.Spec.Template.Spec, template
	case *batchv1.Job:
		return &o.Spec.Template.Spec, template
	case *batchv1.CronJob:
		return &o.Spec.JobTemplate.Spec.Template.Spec, specPath.Child("jobTemplate", "spec", "template", "spec")
	}
	return nil, nil
}
