package access

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func tokenSecret(name, account string) string {
	return "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: " + name +
		", namespace: team, annotations: {kubernetes.io/service-account.name: " + account + "}}}"
}

func (s secured) tokenIn(secret string) string {
	return string(testkit.Get(s, kube.Secrets, "team", secret).Data[corev1.ServiceAccountTokenKey])
}

func (s secured) withToken(token string) *kube.Client {
	return s.client(func(c *rest.Config) { c.BearerToken = token })
}

func (s secured) wantUser(when string, client *kube.Client, want string) {
	s.T.Helper()
	if user, err := s.whoIs(client); user.Username != want || (want == "") != apierrors.IsUnauthorized(err) {
		s.T.Errorf("%s the user is %q, with %v; want %q", when, user.Username, err, want)
	}
}

func TestATokenInASecretLastsAsLongAsTheSecretAndTheAccount(t *testing.T) {
	const robot = "system:serviceaccount:team:robot"
	s := start(t)
	s.Apply(tokenSecret("token", "robot") + "\n---\n" + tokenSecret("stray", "nobody"))
	secret, account := testkit.Get(s, kube.Secrets, "team", "token"), testkit.Get(s, kube.ServiceAccounts, "team", "robot")
	if string(secret.Data["ca.crt"]) != string(s.Config.CAData) || string(secret.Data["namespace"]) != "team" || secret.Annotations[corev1.ServiceAccountUIDKey] != string(account.UID) {
		t.Errorf("the Secret is %v", secret)
	}
	if testkit.Exists(s, kube.Secrets, "team", "stray") {
		t.Error("a Secret for no account has stayed")
	}
	first := s.withToken(s.tokenIn("token"))
	s.wantUser("at first", first, robot)
	if used := testkit.Get(s, kube.Secrets, "team", "token").Labels["kubernetes.io/legacy-token-last-used"]; used != s.Now().UTC().Format(time.DateOnly) {
		t.Errorf("it was last used on %q", used)
	}
	unstored := testkit.Must(kube.JSON[string](t.Context(), s.Client, kube.Request{
		Method: http.MethodPost, Path: controlapi.PathSecretToken, Query: url.Values{"namespace": {"team"}, "name": {"token"}},
	}))(t)
	s.wantUser("with a token that the Secret does not hold", s.withToken(unstored), "")

	testkit.Edit(s, kube.ServiceAccounts, "team", "robot", func(a *corev1.ServiceAccount) { a.Secrets = []corev1.ObjectReference{{Name: "token"}, {Name: "other"}} })
	testkit.Delete(s, kube.Secrets, "team", "token", metav1.DeleteOptions{})
	s.wantUser("without the Secret", first, "")
	s.Settle()
	if listed := testkit.Get(s, kube.ServiceAccounts, "team", "robot").Secrets; len(listed) != 1 {
		t.Errorf("the account lists %v", listed)
	}
	s.Apply(tokenSecret("token", "robot"))
	second := s.withToken(s.tokenIn("token"))
	s.wantUser("with another Secret of that name", first, "")
	s.wantUser("with the new token", second, robot)

	testkit.Delete(s, kube.ServiceAccounts, "team", "robot", metav1.DeleteOptions{})
	s.wantUser("without the account", second, "")
	s.Settle()
	if testkit.Exists(s, kube.Secrets, "team", "token") {
		t.Error("the Secret has outlived its account")
	}
}

func TestAServiceAccountCanVerifyTokensByDiscovery(t *testing.T) {
	s := start(t)
	s.Apply(tokenSecret("token", "robot"))
	keys := kube.Request{Path: "/openid/v1/jwks"}
	if _, err := s.withCertificate(s.authority, "ada").Bytes(t.Context(), keys); !apierrors.IsForbidden(err) {
		t.Errorf("a user who is no service account gets %v", err)
	}
	key := testkit.Must(kube.JSON[map[string][]pki.WebKey](t.Context(), s.withToken(s.tokenIn("token")), keys))(t)["keys"][0]
	decode := func(text string) []byte { return testkit.Must(base64.RawURLEncoding.DecodeString(text))(t) }
	public := testkit.Must(ecdsa.ParseUncompressedPublicKey(elliptic.P256(), slices.Concat([]byte{4}, decode(key.X), decode(key.Y))))(t)
	token := testkit.Must(jwt.Parse(s.tokenIn("token"), func(*jwt.Token) (any, error) { return public, nil }))(t)
	if token.Header["kid"] != key.ID {
		t.Errorf("the token names the key %v, and that is %s", token.Header["kid"], key.ID)
	}
}

// ask submits a request for a client certificate, and returns the key.
func ask(api *testkit.API, name, signer string, subject pkix.Name) []byte {
	key, keyPEM, err := pki.NewKey()
	testkit.Check(api.T, err)
	der := testkit.Must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subject}, key))(api.T)
	testkit.Create(api, kube.CertificateSigningRequests, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			SignerName: signer, Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth, certificatesv1.UsageDigitalSignature},
		},
	})
	return keyPEM
}

func decide(api *testkit.API, name string, verdict certificatesv1.RequestConditionType) {
	testkit.Edit(api, kube.CertificateSigningRequests, "", name, func(r *certificatesv1.CertificateSigningRequest) {
		r.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: verdict, Status: corev1.ConditionTrue}}
	}, "approval")
}

func TestOnlyAnApprovedRequestGetsACertificate(t *testing.T) {
	const client = certificatesv1.KubeAPIServerClientSignerName
	s := start(t)
	key := ask(s.API, "ada", client, pkix.Name{CommonName: "ada", Organization: []string{"team"}})
	ask(s.API, "node", certificatesv1.KubeAPIServerClientKubeletSignerName, pkix.Name{CommonName: "system:node:a", Organization: []string{"system:nodes"}})
	ask(s.API, "pending", client, pkix.Name{CommonName: "ada"})
	ask(s.API, "denied", client, pkix.Name{CommonName: "ada"})
	ask(s.API, "foreign", "example.com/signer", pkix.Name{CommonName: "ada"})
	ask(s.API, "peer", client, pkix.Name{CommonName: identity.Peer})
	ask(s.API, "part", client, pkix.Name{CommonName: "ada", Organization: []string{identity.Parts}})
	for _, name := range []string{"ada", "foreign", "peer", "part"} {
		decide(s.API, name, certificatesv1.CertificateApproved)
	}
	decide(s.API, "denied", certificatesv1.CertificateDenied)
	s.Settle()

	for _, request := range testkit.List(s, kube.CertificateSigningRequests, "", "") {
		if signed := len(request.Status.Certificate) > 0; signed != (request.Name == "ada" || request.Name == "node") {
			t.Errorf("%s has the status %v", request.Name, request.Status)
		}
		if _, err := s.Client.Bytes(t.Context(), kube.Request{Method: http.MethodPost, Path: controlapi.PathCertificate, Query: url.Values{"name": {request.Name}}}); err == nil {
			t.Errorf("the apiserver signs %s when asked directly", request.Name)
		}
	}
	certificate := testkit.Get(s, kube.CertificateSigningRequests, "", "ada").Status.Certificate
	s.wantUser("with the certificate", s.client(func(c *rest.Config) { c.CertData, c.KeyData = certificate, key }), "ada")

	for _, want := range []struct {
		after time.Duration
		left  int
	}{{59 * time.Minute, 7}, {2 * time.Minute, 2}} {
		s.Skip(want.after)
		if left := testkit.List(s, kube.CertificateSigningRequests, "", ""); len(left) != want.left {
			t.Errorf("%d requests are left, want %d", len(left), want.left)
		}
	}
}
