package plane

import (
	"context"
	"net/http"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// impersonatePart has a part that was given an administrator's kubeconfig act in the parts' group too,
// since that is how the apiserver knows it for one.
func (l *remoteCluster) impersonatePart(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	review := &authenticationv1.SelfSubjectReview{}
	request := kube.Request{Method: http.MethodPost, Path: "/apis/authentication.k8s.io/v1/selfsubjectreviews", Object: review}
	if l.client.Do(ctx, request, review) != nil {
		return // it runs as whoever it is
	}
	if user := review.Status.UserInfo; slices.Contains(user.Groups, identity.Masters) && !slices.Contains(user.Groups, identity.Parts) {
		l.config.Impersonate = rest.ImpersonationConfig{UserName: user.Username, Groups: append(user.Groups, identity.Parts)}
	}
}
