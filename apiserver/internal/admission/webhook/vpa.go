package webhook

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/advice"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// vpaWebhook answers the vertical pod autoscaler's admission webhook from the store. So each
// apiserver gives new pods their requests, wherever the controllers run.
type vpaWebhook struct {
	Registry *registry.Registry
	Catalog  *rest.Catalog
}

// Review answers for a new pod.
func (w vpaWebhook) Review(ctx context.Context, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	// The pod's owner, or the recommendation, may have come through another apiserver.
	if len(w.autoscalers(request.Namespace)) > 0 {
		if err := w.Registry.Sync(ctx); err != nil {
			return nil, err
		}
	}
	return advice.Review(w, request)
}

func (w vpaWebhook) autoscalers(namespace string) []*vpav1.VerticalPodAutoscaler {
	return registry.List[*vpav1.VerticalPodAutoscaler](w.Registry, kinds.VerticalPodAutoscalers, namespace)
}

// Targeting implements advice.Cluster.
func (w vpaWebhook) Targeting(namespace, key string) (found []*vpav1.VerticalPodAutoscaler) {
	for _, a := range w.autoscalers(namespace) {
		if advice.TargetKey(a) == key {
			found = append(found, a)
		}
	}
	return found
}

// Lookup implements advice.Cluster.
func (w vpaWebhook) Lookup(apiVersion, kind string, key kube.Key) (metav1.Object, bool) {
	wanted := schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind()
	for _, res := range w.Catalog.Resources() {
		if res.GVK().GroupKind() != wanted {
			continue
		}
		if !res.Namespaced {
			key.Namespace = ""
		}
		return registry.Cached[resource.Object](w.Registry, res.Stored(), key) // metadata needs no conversion
	}
	return nil, false
}

// LimitRanges implements advice.Cluster.
func (w vpaWebhook) LimitRanges(namespace string) []*corev1.LimitRange {
	return registry.List[*corev1.LimitRange](w.Registry, kinds.LimitRanges, namespace)
}
