package admission

import (
	"context"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// certificateApproval lets a user approve or deny a request only if they may approve for its signer.
func certificateApproval(c Cluster) plugin {
	return plugin{validate: func(_ context.Context, a *registry.Admission) error {
		old, ok := a.Old.(*certificatesv1.CertificateSigningRequest)
		if ok && a.Subresource == "approval" && !c.mayUseSigner(a, "approve", old.Spec.SignerName) {
			return forbidden(a, "user not permitted to approve requests with signerName %q", old.Spec.SignerName)
		}
		return nil
	}}
}

// mayUseSigner reports whether the caller has a verb on a signer, or on all those of its domain.
func (c Cluster) mayUseSigner(a *registry.Admission, verb, signer string) bool {
	domain, _, _ := strings.Cut(signer, "/")
	return slices.ContainsFunc([]string{signer, domain + "/*"}, func(name string) bool {
		return c.Roles.Allows(&request.Info{User: a.Caller.User, Verb: verb, Group: certificatesv1.GroupName, Resource: "signers", Name: name})
	})
}
