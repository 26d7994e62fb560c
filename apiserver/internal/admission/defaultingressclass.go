package admission

import (
	"context"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// defaultIngressClass gives the default class to an Ingress that names none.
func defaultIngressClass(c Cluster) plugin {
	return plugin{mutate: onCreate(c.giveIngressClass)}
}

func (c Cluster) giveIngressClass(_ context.Context, _ *registry.Admission, ingress *networkingv1.Ingress) error {
	if _, annotated := ingress.Annotations["kubernetes.io/ingress.class"]; !annotated && ingress.Spec.IngressClassName == nil {
		ingress.Spec.IngressClassName = newestDefault(c, kinds.IngressClasses, func(class *networkingv1.IngressClass) bool {
			return class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
		})
	}
	return nil
}
