package auth

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// The labels of a Secret that say when its token was last used, and that it may be used no more.
const (
	labelLastUsed     = "kubernetes.io/legacy-token-last-used"
	labelInvalidSince = "kubernetes.io/legacy-token-invalid-since"
)

var errInvalidated = errors.New("Token has been invalidated")

// ServeSecretToken answers controlapi.PathSecretToken. The token is worth nothing until the Secret holds
// it, so the route gives no more than the right to write that Secret does.
func (a *Authenticator) ServeSecretToken(c *rest.Call) error {
	key := kube.Key{Namespace: c.Query.Get("namespace"), Name: c.Query.Get("name")}
	secret, err := registry.Get[*corev1.Secret](c.Context(), a.registry, kinds.Secrets, key)
	if err != nil {
		return err
	}
	if secret.Type != corev1.SecretTypeServiceAccountToken {
		return apierrors.NewBadRequest(fmt.Sprintf("secret %s is not of type %s", key, corev1.SecretTypeServiceAccountToken))
	}
	key.Name = secret.Annotations[corev1.ServiceAccountNameKey]
	account, err := registry.Find[*corev1.ServiceAccount](c.Context(), a.registry, kinds.ServiceAccounts, key)
	if err != nil {
		return err
	}
	claims := pki.Claims{SecretClaims: pki.SecretClaims{Namespace: key.Namespace, Secret: secret.Name, Account: account.Name, AccountUID: string(account.UID)}}
	claims.Subject = ServiceAccountUser(account.Namespace, account.Name).Name
	token, err := a.options.Accounts.Sign(claims)
	if err != nil {
		return err
	}
	return rest.ReplyJSON(c, http.StatusCreated, token)
}

func secretUser(claims pki.SecretClaims) *request.User {
	user := ServiceAccountUser(claims.Namespace, claims.Account)
	user.UID = claims.AccountUID
	return user
}

// stillInSecret fails unless a Secret holds the token that was made for it, and its account is there.
func (a *Authenticator) stillInSecret(ctx context.Context, token string, claims pki.SecretClaims) error {
	key := kube.Key{Namespace: claims.Namespace, Name: claims.Secret}
	holds := func(secret *corev1.Secret) bool {
		return subtle.ConstantTimeCompare(secret.Data[corev1.ServiceAccountTokenKey], []byte(token)) == 1
	}
	secret, ok := registry.Cached[*corev1.Secret](a.registry, kinds.Secrets, key)
	var err error
	if !ok || !holds(secret) { // it may have been filled through another apiserver a moment ago
		secret, err = registry.Get[*corev1.Secret](ctx, a.registry, kinds.Secrets, key)
	}
	switch {
	case kube.IgnoreNotFound(err) != nil:
		return err
	case err != nil || secret.DeletionTimestamp != nil:
		return errInvalidated
	case !holds(secret):
		return errors.New("Token does not match server's copy")
	}
	account, err := registry.Find[*corev1.ServiceAccount](ctx, a.registry, kinds.ServiceAccounts, kube.Key{Namespace: claims.Namespace, Name: claims.Account})
	switch {
	case err != nil:
		return err
	case account.DeletionTimestamp != nil || string(account.UID) != claims.AccountUID:
		return errInvalidated
	}
	a.noteUse(ctx, secret)
	if secret.Labels[labelInvalidSince] != "" {
		return fmt.Errorf("the token in secret %s for service account %s/%s has been marked invalid: remove the label %s to use it again",
			key, claims.Namespace, claims.Account, labelInvalidSince)
	}
	return nil
}

func (a *Authenticator) noteUse(ctx context.Context, secret *corev1.Secret) {
	today := a.registry.Clock.Now().UTC().Format(time.DateOnly)
	if secret.Labels[labelLastUsed] == today {
		return
	}
	// The label only informs, so the request goes on without it.
	_, _ = registry.Rewrite(ctx, a.registry, registry.Own(kinds.Secrets, kube.KeyOf(secret)), func(stored *corev1.Secret) error {
		metav1.SetMetaDataLabel(&stored.ObjectMeta, labelLastUsed, today)
		return nil
	})
}
