package differential

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// signingRequests returns one for each combination of a built-in signer, a subject and some usages.
func signingRequests(t *testing.T) (requests []*certificatesv1.CertificateSigningRequest) {
	key, _, err := pki.NewKey()
	testkit.Check(t, err)
	node := pkix.Name{CommonName: "system:node:a", Organization: []string{"system:nodes"}}
	for _, subject := range []x509.CertificateRequest{
		{Subject: pkix.Name{CommonName: "ada", Organization: []string{"team"}}},
		{Subject: pkix.Name{CommonName: "a", Organization: node.Organization}},
		{Subject: pkix.Name{CommonName: "a", Organization: node.Organization}, DNSNames: []string{"a"}},
		{Subject: node},
		{Subject: node, DNSNames: []string{"a"}},
		{Subject: node, IPAddresses: []net.IP{net.IPv4(10, 0, 0, 1)}},
		{Subject: node, IPAddresses: []net.IP{net.IPv4(10, 0, 0, 1)}, EmailAddresses: []string{"a@example.com"}},
		{Subject: node, URIs: []*url.URL{{Scheme: "spiffe", Host: "a"}}},
		{Subject: node, DNSNames: []string{"a"}, URIs: []*url.URL{{Scheme: "spiffe", Host: "a"}}},
	} {
		text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: testkit.Must(x509.CreateCertificateRequest(rand.Reader, &subject, key))(t)})
		for _, signer := range []string{"kube-apiserver-client", "kube-apiserver-client-kubelet", "kubelet-serving"} {
			for _, usages := range []string{"client auth", "client auth,digital signature", "server auth,digital signature,key encipherment", "digital signature"} {
				spec := certificatesv1.CertificateSigningRequestSpec{Request: text, SignerName: "kubernetes.io/" + signer}
				for usage := range strings.SplitSeq(usages, ",") {
					spec.Usages = append(spec.Usages, certificatesv1.KeyUsage(usage))
				}
				spec.ExpirationSeconds = []*int32{nil, new(int32(600)), new(int32(86400)), new(int32(1 << 30)), new(int32(3600))}[len(requests)%5]
				requests = append(requests, &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("r", len(requests))}, Spec: spec})
			}
		}
	}
	return requests
}

// answerTo describes a request's certificate or its failure. It is empty while there is neither.
func answerTo(request *certificatesv1.CertificateSigningRequest) string {
	if issued, err := certutil.ParseCertsPEM(request.Status.Certificate); err == nil {
		c := issued[0]
		return fmt.Sprint(c.Subject, c.DNSNames, c.IPAddresses, c.EmailAddresses, c.URIs, c.KeyUsage, c.ExtKeyUsage, c.IsCA, c.NotAfter.Sub(c.NotBefore))
	}
	for _, c := range request.Status.Conditions {
		if c.Type == certificatesv1.CertificateFailed {
			return c.Reason + ": " + c.Message
		}
	}
	return ""
}

func compareSigners(t *testing.T, theirs *testkit.API, ours *testkit.Cluster) {
	requests := signingRequests(t)
	for _, api := range []*testkit.API{theirs, ours.API} {
		for _, request := range requests {
			testkit.Create(api, kube.CertificateSigningRequests, request)
			testkit.Edit(api, kube.CertificateSigningRequests, "", request.Name, func(r *certificatesv1.CertificateSigningRequest) {
				if len(r.Status.Conditions) == 0 { // some are approved for us
					r.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
				}
			}, "approval")
		}
	}
	ours.Settle()
	for _, request := range requests {
		var want string
		testkit.Eventually(t, func() error {
			if want = answerTo(testkit.Get(theirs, kube.CertificateSigningRequests, "", request.Name)); want == "" {
				return fmt.Errorf("upstream has not answered %s", request.Name)
			}
			return nil
		})
		if have := answerTo(testkit.Get(ours, kube.CertificateSigningRequests, "", request.Name)); have != want {
			t.Errorf("%s to %s for %v\nupstream: %s\nours:     %s", request.Name, request.Spec.SignerName, request.Spec.Usages, want, have)
		}
	}
}
