package auth

import (
	"cmp"
	"encoding/json"
	"net/url"

	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/protocol/pki"
)

// The paths at which others learn how to verify service accounts' tokens.
const (
	PathOpenIDConfiguration = "/.well-known/openid-configuration"
	PathKeys                = "/openid/v1/jwks"
)

type openIDConfiguration struct {
	Issuer        string   `json:"issuer"`
	Keys          string   `json:"jwks_uri"`
	ResponseTypes []string `json:"response_types_supported"`
	SubjectTypes  []string `json:"subject_types_supported"`
	Algorithms    []string `json:"id_token_signing_alg_values_supported"`
}

// Discoverable reports whether the issuer is a URL of the form that OpenID asks for. If not, neither path is served.
func (a *Authenticator) Discoverable() bool {
	issuer, err := url.Parse(a.options.Accounts.Issuers[0])
	return err == nil && issuer.Scheme == "https" && issuer.RawQuery == "" && issuer.Fragment == ""
}

// OpenIDConfiguration returns the handler of PathOpenIDConfiguration for the server at a URL.
func (a *Authenticator) OpenIDConfiguration(server string) rest.Handler {
	return func(c *rest.Call) error {
		return publish(c, "application/json", openIDConfiguration{
			Issuer: a.options.Accounts.Issuers[0], Keys: cmp.Or(a.options.KeysURL, server+PathKeys),
			ResponseTypes: []string{"id_token"}, SubjectTypes: []string{"public"}, Algorithms: a.options.Accounts.Algorithms(),
		})
	}
}

// ServeKeys answers PathKeys.
func (a *Authenticator) ServeKeys(c *rest.Call) error {
	return publish(c, "application/jwk-set+json", map[string][]pki.WebKey{"keys": a.options.Accounts.WebKeys})
}

func publish[T any](c *rest.Call, contentType string, document T) error {
	data, err := json.Marshal(document)
	if err != nil {
		return err
	}
	c.W.Header().Set("Content-Type", contentType)
	c.W.Header().Set("Cache-Control", "public, max-age=3600")
	_, _ = c.W.Write(data) // a client that has gone needs no answer
	return nil
}
