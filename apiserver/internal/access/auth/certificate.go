package auth

import (
	"fmt"
	"net/http"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/signer"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// ServeCertificate answers controlapi.PathCertificate. It signs only what is stored and approved, so the
// authority's key never leaves the apiserver, and the caller can't choose what it vouches for.
func (a *Authenticator) ServeCertificate(c *rest.Call) error {
	key := kube.Key{Name: c.Query.Get("name")}
	stored, err := registry.Get[*certificatesv1.CertificateSigningRequest](c.Context(), a.registry, kinds.CertificateSigningRequests, key)
	if err != nil {
		return err
	}
	if !signer.Due(stored) {
		return apierrors.NewConflict(kinds.CertificateSigningRequests.GroupResource(), key.Name, fmt.Errorf("it is not an approved request that waits for one of %v", signer.Names))
	}
	asked, err := signer.Accept(&stored.Spec)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	certificate, err := a.authority.SignRequest(asked, &stored.Spec)
	if err != nil {
		return err
	}
	return rest.ReplyJSON(c, http.StatusCreated, string(certificate))
}
