package address

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Claim reports whether the named Lease in kube-system belongs to the claimant, creating it if
// there is none. Such a Lease never expires.
func Claim(ctx context.Context, leases kube.CachedClient[*coordinationv1.Lease], name, claimant string) (bool, error) {
	key := kube.Key{Namespace: metav1.NamespaceSystem, Name: name}
	if lease, ok := leases.Get(key); ok {
		return holder(lease) == claimant, nil
	}
	lease, err := leases.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &claimant},
	})
	if apierrors.IsAlreadyExists(err) {
		lease, err = leases.API.Get(ctx, key)
	}
	return err == nil && holder(lease) == claimant, err
}

func holder(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }
