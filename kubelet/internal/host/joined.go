package host

import (
	"crypto/x509"
	"encoding/pem"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// joined reports whether credentials are those that a compute node is given.
func joined(config *rest.Config) bool {
	config = rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return false
	}
	block, _ := pem.Decode(config.CertData)
	if block == nil {
		return false
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	return err == nil && slices.Contains(certificate.Subject.Organization, identity.Hosts)
}
