package liveness

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
)

// serve runs a webhook, and returns its clientConfig.
func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return fmt.Sprintf("{url: %q, caBundle: %s}", server.URL, base64.StdEncoding.EncodeToString(ca))
}

// mutating returns the manifest of a webhook that answers with a JSON patch.
func mutating(t *testing.T, rule string, patch func(*http.Request) string) string {
	config := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{
				UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(patch(r)),
			}
			_ = json.NewEncoder(w).Encode(review)
		}
	})
	return fmt.Sprintf(`---
# a webhook
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: hook}, webhooks: [{name: hook.example.com,
  sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 30, clientConfig: %s, rules: [{apiVersions: [v1], %s}]}]}
`, config, rule)
}
