package validate

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// ParseSigningRequest reads the spec.request of a CertificateSigningRequest.
func ParseSigningRequest(text []byte) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(text)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return nil, errors.New("PEM block type must be CERTIFICATE REQUEST")
	}
	return x509.ParseCertificateRequest(block.Bytes)
}

var keyUsages = []certificatesv1.KeyUsage{
	"any", "cert sign", "client auth", "code signing", "content commitment", "crl sign", "data encipherment", "decipher only", "digital signature",
	"email protection", "encipher only", "ipsec end system", "ipsec tunnel", "ipsec user", "key agreement", "key encipherment", "microsoft sgc",
	"netscape sgc", "ocsp signing", "s/mime", "server auth", "signing", "timestamping",
}

// SigningRequest checks a new CertificateSigningRequest.
func SigningRequest(request *certificatesv1.CertificateSigningRequest) field.ErrorList {
	var r report
	spec := &request.Spec
	parsed, err := ParseSigningRequest(spec.Request)
	if err == nil {
		err = parsed.CheckSignature()
	}
	if err != nil {
		r.invalid(specPath.Child("request"), spec.Request, err.Error())
	}
	if len(spec.Usages) == 0 {
		r.required(specPath.Child("usages"), "")
	}
	usages := seen[certificatesv1.KeyUsage]{}
	for i, usage := range spec.Usages {
		oneOf(&r, specPath.Child("usages").Index(i), usage, keyUsages...)
		unique(&r, specPath.Child("usages").Index(i), usages, usage)
	}
	r.signerName(specPath.Child("signerName"), spec.SignerName)
	if seconds := ptr.Deref(spec.ExpirationSeconds, 600); seconds < 600 {
		r.invalid(specPath.Child("expirationSeconds"), seconds, "may not specify a duration less than 600 seconds (10 minutes)")
	}
	return r.errs
}

func (r *report) signerName(at *field.Path, name string) {
	domain, path, _ := strings.Cut(name, "/")
	switch {
	case !r.present(at, name):
		return
	case name == "kubernetes.io/legacy-unknown":
		r.invalid(at, name, "the legacy signerName is not allowed via this API version")
		return
	case strings.Count(name, "/") != 1:
		r.invalid(at, name, "must be a fully qualified domain and path of the form 'example.com/signer-name'")
		return
	}
	firstBad := func(text, part string, format func(string) []string) {
		for label := range strings.SplitSeq(text, ".") {
			if complaints := format(label); complaints != nil {
				for _, complaint := range complaints {
					r.invalid(at, part, fmt.Sprintf("validating label %q: %s", label, complaint))
				}
				return
			}
		}
	}
	r.tooLong(at, domain, validation.DNS1123SubdomainMaxLength)
	firstBad(domain, domain, dnsLabel)
	r.each(at, domain, complain(!strings.Contains(domain, "."), "should be a domain with at least two segments separated by dots"))
	firstBad(path, path, dnsName)
	r.tooLong(at, name, 571)
}

// IsDecision reports whether a condition approves or denies a request.
func IsDecision(kind certificatesv1.RequestConditionType) bool {
	return kind == certificatesv1.CertificateApproved || kind == certificatesv1.CertificateDenied
}

// SigningRequestStatus checks a write to a request's status, which may not decide on it.
func SigningRequestStatus(request, old *certificatesv1.CertificateSigningRequest) field.ErrorList {
	r := report{SigningRequestApproval(request, old)}
	added := map[certificatesv1.RequestConditionType]int{}
	for _, condition := range request.Status.Conditions {
		added[condition.Type]++
	}
	for _, condition := range old.Status.Conditions {
		added[condition.Type]--
	}
	for kind, count := range added {
		if count > 0 && IsDecision(kind) {
			r.forbidden(statusPath.Child("conditions"), fmt.Sprintf("updates may not add a condition of type %q", kind))
		}
	}
	return r.errs
}

// SigningRequestApproval checks a write to a request's approval.
func SigningRequestApproval(request, old *certificatesv1.CertificateSigningRequest) field.ErrorList {
	var r report
	list, kinds := statusPath.Child("conditions"), seen[certificatesv1.RequestConditionType]{}
	final := []certificatesv1.RequestConditionType{certificatesv1.CertificateApproved, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed}
	for i, condition := range request.Status.Conditions {
		at := list.Index(i)
		r.present(at.Child("type"), string(condition.Type))
		if slices.Contains(final, condition.Type) {
			needOneOf(&r, at.Child("status"), condition.Status, corev1.ConditionTrue)
		} else {
			needOneOf(&r, at.Child("status"), condition.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
		unique(&r, at.Child("type"), kinds, condition.Type)
		_, approved := kinds[certificatesv1.CertificateApproved]
		if _, denied := kinds[certificatesv1.CertificateDenied]; approved && denied && IsDecision(condition.Type) {
			r.invalid(list, condition.Type, "Approved and Denied conditions are mutually exclusive")
		}
	}
	for _, had := range old.Status.Conditions {
		if _, has := kinds[had.Type]; !has && slices.Contains(final, had.Type) {
			r.forbidden(list, fmt.Sprintf("updates may not remove a condition of type %q", had.Type))
		}
	}
	if certificate := request.Status.Certificate; !bytes.Equal(certificate, old.Status.Certificate) {
		if len(old.Status.Certificate) > 0 {
			r.forbidden(statusPath.Child("certificate"), "updates may not modify existing certificate content")
		}
		if err := checkCertificates(certificate); err != nil && len(certificate) > 0 {
			r.invalid(statusPath.Child("certificate"), "<certificate data>", err.Error())
		}
	}
	return r.errs
}

func checkCertificates(text []byte) error {
	block, rest := pem.Decode(text)
	if block == nil {
		return errors.New("must contain at least one CERTIFICATE PEM block")
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			return fmt.Errorf("only CERTIFICATE PEM blocks are allowed, found %q", block.Type)
		} else if len(block.Headers) > 0 {
			return errors.New("no PEM block headers are permitted")
		} else if certificates, err := x509.ParseCertificates(block.Bytes); err != nil {
			return err
		} else if len(certificates) == 0 {
			return errors.New("found CERTIFICATE PEM block containing 0 certificates")
		}
	}
	return nil
}
