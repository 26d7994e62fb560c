package auth

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
)

// FrontProxy is a client that has authenticated a user itself, and names it in a request's headers.
type FrontProxy struct {
	// CAs sign its certificate, whose name must be among Names if there are any.
	CAs   []*x509.Certificate
	Names []string

	UserHeaders, UIDHeaders, GroupHeaders, ExtraPrefixes []string
}

// user returns whom the proxy vouches for, or nil if the request names nobody.
func (p *FrontProxy) user(r *http.Request) (*request.User, error) {
	first := func(headers []string) string {
		for _, name := range headers {
			if value := r.Header.Get(name); value != "" {
				return value
			}
		}
		return ""
	}
	user := &request.User{Name: first(p.UserHeaders), UID: first(p.UIDHeaders)}
	if user.Name == "" {
		return nil, nil
	}
	if err := verifyChain(r.TLS.PeerCertificates, poolOf(x509.NewCertPool(), p.CAs)); err != nil {
		return nil, err
	}
	if name := r.TLS.PeerCertificates[0].Subject.CommonName; len(p.Names) > 0 && !slices.Contains(p.Names, name) {
		return nil, fmt.Errorf("%s is no front proxy", name)
	}
	for _, name := range p.GroupHeaders {
		user.Groups = append(user.Groups, r.Header.Values(name)...)
	}
	for name, values := range r.Header {
		for _, prefix := range p.ExtraPrefixes {
			key, ok := strings.CutPrefix(strings.ToLower(name), strings.ToLower(prefix))
			if !ok {
				continue
			}
			if unescaped, err := url.PathUnescape(key); err == nil {
				key = unescaped
			}
			if user.Extra == nil {
				user.Extra = map[string][]string{}
			}
			user.Extra[key] = append(user.Extra[key], values...)
		}
	}
	return user.Authenticated(), nil
}
