package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	registration "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const webhookHost = "127.0.0.1"

func requireTag(_ context.Context, request admission.Request) admission.Response {
	var site Website
	if err := json.Unmarshal(request.Object.Raw, &site); err != nil {
		return admission.Denied(err.Error())
	}
	if !strings.Contains(site.Spec.Image, ":") {
		return admission.Denied(fmt.Sprintf("the image %s must have a tag", site.Spec.Image))
	}
	return admission.Allowed("")
}

// newWebhookServer returns a server with a certificate made on the spot, and that certificate.
func newWebhookServer(port int) (webhook.Server, []byte, error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(webhookHost, nil, nil)
	if err != nil {
		return nil, nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	server := webhook.NewServer(webhook.Options{Host: webhookHost, Port: port, TLSOpts: []func(*tls.Config){func(config *tls.Config) {
		config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &pair, nil }
	}}})
	server.Register("/validate", &admission.Webhook{Handler: admission.HandlerFunc(requireTag)})
	return server, certificate, err
}

// announceWebhook has the apiserver call this process.
func announceWebhook(ctx context.Context, c client.Client, port int, certificate []byte) error {
	return c.Apply(ctx, registration.ValidatingWebhookConfiguration("websites").WithWebhooks(registration.ValidatingWebhook().
		WithName("websites.example.com").WithAdmissionReviewVersions("v1").WithSideEffects(registrationv1.SideEffectClassNone).
		WithClientConfig(registration.WebhookClientConfig().WithURL(fmt.Sprintf("https://%s:%d/validate", webhookHost, port)).WithCABundle(certificate...)).
		WithRules(registration.RuleWithOperations().WithOperations(registrationv1.Create, registrationv1.Update).
			WithAPIGroups("example.com").WithAPIVersions("v1").WithResources("websites")),
	), client.FieldOwner("website-operator"), client.ForceOwnership)
}
