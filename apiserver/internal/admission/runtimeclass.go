package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// runtimeClass gives a pod the overhead and the choice of nodes that its runtime has.
func runtimeClass(c Cluster) plugin {
	return plugin{mutate: onCreate(c.applyRuntimeClass), validate: onCreate(c.checkOverhead)}
}

// runtimeOf returns a copy of a pod's class, which is empty if the pod names none.
func (c Cluster) runtimeOf(ctx context.Context, a *registry.Admission, pod *corev1.Pod) (*nodev1.RuntimeClass, error) {
	name := pod.Spec.RuntimeClassName
	if name == nil {
		return &nodev1.RuntimeClass{}, nil
	}
	// Upstream asks itself for the class, and passes on what its client says of such a name.
	if *name == "" {
		return nil, errors.New("resource name may not be empty")
	} else if complaints := content.IsPathSegmentName(*name); complaints != nil {
		return nil, fmt.Errorf("invalid resource name %q: %v", *name, complaints)
	}
	class, err := registry.Find[*nodev1.RuntimeClass](ctx, c.Registry, kinds.RuntimeClasses, kube.Key{Name: *name})
	if apierrors.IsNotFound(err) {
		return nil, forbidden(a, "pod rejected: RuntimeClass %q not found", *name)
	}
	return class.DeepCopy(), err
}

func (c Cluster) checkOverhead(ctx context.Context, a *registry.Admission, pod *corev1.Pod) error {
	switch class, err := c.runtimeOf(ctx, a, pod); {
	case err != nil:
		return err
	case class.Overhead == nil && pod.Spec.Overhead != nil:
		return forbidden(a, "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead")
	case class.Overhead != nil && !resource.SemanticEqual(pod.Spec.Overhead, class.Overhead.PodFixed):
		return forbidden(a, "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead")
	}
	return nil
}

func (c Cluster) applyRuntimeClass(ctx context.Context, a *registry.Admission, pod *corev1.Pod) error {
	spec := &pod.Spec
	class, err := c.runtimeOf(ctx, a, pod)
	if err != nil {
		return err
	}
	if class.Overhead != nil && len(spec.Overhead) == 0 {
		spec.Overhead = class.Overhead.PodFixed
	} else if class.Overhead != nil && !resource.SemanticEqual(spec.Overhead, class.Overhead.PodFixed) {
		return c.checkOverhead(ctx, a, pod)
	}
	if class.Scheduling == nil {
		return nil
	}
	for key, value := range class.Scheduling.NodeSelector {
		if own, ok := spec.NodeSelector[key]; ok && own != value {
			return forbidden(a, "conflict: runtimeClass.scheduling.nodeSelector[%s] = %s; pod.spec.nodeSelector[%[1]s] = %[3]s", key, value, own)
		}
	}
	spec.NodeSelector = labels.Merge(spec.NodeSelector, class.Scheduling.NodeSelector)
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		}
	}
	return nil
}
