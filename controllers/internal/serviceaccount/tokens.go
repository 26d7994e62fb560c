package serviceaccount

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

type tokens struct {
	client    *kube.Client
	secrets   kube.CachedClient[*corev1.Secret]
	accounts  kube.CachedClient[*corev1.ServiceAccount]
	authority []byte
}

func holdsToken(secret *corev1.Secret) bool {
	return secret != nil && secret.Type == corev1.SecretTypeServiceAccountToken
}

func accountOf(secret *corev1.Secret) kube.Key {
	return kube.Key{Namespace: secret.Namespace, Name: secret.Annotations[corev1.ServiceAccountNameKey]}
}

var tokensByAccount = kube.Index[*corev1.Secret]{Name: "account", Values: func(secret *corev1.Secret) []string {
	if !holdsToken(secret) {
		return nil
	}
	return []string{accountOf(secret).String()}
}}

// RegisterTokens adds the controller that fills the Secrets of type service-account-token, and deletes
// each with its account.
func RegisterTokens(r *runner.Runner) error {
	authority, err := authorityOf(r)
	if err != nil {
		return err
	}
	t := &tokens{client: r.Client, secrets: runner.CachedClient(r, kube.Secrets), accounts: runner.CachedClient(r, kube.ServiceAccounts), authority: authority}
	present, deleted := r.Queue(workers, t.sync), r.Queue(workers, t.forget)
	t.secrets.OnChange(func(old, current *corev1.Secret) {
		if holdsToken(current) {
			present.AddObject(current)
		} else if holdsToken(old) {
			deleted.AddObject(old)
		}
	})
	t.accounts.OnEach(func(account *corev1.ServiceAccount) {
		for _, secret := range t.secrets.By(tokensByAccount, kube.KeyOf(account).String()) {
			present.AddObject(secret)
		}
	})
	return nil
}

func (t *tokens) sync(ctx context.Context, key kube.Key) (time.Duration, error) {
	secret, _ := t.secrets.Get(key)
	if !holdsToken(secret) || secret.DeletionTimestamp != nil {
		return 0, nil
	}
	account, err := t.owner(ctx, secret)
	switch {
	case err != nil:
		return 0, err
	case account == nil:
		unchanged := metav1.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion}
		return 0, t.secrets.Delete(ctx, secret, metav1.DeleteOptions{Preconditions: &unchanged})
	}
	filled := secret.DeepCopy()
	filled.Data = map[string][]byte{}
	maps.Copy(filled.Data, secret.Data)
	if len(t.authority) > 0 {
		filled.Data[corev1.ServiceAccountRootCAKey] = t.authority
	}
	if len(filled.Data[corev1.ServiceAccountNamespaceKey]) == 0 {
		filled.Data[corev1.ServiceAccountNamespaceKey] = []byte(secret.Namespace)
	}
	if len(filled.Data[corev1.ServiceAccountTokenKey]) == 0 {
		token, err := kube.JSON[string](ctx, t.client, kube.Request{
			Method: http.MethodPost, Path: controlapi.PathSecretToken, Query: url.Values{"namespace": {key.Namespace}, "name": {key.Name}},
		})
		if err != nil {
			return 0, err
		}
		filled.Data[corev1.ServiceAccountTokenKey] = []byte(token)
	}
	if maps.EqualFunc(filled.Data, secret.Data, bytes.Equal) {
		return 0, nil
	}
	filled.Annotations[corev1.ServiceAccountUIDKey] = string(account.UID)
	_, err = t.secrets.Update(ctx, filled)
	if apierrors.IsInvalid(err) && secret.Immutable != nil && *secret.Immutable {
		return 0, nil // no retry can help
	}
	return 0, kube.IgnoreNotFound(err)
}

// owner returns the account that a Secret is for, or nil if the apiserver has none.
func (t *tokens) owner(ctx context.Context, secret *corev1.Secret) (*corev1.ServiceAccount, error) {
	uid := secret.Annotations[corev1.ServiceAccountUIDKey]
	matches := func(account *corev1.ServiceAccount) bool { return uid == "" || uid == string(account.UID) }
	key := accountOf(secret)
	if account, ok := t.accounts.Get(key); ok && matches(account) {
		return account, nil
	}
	if len(content.IsPathSegmentName(key.Name)) > 0 || key.Name == "" {
		return nil, nil
	}
	account, err := t.accounts.API.Get(ctx, key)
	if err != nil || !matches(account) {
		return nil, kube.IgnoreNotFound(err)
	}
	return account, nil
}

// forget takes a token's Secret that has gone off the lists of the accounts.
func (t *tokens) forget(ctx context.Context, key kube.Key) (time.Duration, error) {
	if _, back := t.secrets.Get(key); back {
		return 0, nil
	}
	isIt := func(ref corev1.ObjectReference) bool { return ref.Name == key.Name }
	for _, account := range t.accounts.InNamespace(key.Namespace) {
		if !slices.ContainsFunc(account.Secrets, isIt) {
			continue
		}
		account = account.DeepCopy()
		account.Secrets = slices.DeleteFunc(account.Secrets, isIt)
		if _, err := t.accounts.Update(ctx, account); kube.IgnoreNotFound(err) != nil {
			return 0, err
		}
	}
	return 0, nil
}
