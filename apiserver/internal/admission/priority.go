package admission

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// priority copies a pod's priority from its class, and allows only one class to be the default.
func priority(c Cluster) plugin {
	return plugin{
		mutate:   registry.InTurn(onCreate(c.copyPriority), onWrite(keepPriority)),
		validate: onWrite(c.oneDefaultPriority),
	}
}

func (c Cluster) copyPriority(ctx context.Context, a *registry.Admission, pod *corev1.Pod) (err error) {
	spec := &pod.Spec
	class := &schedulingv1.PriorityClass{}
	if spec.PriorityClassName == "" {
		class = cmp.Or(c.defaultPriority(), class)
	} else if class, err = registry.Find[*schedulingv1.PriorityClass](ctx, c.Registry, kinds.PriorityClasses, kube.Key{Name: spec.PriorityClassName}); apierrors.IsNotFound(err) {
		return forbidden(a, "no PriorityClass with name %s was found", spec.PriorityClassName)
	} else if err != nil {
		return err
	}
	value, policy := class.Value, ptr.Deref(class.PreemptionPolicy, corev1.PreemptLowerPriority)
	if asked := ptr.Deref(spec.Priority, value); asked != value {
		return forbidden(a, "the integer value of priority (%d) must not be provided in pod spec; priority admission controller computed %d from the given PriorityClass name", asked, value)
	}
	if asked := ptr.Deref(spec.PreemptionPolicy, policy); asked != policy {
		return forbidden(a, "the string value of PreemptionPolicy (%s) must not be provided in pod spec; priority admission controller computed %s from the given PriorityClass name", asked, policy)
	}
	spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = class.Name, &value, &policy
	return nil
}

// keepPriority spares an update from repeating what was copied from the class.
func keepPriority(_ context.Context, a *registry.Admission, pod *corev1.Pod) error {
	if old, ok := a.Old.(*corev1.Pod); ok {
		pod.Spec.Priority = cmp.Or(pod.Spec.Priority, old.Spec.Priority)
		pod.Spec.PreemptionPolicy = cmp.Or(pod.Spec.PreemptionPolicy, old.Spec.PreemptionPolicy)
	}
	return nil
}

func (c Cluster) defaultPriority() *schedulingv1.PriorityClass {
	for _, class := range registry.List[*schedulingv1.PriorityClass](c.Registry, kinds.PriorityClasses, "") {
		if class.GlobalDefault {
			return class
		}
	}
	return nil
}

func (c Cluster) oneDefaultPriority(_ context.Context, a *registry.Admission, class *schedulingv1.PriorityClass) error {
	if other := c.defaultPriority(); class.GlobalDefault && other != nil && other.Name != class.Name {
		return forbidden(a, "PriorityClass %s is already marked as default. Only one default can exist", other.Name)
	}
	return nil
}
