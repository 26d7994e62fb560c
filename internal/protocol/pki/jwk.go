package pki

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"

	"github.com/golang-jwt/jwt/v5"
)

// WebKey is the key that verifies tokens, as a JSON Web Key.
type WebKey struct {
	Use       string `json:"use"`
	Type      string `json:"kty"`
	ID        string `json:"kid"`
	Curve     string `json:"crv"`
	Algorithm string `json:"alg"`
	X         string `json:"x"`
	Y         string `json:"y"`
}

func newWebKey(key *ecdsa.PublicKey) (WebKey, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return WebKey{}, err
	}
	point, err := key.Bytes() // a tag, and then both coordinates
	if err != nil {
		return WebKey{}, err
	}
	sum, size, text := sha256.Sum256(der), len(point)/2, base64.RawURLEncoding.EncodeToString
	return WebKey{
		Use: "sig", Type: "EC", ID: text(sum[:]), Curve: key.Params().Name, Algorithm: jwt.SigningMethodES256.Name,
		X: text(point[1 : 1+size]), Y: text(point[1+size:]),
	}, nil
}
