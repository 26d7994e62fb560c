package admission

import (
	"context"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// certificateSigning lets a user answer a request only if they may sign for its signer.
func certificateSigning(c Cluster) plugin {
	return plugin{validate: func(_ context.Context, a *registry.Admission) error {
		old, ok := a.Old.(*certificatesv1.CertificateSigningRequest)
		if !ok || a.Subresource != "status" {
			return nil
		}
		status := a.Object.(*certificatesv1.CertificateSigningRequest).Status
		if !resource.SemanticEqual(&status, &old.Status) && !c.mayUseSigner(a, "sign", old.Spec.SignerName) {
			return forbidden(a, "user not permitted to sign requests with signerName %q", old.Spec.SignerName)
		}
		return nil
	}}
}
