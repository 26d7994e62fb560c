package admission

import (
	"context"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// certificateSubjectRestriction refuses a request for a client certificate of system:masters, which
// no RBAC rule could take back.
func certificateSubjectRestriction(Cluster) plugin { return plugin{validate: onCreate(checkSubject)} }

func checkSubject(_ context.Context, a *registry.Admission, csr *certificatesv1.CertificateSigningRequest) error {
	if csr.Spec.SignerName != certificatesv1.KubeAPIServerClientSignerName {
		return nil
	}
	parsed, err := validate.ParseSigningRequest(csr.Spec.Request)
	if err != nil {
		return forbidden(a, "failed to parse CSR: %v", err)
	}
	if slices.Contains(parsed.Subject.Organization, identity.Masters) {
		return forbidden(a, "use of %s signer with system:masters group is not allowed", csr.Spec.SignerName)
	}
	return nil
}
