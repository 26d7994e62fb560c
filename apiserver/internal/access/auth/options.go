package auth

import (
	"crypto/x509"
	"time"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/internal/protocol/pki"
)

// Options says whom to believe beside the cluster's own authority. The zero value is nobody.
type Options struct {
	// ClientCAs sign users' certificates.
	ClientCAs []*x509.Certificate
	// Tokens are users by their bearer tokens.
	Tokens map[string]*request.User
	// BootstrapTokens accepts the tokens that Secrets in kube-system describe.
	BootstrapTokens bool
	// FrontProxy, if set, may name a request's user in its headers.
	FrontProxy *FrontProxy
	// NoAnonymous refuses a request without credentials.
	NoAnonymous bool

	// Accounts, if set, has service accounts' tokens signed and verified in the authority's place.
	Accounts *pki.Keyring
	// Audiences are the apiserver's own. They default to the issuers.
	Audiences []string
	// LongestToken, if set, cuts short the life of a token that is asked for.
	LongestToken time.Duration
	// ExtendTokens lets the token that a kubelet asks for on a pod's behalf outlive what it is told.
	ExtendTokens bool
	// KeysURL is where others find the keys, if not at the server's own address.
	KeysURL string
}
