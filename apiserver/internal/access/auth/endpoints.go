package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Endpoints returns the reviews of authentication.k8s.io, and a service account's token subresource.
func (a *Authenticator) Endpoints() []rest.Endpoint {
	version := authenticationv1.SchemeGroupVersion
	return []rest.Endpoint{
		rest.Review(a.registry, resource.Names{Group: version.Group, Version: version.Version, Kind: "TokenReview", Plural: "tokenreviews"}, a.reviewToken),
		rest.Review(a.registry, resource.Names{Group: version.Group, Version: version.Version, Kind: "SelfSubjectReview", Plural: "selfsubjectreviews"},
			func(c *rest.Call, review *authenticationv1.SelfSubjectReview) error {
				review.CreationTimestamp, review.Status.UserInfo = metav1.NewTime(a.registry.Clock.Now()), UserInfo(c.User)
				return nil
			}),
		rest.Action(kinds.ServiceAccounts, "token", version.WithKind("TokenRequest"), func(c *rest.Call, r *authenticationv1.TokenRequest) error {
			if err := a.issueToken(c, r); err != nil {
				return err
			}
			return c.Reply(http.StatusCreated, r)
		}),
	}
}

// UserInfo returns a user as reviews show it.
func UserInfo(user *request.User) authenticationv1.UserInfo {
	info := authenticationv1.UserInfo{Username: user.Name, UID: user.UID, Groups: user.Groups}
	for key, values := range user.Extra {
		if info.Extra == nil {
			info.Extra = map[string]authenticationv1.ExtraValue{}
		}
		info.Extra[key] = values
	}
	return info
}

func (a *Authenticator) reviewToken(c *rest.Call, review *authenticationv1.TokenReview) error {
	if review.Spec.Token == "" {
		return apierrors.NewBadRequest("token is required for TokenReview in authentication")
	}
	user, audiences, err := a.token(c.Context(), review.Spec.Token, review.Spec.Audiences)
	switch {
	case errors.Is(err, jwt.ErrTokenMalformed):
		review.Status = authenticationv1.TokenReviewStatus{Error: "invalid bearer token"}
	case err != nil:
		review.Status = authenticationv1.TokenReviewStatus{Error: "invalid bearer token: " + err.Error()}
	default:
		review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: UserInfo(user), Audiences: audiences}
	}
	return nil
}

// checkTokenRequest completes and validates the request for a token of an account.
func (a *Authenticator) checkTokenRequest(r *authenticationv1.TokenRequest, account *corev1.ServiceAccount) error {
	if r.UID != "" && r.UID != account.UID {
		return apierrors.NewConflict(schema.GroupResource{Group: authenticationv1.GroupName, Resource: "TokenRequest"}, account.Name,
			fmt.Errorf("the UID in the token request (%s) does not match the UID of the service account (%s)", r.UID, account.UID))
	}
	r.Namespace, r.Name, r.UID, r.Status = account.Namespace, account.Name, account.UID, authenticationv1.TokenRequestStatus{}
	if len(r.Spec.Audiences) == 0 {
		r.Spec.Audiences = slices.Clone(a.options.Audiences)
	}
	defaultLifetime(r) // a webhook may have taken it out
	var problem string
	switch seconds := *r.Spec.ExpirationSeconds; {
	case seconds < 600:
		problem = "may not specify a duration less than 10 minutes"
	case seconds > 1<<32:
		problem = "may not specify a duration larger than 2^32 seconds"
	default:
		return nil
	}
	return apierrors.NewInvalid(r.GroupVersionKind().GroupKind(), "", field.ErrorList{
		field.Invalid(field.NewPath("spec", "expirationSeconds"), *r.Spec.ExpirationSeconds, problem),
	})
}

func defaultLifetime(r *authenticationv1.TokenRequest) {
	if r.Spec.ExpirationSeconds == nil {
		r.Spec.ExpirationSeconds = new(int64(time.Hour / time.Second))
	}
}

func (a *Authenticator) issueToken(c *rest.Call, r *authenticationv1.TokenRequest) error {
	var account *corev1.ServiceAccount
	defaultLifetime(r)
	admitted, err := registry.Review(c.Context(), a.registry, c.Op(kinds.ServiceAccounts), r, func(r *authenticationv1.TokenRequest) (err error) {
		if account, err = registry.Get[*corev1.ServiceAccount](c.Context(), a.registry, kinds.ServiceAccounts, c.Key()); err != nil {
			return err
		}
		return a.checkTokenRequest(r, account)
	})
	if err != nil {
		return err
	}
	*r = *admitted
	if most := int64(a.options.LongestToken / time.Second); most > 0 && *r.Spec.ExpirationSeconds > most {
		c.Warn(fmt.Sprintf("requested expiration of %d seconds shortened to %d seconds", *r.Spec.ExpirationSeconds, most))
		r.Spec.ExpirationSeconds = &most
	}

	claims, now := accountClaims(account), time.Now()
	claims.ID, claims.Audience = string(uuid.NewUUID()), r.Spec.Audiences
	claims.IssuedAt, claims.NotBefore = jwt.NewNumericDate(now), jwt.NewNumericDate(now)
	claims.ExpiresAt = jwt.NewNumericDate(now.Add(time.Duration(*r.Spec.ExpirationSeconds) * time.Second))
	if ref := r.Spec.BoundObjectRef; ref != nil {
		if err := a.bind(c.Context(), claims.ServiceAccount, ref); err != nil {
			return err
		}
	}
	r.CreationTimestamp = metav1.NewTime(a.registry.Clock.Now())
	r.Status.ExpirationTimestamp = metav1.NewTime(claims.ExpiresAt.Time)
	if a.extends(r) {
		const year = 365 * 24 * time.Hour
		claims.ServiceAccount.WarnAfter = claims.ExpiresAt
		claims.ExpiresAt = jwt.NewNumericDate(now.Add(min(year, cmp.Or(a.options.LongestToken, year))))
	}
	r.Status.Token, err = a.options.Accounts.Sign(claims)
	return err
}

// extends reports whether a token is to outlive what was asked, for the programs in pods that never read theirs again.
func (a *Authenticator) extends(r *authenticationv1.TokenRequest) bool {
	const projectedSeconds = 3607
	return a.options.ExtendTokens && *r.Spec.ExpirationSeconds == projectedSeconds && r.Spec.BoundObjectRef != nil && r.Spec.BoundObjectRef.Kind == kinds.Pods.Kind &&
		!slices.ContainsFunc(r.Spec.Audiences, func(audience string) bool { return !slices.Contains(a.options.Audiences, audience) })
}

// bind makes a token end with a Pod, a Secret or a Node.
func (a *Authenticator) bind(ctx context.Context, claims *pki.ServiceAccountClaims, ref *authenticationv1.BoundObjectReference) error {
	key := kube.Key{Namespace: claims.Namespace, Name: ref.Name}
	var res *resource.Resource
	var bound **pki.Bound
	switch ref.Kind {
	case kinds.Pods.Kind:
		res, bound = kinds.Pods, &claims.Pod
	case kinds.Secrets.Kind:
		res, bound = kinds.Secrets, &claims.Secret
	case kinds.Nodes.Kind:
		res, bound, key.Namespace = kinds.Nodes, &claims.Node, ""
	default:
		return apierrors.NewBadRequest(fmt.Sprintf("cannot bind token to object of type %s", schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)))
	}
	o, err := registry.Get[resource.Object](ctx, a.registry, res, key)
	if err != nil {
		return err
	}
	if ref.UID != "" && ref.UID != o.GetUID() {
		return apierrors.NewConflict(res.GroupResource(), ref.Name, fmt.Errorf("the UID in the bound object reference (%s) does not match the UID in record", ref.UID))
	}
	if pod, ok := o.(*corev1.Pod); ok && pod.Spec.ServiceAccountName != claims.ServiceAccount.Name {
		return apierrors.NewBadRequest(fmt.Sprintf("cannot bind token for serviceaccount %q to pod running with different serviceaccount name.", claims.ServiceAccount.Name))
	}
	*bound = boundTo(o)
	return nil
}
