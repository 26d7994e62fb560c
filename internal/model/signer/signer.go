// Package signer is what the built-in signers of CertificateSigningRequests will sign. The controller
// reads it to answer a request, and the apiserver, which has the key, before it makes a certificate.
package signer

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// Names are those of the built-in signers.
var Names = []string{
	certificatesv1.KubeAPIServerClientSignerName, certificatesv1.KubeAPIServerClientKubeletSignerName, certificatesv1.KubeletServingSignerName,
}

// Has reports whether a request has a condition that holds.
func Has(request *certificatesv1.CertificateSigningRequest, kind certificatesv1.RequestConditionType) bool {
	return slices.ContainsFunc(request.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool {
		return c.Type == kind && c.Status != corev1.ConditionFalse && c.Status != corev1.ConditionUnknown
	})
}

// Due reports whether a request is approved, and waits for a built-in signer.
func Due(request *certificatesv1.CertificateSigningRequest) bool {
	return slices.Contains(Names, request.Spec.SignerName) && len(request.Status.Certificate) == 0 &&
		Has(request, certificatesv1.CertificateApproved) && !Has(request, certificatesv1.CertificateDenied) && !Has(request, certificatesv1.CertificateFailed)
}

// Accept returns what a request to a built-in signer asks to have signed, or why the signer refuses.
func Accept(spec *certificatesv1.CertificateSigningRequestSpec) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(spec.Request)
	if block == nil {
		return nil, errors.New("PEM block type must be CERTIFICATE REQUEST")
	}
	asked, err := x509.ParseCertificateRequest(block.Bytes)
	if err == nil {
		err = asked.CheckSignature()
	}
	if err != nil {
		return nil, err
	}
	// The same authority vouches for etcd's members and for the apiserver, to kubelets and to extension servers.
	for _, name := range append([]string{asked.Subject.CommonName}, asked.Subject.Organization...) {
		if strings.HasPrefix(name, identity.Prefix) {
			return nil, fmt.Errorf("the name %s is reserved for miniplane's own parts", name)
		}
	}
	switch spec.SignerName {
	case certificatesv1.KubeAPIServerClientSignerName:
		return asked, checkClient(spec.Usages)
	case certificatesv1.KubeletServingSignerName:
		return asked, checkKubelet(asked, spec.Usages, certificatesv1.UsageServerAuth)
	}
	return asked, checkKubelet(asked, spec.Usages, certificatesv1.UsageClientAuth)
}

func checkClient(usages []certificatesv1.KeyUsage) error {
	for _, usage := range usages {
		if usage != certificatesv1.UsageClientAuth && usage != certificatesv1.UsageDigitalSignature && usage != certificatesv1.UsageKeyEncipherment {
			return fmt.Errorf("invalid usage for client certificate: %s", usage)
		}
	}
	if !slices.Contains(usages, certificatesv1.UsageClientAuth) {
		return fmt.Errorf("missing required usage for client certificate: %s", certificatesv1.UsageClientAuth)
	}
	return nil
}

func checkKubelet(asked *x509.CertificateRequest, usages []certificatesv1.KeyUsage, purpose certificatesv1.KeyUsage) error {
	serving := purpose == certificatesv1.UsageServerAuth
	allowed := sets.New(purpose, certificatesv1.UsageDigitalSignature, certificatesv1.UsageKeyEncipherment)
	var misused error
	if !sets.New(usages...).Insert(certificatesv1.UsageKeyEncipherment).Equal(allowed) { // only an RSA key has that one
		misused = fmt.Errorf("usages did not match %v", sets.List(allowed))
	}
	switch {
	case !slices.Equal(asked.Subject.Organization, []string{"system:nodes"}):
		return errors.New("subject organization is not system:nodes")
	case serving && len(asked.DNSNames)+len(asked.IPAddresses) == 0:
		return errors.New("DNS or IP subjectAltName is required")
	case !serving && len(asked.DNSNames) > 0:
		return errors.New("DNS subjectAltNames are not allowed")
	case len(asked.EmailAddresses) > 0:
		return errors.New("Email subjectAltNames are not allowed")
	case !serving && len(asked.IPAddresses) > 0:
		return errors.New("IP subjectAltNames are not allowed")
	case len(asked.URIs) > 0:
		return errors.New("URI subjectAltNames are not allowed")
	case serving && misused != nil:
		return misused
	case !strings.HasPrefix(asked.Subject.CommonName, "system:node:"):
		return errors.New("subject common name does not begin with system:node:")
	}
	return misused
}
