package pki

import (
	"crypto"
	"slices"

	"github.com/golang-jwt/jwt/v5"
)

// Keyring signs tokens with one key, and accepts those of several.
type Keyring struct {
	// Issuers are those whose tokens it accepts. It signs as the first.
	Issuers []string
	// WebKeys are the keys that verify tokens.
	WebKeys []WebKey

	key     crypto.Signer
	signing WebKey
	trusted jwt.VerificationKeySet
}

// NewKeyring returns a keyring, which accepts its own tokens only if its key is among those that it trusts.
func NewKeyring(issuers []string, key crypto.Signer, trusted []crypto.PublicKey) (*Keyring, error) {
	signing, err := newWebKey(key.Public())
	if err != nil {
		return nil, err
	}
	k := &Keyring{Issuers: issuers, key: key, signing: signing}
	for _, public := range trusted {
		web, err := newWebKey(public)
		if err != nil {
			return nil, err
		}
		k.WebKeys, k.trusted.Keys = append(k.WebKeys, web), append(k.trusted.Keys, public)
	}
	return k, nil
}

func (k *Keyring) issuersOf(claims *Claims) []string {
	if claims.Secret != "" {
		return []string{secretIssuer}
	}
	return k.Issuers
}

// Sign returns a token that carries the claims.
func (k *Keyring) Sign(claims Claims) (string, error) {
	claims.Issuer = k.issuersOf(&claims)[0]
	token := jwt.NewWithClaims(jwt.GetSigningMethod(k.signing.Algorithm), claims)
	token.Header["kid"] = k.signing.ID
	return token.SignedString(k.key)
}

// Verify returns the claims of a token that a trusted key signed and that has not expired.
// The caller checks the audience.
func (k *Keyring) Verify(token string) (*Claims, error) {
	claims := &Claims{}
	_, err := jwt.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return k.trusted, nil }, jwt.WithValidMethods(k.Algorithms()))
	if err == nil && !slices.Contains(k.issuersOf(claims), claims.Issuer) {
		err = jwt.ErrTokenInvalidIssuer
	}
	return claims, err
}

// Algorithms names those of the trusted keys.
func (k *Keyring) Algorithms() (names []string) {
	for _, key := range k.WebKeys {
		names = append(names, key.Algorithm)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
