package pki

import (
	"crypto/x509"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
)

// SignRequest makes the certificate that a CertificateSigningRequest asks for. It takes the subject and
// its other names from the request, and no other extension.
func (a *Authority) SignRequest(asked *x509.CertificateRequest, spec *certificatesv1.CertificateSigningRequestSpec) ([]byte, error) {
	const (
		longest = 365 * 24 * time.Hour
		// backdate allows for clocks that are behind. It is not taken off the end of a short life.
		backdate, short = 5 * time.Minute, 8 * time.Hour
	)
	life := longest
	if seconds := spec.ExpirationSeconds; seconds != nil {
		life = min(time.Duration(*seconds)*time.Second, longest)
	}
	if life < short {
		life += backdate
	}
	start := time.Now().Add(-backdate)
	template := &x509.Certificate{
		Subject: asked.Subject, DNSNames: asked.DNSNames, IPAddresses: asked.IPAddresses, EmailAddresses: asked.EmailAddresses, URIs: asked.URIs,
		NotBefore: start, NotAfter: start.Add(life), BasicConstraintsValid: true,
	}
	if template.NotAfter.After(a.certificate.NotAfter) {
		template.NotAfter = a.certificate.NotAfter
	}
	for _, usage := range spec.Usages {
		switch usage {
		case certificatesv1.UsageDigitalSignature:
			template.KeyUsage |= x509.KeyUsageDigitalSignature
		case certificatesv1.UsageKeyEncipherment:
			template.KeyUsage |= x509.KeyUsageKeyEncipherment
		case certificatesv1.UsageClientAuth:
			template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
		case certificatesv1.UsageServerAuth:
			template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		default: // no built-in signer accepts another
		}
	}
	return sign(template, a.certificate, asked.PublicKey, a.key)
}
