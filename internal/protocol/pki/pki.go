// Package pki is a cluster's certificate authority, and the key that signs its tokens.
// Their lifetimes are wall time.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

const lifetime = 10 * 365 * 24 * time.Hour

// Secrets is an authority in the form in which it is saved, and handed to a joining control node.
type Secrets struct {
	CACert   []byte `json:"caCert"`
	CAKey    []byte `json:"caKey"`
	TokenKey []byte `json:"tokenKey"`
}

// Authority issues a cluster's certificates and tokens.
type Authority struct {
	Secrets
	*Keyring
	certificate *x509.Certificate
	key         crypto.Signer
}

// New makes an authority for a new cluster.
func New() (*Authority, error) {
	caKey, caKeyPEM, err := NewKey()
	if err != nil {
		return nil, err
	}
	_, tokenKeyPEM, err := NewKey()
	if err != nil {
		return nil, err
	}
	template := newTemplate(Subject{Name: "miniplane"})
	template.IsCA, template.KeyUsage, template.ExtKeyUsage = true, x509.KeyUsageCertSign|x509.KeyUsageDigitalSignature, nil
	certificate, err := sign(template, template, caKey.Public(), caKey)
	if err != nil {
		return nil, err
	}
	return Open(Secrets{CACert: certificate, CAKey: caKeyPEM, TokenKey: tokenKeyPEM})
}

// Open returns the authority that was saved.
func Open(s Secrets) (*Authority, error) {
	pair, err := tls.X509KeyPair(s.CACert, s.CAKey)
	if err != nil {
		return nil, fmt.Errorf("reading the certificate authority: %w", err)
	}
	block, _ := pem.Decode(s.TokenKey)
	if block == nil {
		return nil, errors.New("the token key is not in PEM form")
	}
	tokenKey, err := x509.ParseECPrivateKey(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("reading the token key: %w", err)
	}
	keyring, err := NewKeyring([]string{Issuer}, tokenKey, []crypto.PublicKey{tokenKey.Public()})
	if err != nil {
		return nil, fmt.Errorf("reading the token key: %w", err)
	}
	return &Authority{Secrets: s, Keyring: keyring, certificate: pair.Leaf, key: pair.PrivateKey.(crypto.Signer)}, nil
}

// Pool returns a pool that trusts this authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.certificate)
	return pool
}

// Fingerprint identifies the authority to someone who does not have its certificate yet.
func (a *Authority) Fingerprint() string { return Fingerprint(a.certificate) }

// Fingerprint returns the SHA-256 of a certificate, in hexadecimal.
func Fingerprint(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.Raw)
	return hex.EncodeToString(sum[:])
}

// Subject is whom a certificate is for. With Hosts it is good for serving under those names and
// addresses too.
type Subject struct {
	Name   string
	Groups []string
	Hosts  []string
}

// Pair is a certificate and its key, in PEM form.
type Pair struct{ Cert, Key []byte }

// TLS returns the pair as a TLS configuration takes it.
func (p Pair) TLS() (tls.Certificate, error) { return tls.X509KeyPair(p.Cert, p.Key) }

// Issue makes a key and a certificate for it.
func (a *Authority) Issue(subject Subject) (Pair, error) {
	key, keyPEM, err := NewKey()
	if err != nil {
		return Pair{}, err
	}
	certificate, err := a.Certify(subject, key.Public())
	return Pair{Cert: certificate, Key: keyPEM}, err
}

// IssueTLS is Issue for a certificate that stays in this process. The chain includes the
// authority, so that a joining node can check it against the fingerprint in its token.
func (a *Authority) IssueTLS(subject Subject) (tls.Certificate, error) {
	pair, err := a.Issue(subject)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair.Cert = append(pair.Cert, a.CACert...)
	return pair.TLS()
}

// Certify makes a certificate for a key that stays with its owner.
func (a *Authority) Certify(subject Subject, key crypto.PublicKey) ([]byte, error) {
	return sign(newTemplate(subject), a.certificate, key, a.key)
}

// NewKey makes a private key, and gives it in PEM form too.
func NewKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), err
}

func newTemplate(subject Subject) *x509.Certificate {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: subject.Name, Organization: subject.Groups},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
	if len(subject.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range subject.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

func sign(template, issuer *x509.Certificate, key crypto.PublicKey, issuerKey crypto.Signer) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key, issuerKey)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}
