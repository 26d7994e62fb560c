// Package policystatus checks the expressions of each ValidatingAdmissionPolicy against the schemas of the
// kinds that it names, and puts what it finds in the policy's status. That changes no verdict.
package policystatus

import (
	"context"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// Register adds the controller. It hears of policies from the inventory, so that a cluster without any
// pays for no watch.
func Register(r *runner.Runner, kinds *inventory.Inventory) {
	policies := kube.For(r.Client, kube.AdmissionPolicies)
	queue := r.Queue(1, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		policy, err := policies.Get(ctx, key)
		if err != nil || policy.Status.ObservedGeneration >= policy.Generation {
			return 0, kube.IgnoreNotFound(err)
		}
		client, err := discovery.NewDiscoveryClientForConfig(r.Config)
		if err != nil {
			return 0, err
		}
		objects, params, err := typesOf(ctx, client, &policy.Spec)
		if err != nil {
			return 0, err
		}
		warnings, err := check(&policy.Spec, objects, params)
		if err != nil {
			return 0, err
		}
		policy.Status.ObservedGeneration, policy.Status.TypeChecking = policy.Generation, &registrationv1.TypeChecking{ExpressionWarnings: warnings}
		_, err = policies.Update(ctx, policy, "status")
		return 0, kube.IgnoreNotFound(err)
	})
	kinds.OnChange(func(kind *inventory.Kind, _, current metav1.Object) {
		if current != nil && kind.GroupVersionResource == kube.AdmissionPolicies.GroupVersionResource {
			queue.AddObject(current)
		}
	})
}
