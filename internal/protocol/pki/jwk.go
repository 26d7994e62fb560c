package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"math/big"

	"github.com/golang-jwt/jwt/v5"
)

// WebKey is a key that verifies tokens, as a JSON Web Key.
type WebKey struct {
	Use       string `json:"use"`
	Type      string `json:"kty"`
	ID        string `json:"kid"`
	Curve     string `json:"crv,omitempty"`
	Algorithm string `json:"alg"`
	X         string `json:"x,omitempty"`
	Y         string `json:"y,omitempty"`
	Modulus   string `json:"n,omitempty"`
	Exponent  string `json:"e,omitempty"`
}

func newWebKey(key crypto.PublicKey) (WebKey, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return WebKey{}, err
	}
	sum, text := sha256.Sum256(der), base64.RawURLEncoding.EncodeToString
	web := WebKey{Use: "sig", ID: text(sum[:])}
	switch key := key.(type) {
	case *rsa.PublicKey:
		web.Type, web.Algorithm = "RSA", jwt.SigningMethodRS256.Name
		web.Modulus, web.Exponent = text(key.N.Bytes()), text(big.NewInt(int64(key.E)).Bytes())
	case *ecdsa.PublicKey:
		point, err := key.Bytes() // a tag, and then both coordinates
		if err != nil {
			return WebKey{}, err
		}
		web.Type, web.Curve = "EC", key.Params().Name
		web.X, web.Y = text(point[1:1+len(point)/2]), text(point[1+len(point)/2:])
		web.Algorithm = map[string]string{"P-256": "ES256", "P-384": "ES384", "P-521": "ES512"}[web.Curve]
	}
	if web.Algorithm == "" {
		return WebKey{}, fmt.Errorf("a key of type %T can't sign tokens: use RSA, or ECDSA on P-256, P-384 or P-521", key)
	}
	return web, nil
}
