package subresource

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
)

// Bindings returns pods/binding, and the older resource bindings that does the same.
func Bindings(r *registry.Registry) []rest.Endpoint {
	names := resource.Names{Version: "v1", Kind: "Binding", Plural: "bindings", Namespaced: true}
	through := func(res *resource.Resource) func(*rest.Call, *corev1.Binding) error {
		return func(c *rest.Call, b *corev1.Binding) error { return bind(r, c, c.Op(res), b) }
	}
	return []rest.Endpoint{
		rest.Action(kinds.Pods, "binding", names.GVK(), through(kinds.Pods)),
		rest.Post(names, "", names.GVK(), through(resource.Declare(resource.Spec[*corev1.Binding]{Names: names}))),
	}
}

func bind(r *registry.Registry, c *rest.Call, op registry.Op, b *corev1.Binding) error {
	if cmp.Or(c.Name, b.Name) != b.Name {
		return apierrors.NewBadRequest("name in URL does not match name in Binding object")
	}
	name := b.Name
	b.Namespace = c.Namespace
	b, err := registry.Review(c.Context(), r, op, b, validateBinding)
	if err != nil {
		return err
	}
	op.Resource, op.Subresource, op.Key.Name = kinds.Pods, "binding", name
	_, err = registry.Rewrite(c.Context(), r, op, func(pod *corev1.Pod) error {
		if err := bindable(pod, b); err != nil {
			return apierrors.NewConflict(schema.GroupResource{Resource: "pods/binding"}, pod.Name, err)
		}
		assign(pod, b, metav1.NewTime(r.Clock.Now()))
		return nil
	})
	if err != nil {
		return err
	}
	return c.Succeed(http.StatusCreated, nil)
}

func validateBinding(b *corev1.Binding) error {
	var errs field.ErrorList
	if cmp.Or(b.Target.Kind, "Node") != "Node" {
		errs = append(errs, field.NotSupported(field.NewPath("target", "kind"), b.Target.Kind, []string{"Node", "<empty>"}))
	}
	if b.Target.Name == "" {
		errs = append(errs, field.Required(field.NewPath("target", "name"), ""))
	}
	return errs.ToAggregate() // upstream answers these with a plain 500
}

func bindable(pod *corev1.Pod, b *corev1.Binding) error {
	switch {
	case b.UID != "" && b.UID != pod.UID:
		return fmt.Errorf("Precondition failed: UID in precondition: %s, UID in object meta: %s", b.UID, pod.UID)
	case b.ResourceVersion != "" && b.ResourceVersion != pod.ResourceVersion:
		return fmt.Errorf("Precondition failed: ResourceVersion in precondition: %s, ResourceVersion in object meta: %s", b.ResourceVersion, pod.ResourceVersion)
	case pod.DeletionTimestamp != nil:
		return fmt.Errorf("pod %s is being deleted, cannot be assigned to a host", pod.Name)
	case pod.Spec.NodeName != "":
		return fmt.Errorf("pod %s is already assigned to node %q", pod.Name, pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return fmt.Errorf("pod %s has non-empty .spec.schedulingGates", pod.Name)
	}
	return nil
}

func assign(pod *corev1.Pod, b *corev1.Binding, now metav1.Time) {
	pod.Spec.NodeName = b.Target.Name
	if len(b.Annotations) > 0 && pod.Annotations == nil {
		pod.Annotations = map[string]string{}
	}
	maps.Copy(pod.Annotations, b.Annotations)
	scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: now}
	conditions := pod.Status.Conditions
	if i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }); i >= 0 {
		conditions[i] = scheduled
	} else {
		pod.Status.Conditions = append(conditions, scheduled)
	}
}
