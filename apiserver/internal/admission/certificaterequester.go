package admission

import (
	"context"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// certificateRequester records who asks for a certificate, whatever the request says.
func certificateRequester(Cluster) plugin {
	return plugin{mutate: onCreate(noteRequester)}
}

func noteRequester(_ context.Context, a *registry.Admission, request *certificatesv1.CertificateSigningRequest) error {
	user, spec := a.Caller.User, &request.Spec
	spec.Username, spec.UID, spec.Groups, spec.Extra = user.Name, user.UID, user.Groups, map[string]certificatesv1.ExtraValue{}
	for key, values := range user.Extra {
		spec.Extra[key] = values
	}
	return nil
}
