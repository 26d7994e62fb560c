// Package auth finds out who makes a request: by bearer token, by client certificate, or by
// impersonation. It also issues service accounts' tokens, and the certificates of approved requests.
package auth

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	// credentialID is the extra value that tells one of a user's credentials from another.
	credentialID = "authentication.kubernetes.io/credential-id"
	// uidAttribute is where a certificate's subject has the user's UID.
	uidAttribute = "1.3.6.1.4.1.57683.2"
)

// Authenticator checks credentials.
type Authenticator struct {
	registry  *registry.Registry
	authority *pki.Authority
	options   Options
	roots     *x509.CertPool

	// verified spares each request a signature check. The key is a token or a certificate.
	mu       sync.RWMutex
	verified map[string]*credential
}

type credential struct {
	user    *request.User
	expires time.Time   // zero if never
	claims  *pki.Claims // nil for a certificate
}

// New returns an authenticator for the credentials that an authority has issued, and those that the options add.
func New(r *registry.Registry, authority *pki.Authority, options Options) *Authenticator {
	options.Accounts = cmp.Or(options.Accounts, authority.Keyring)
	if len(options.Audiences) == 0 {
		options.Audiences = options.Accounts.Issuers
	}
	return &Authenticator{
		registry: r, authority: authority, options: options, roots: poolOf(authority.Pool(), options.ClientCAs), verified: map[string]*credential{},
	}
}

func poolOf(pool *x509.CertPool, certificates []*x509.Certificate) *x509.CertPool {
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

// verifyChain fails unless a client's certificates lead to one of the roots.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	_, err := chain[0].Verify(x509.VerifyOptions{
		Roots: roots, Intermediates: poolOf(x509.NewCertPool(), chain[1:]), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return err
}

// Authenticate returns who sent a request, which is the anonymous user if it has no credentials.
func (a *Authenticator) Authenticate(r *http.Request) (*request.User, error) {
	var user *request.User
	var err error
	scheme, token, _ := strings.Cut(strings.TrimSpace(r.Header.Get("Authorization")), " ")
	bearer := strings.EqualFold(scheme, "bearer")
	certified := r.TLS != nil && len(r.TLS.PeerCertificates) > 0
	if certified && a.options.FrontProxy != nil {
		user, _ = a.options.FrontProxy.user(r) // or else its certificate may be a user's
	}
	if certified && user == nil {
		user, err = a.certificate(r.TLS.PeerCertificates)
	}
	if user == nil && bearer {
		user, _, err = a.token(r.Context(), strings.TrimSpace(token), nil)
	}
	if user == nil && wsstream.IsWebSocketRequest(r) {
		if sender, refusal := a.protocolToken(r); sender != nil || refusal != nil {
			user, err = sender, refusal
		}
	}
	switch {
	case apierrors.IsServiceUnavailable(err):
		return nil, err
	case err != nil, user == nil && a.options.NoAnonymous:
		return nil, apierrors.NewUnauthorized("Unauthorized")
	case user == nil:
		return &request.User{Name: request.Anonymous, Groups: []string{request.Unauthenticated}}, nil
	}
	return user, nil
}

func (a *Authenticator) certificate(chain []*x509.Certificate) (*request.User, error) {
	leaf := chain[0]
	c, err := a.remember("certificate "+string(leaf.Raw), func() (*credential, error) {
		if err := verifyChain(chain, a.roots); err != nil {
			return nil, err
		} else if leaf.Subject.CommonName == "" {
			return nil, errors.New("the certificate names nobody")
		}
		user := &request.User{
			Name: leaf.Subject.CommonName, Groups: slices.Clone(leaf.Subject.Organization),
			Extra: map[string][]string{credentialID: {"X509SHA256=" + pki.Fingerprint(leaf)}},
		}
		for _, name := range leaf.Subject.Names {
			if name.Type.String() == uidAttribute {
				user.UID, _ = name.Value.(string)
			}
		}
		return &credential{user: user.Authenticated(), expires: leaf.NotAfter}, nil
	})
	if err != nil {
		return nil, err
	}
	return c.user, nil
}

// token returns a token's user, and those of the audiences that it is for. Without any, it must be
// for the apiserver.
func (a *Authenticator) token(ctx context.Context, token string, audiences []string) (*request.User, []string, error) {
	if audiences == nil {
		audiences = a.options.Audiences
	}
	if user := a.listedUser(token); user != nil {
		shared, err := sharedAudiences(audiences, a.options.Audiences)
		if err != nil {
			return nil, nil, err
		}
		return user, shared, nil
	}
	c, err := a.remember(token, func() (*credential, error) {
		claims, err := a.verify(token)
		if err != nil {
			return nil, err
		}
		c := &credential{user: userOf(claims), claims: claims}
		if claims.ExpiresAt != nil {
			c.expires = claims.ExpiresAt.Time
		}
		return c, nil
	})
	if err != nil {
		return nil, nil, err
	} else if c.claims == nil {
		return nil, nil, errors.New("that is no token")
	}
	shared, err := sharedAudiences(audiences, c.claims.Audience)
	if err != nil {
		return nil, nil, err
	}
	if c.claims.Secret != "" {
		err = a.stillInSecret(ctx, token, c.claims.SecretClaims)
	} else if account := c.claims.ServiceAccount; account != nil {
		err = errors.Join(
			a.stillThere(ctx, kinds.ServiceAccounts, account.Namespace, &account.ServiceAccount),
			a.stillThere(ctx, kinds.Pods, account.Namespace, account.Pod),
			a.stillThere(ctx, kinds.Secrets, account.Namespace, account.Secret),
		)
		if err == nil && account.Pod == nil {
			err = a.stillThere(ctx, kinds.Nodes, "", account.Node)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	return c.user, shared, nil
}

// listedUser returns the user of a token that is not signed but looked up, or nil.
func (a *Authenticator) listedUser(token string) *request.User {
	if user := a.options.Tokens[token]; user != nil || !a.options.BootstrapTokens {
		return user
	}
	return a.bootstrapUser(token)
}

// verify checks a token's signature. The accounts' keys vouch for service accounts, and the authority's for other users.
func (a *Authenticator) verify(token string) (*pki.Claims, error) {
	claims, err := a.options.Accounts.Verify(token)
	if err == nil && claims.Secret != "" {
		claims.Audience = a.options.Audiences
	}
	if a.options.Accounts == a.authority.Keyring || err == nil && (claims.Secret != "" || claims.ServiceAccount != nil) {
		return claims, err
	}
	claims, refusal := a.authority.Verify(token)
	if refusal != nil {
		return nil, cmp.Or(err, errors.New("the token names no service account"))
	}
	claims.Audience = a.options.Audiences
	return claims, nil
}

func sharedAudiences(wanted, held []string) ([]string, error) {
	shared := slices.DeleteFunc(slices.Clone(wanted), func(audience string) bool { return !slices.Contains(held, audience) })
	if len(shared) == 0 {
		return nil, fmt.Errorf("token audiences %q is invalid for the target audiences %q", held, wanted)
	}
	return shared, nil
}

// stillThere fails if an object that a token is bound to has gone.
func (a *Authenticator) stillThere(ctx context.Context, res *resource.Resource, namespace string, bound *pki.Bound) error {
	if bound == nil {
		return nil
	}
	o, err := registry.Find[resource.Object](ctx, a.registry, res, kube.Key{Namespace: namespace, Name: bound.Name})
	if err == nil && string(o.GetUID()) != bound.UID {
		return fmt.Errorf("the token is of an earlier %s named %s", res.Kind, bound.Name)
	}
	return err
}

func (a *Authenticator) remember(key string, verify func() (*credential, error)) (*credential, error) {
	a.mu.RLock()
	c := a.verified[key]
	a.mu.RUnlock()
	if c != nil && (c.expires.IsZero() || time.Now().Before(c.expires)) {
		return c, nil
	}
	c, err := verify()
	if err != nil {
		return nil, err
	}
	const most = 4096
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.verified) >= most {
		clear(a.verified)
	}
	a.verified[key] = c
	return c, nil
}

func userOf(claims *pki.Claims) *request.User {
	if claims.Secret != "" {
		return secretUser(claims.SecretClaims)
	}
	account := claims.ServiceAccount
	if account == nil {
		return &request.User{Name: claims.Subject, Groups: append(claims.Groups, request.Authenticated)}
	}
	user := ServiceAccountUser(account.Namespace, account.ServiceAccount.Name)
	user.UID = account.ServiceAccount.UID
	user.Extra = map[string][]string{credentialID: {"JTI=" + claims.ID}}
	for kind, bound := range map[string]*pki.Bound{"pod": account.Pod, "node": account.Node} {
		if bound != nil {
			user.Extra["authentication.kubernetes.io/"+kind+"-name"] = []string{bound.Name}
			user.Extra["authentication.kubernetes.io/"+kind+"-uid"] = []string{bound.UID}
		}
	}
	return user
}

// ServiceAccountUser returns the user that a service account is.
func ServiceAccountUser(namespace, name string) *request.User {
	return &request.User{
		Name:   request.ServiceAccountPrefix + namespace + ":" + name,
		Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace, request.Authenticated},
	}
}

func boundTo(o resource.Object) *pki.Bound {
	return &pki.Bound{Name: o.GetName(), UID: string(o.GetUID())}
}

func accountClaims(account *corev1.ServiceAccount) pki.Claims {
	claims := pki.Claims{ServiceAccount: &pki.ServiceAccountClaims{Namespace: account.Namespace, ServiceAccount: *boundTo(account)}}
	claims.Subject = ServiceAccountUser(account.Namespace, account.Name).Name
	return claims
}
