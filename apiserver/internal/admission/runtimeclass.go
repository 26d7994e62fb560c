package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// runtimeClass gives a pod the overhead and the choice of nodes that its runtime has.
func runtimeClass(c Cluster) plugin {
	return plugin{mutate: onCreate(c.applyRuntimeClass)}
}

func (c Cluster) applyRuntimeClass(ctx context.Context, a *registry.Admission, pod *corev1.Pod) error {
	spec := &pod.Spec
	if spec.RuntimeClassName == nil {
		return nil
	}
	class, err := registry.Find[*nodev1.RuntimeClass](ctx, c.Registry, kinds.RuntimeClasses, kube.Key{Name: *spec.RuntimeClassName})
	if apierrors.IsNotFound(err) {
		return forbidden(a, "pod rejected: RuntimeClass %q not found", *spec.RuntimeClassName)
	} else if err != nil {
		return err
	}
	class = class.DeepCopy()
	overhead := ptr.Deref(class.Overhead, nodev1.Overhead{}).PodFixed
	if len(spec.Overhead) > 0 && !resource.SemanticEqual(spec.Overhead, overhead) {
		return forbidden(a, "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead")
	}
	spec.Overhead = overhead
	if class.Scheduling == nil {
		return nil
	}
	if labels.Conflicts(spec.NodeSelector, class.Scheduling.NodeSelector) {
		return forbidden(a, "conflict: the nodeSelector of RuntimeClass %s contradicts the pod's", class.Name)
	}
	spec.NodeSelector = labels.Merge(spec.NodeSelector, class.Scheduling.NodeSelector)
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		}
	}
	return nil
}
