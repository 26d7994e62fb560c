// Operator is a small controller-runtime operator: it runs a Deployment for each Website. It knows
// nothing of miniplane; its test shows how to try one against a cluster inside `go test`.
//
//	minictl apply -f examples/operator/crd.yaml
//	eval "$(minictl env)"; go -C examples/operator run .
package main

import (
	"context"
	"flag"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func main() {
	hooks := webhook.Options{Host: "127.0.0.1"}
	flag.IntVar(&hooks.Port, "webhook-port", 9443, "port on loopback at which the apiserver calls the webhook")
	flag.StringVar(&hooks.CertDir, "webhook-cert-dir", "", "folder with tls.crt and tls.key; without it the webhook is not served")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie(), hooks); err != nil {
		log.Fatal(err)
	}
}

// run stands for election, and works for as long as it leads.
func run(ctx context.Context, cluster *rest.Config, hooks webhook.Options) error {
	scheme, err := newScheme()
	if err != nil {
		return err
	}
	m, err := ctrl.NewManager(cluster, ctrl.Options{
		Scheme: scheme, WebhookServer: webhook.NewServer(hooks), Metrics: metrics.Options{BindAddress: "0"},
		LeaderElection: true, LeaderElectionID: "website-operator", LeaderElectionNamespace: "default", LeaderElectionReleaseOnCancel: true,
		Client:     client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.ConfigMap{}}}},
		Controller: config.Controller{SkipNameValidation: new(true)}, // the test runs two in one process
	})
	if err != nil {
		return err
	}
	if hooks.CertDir != "" {
		m.GetWebhookServer().Register("/validate", &admission.Webhook{Handler: admission.HandlerFunc(requireTag)})
	}
	if err := ctrl.NewControllerManagedBy(m).For(&Website{}).Owns(&appsv1.Deployment{}).Complete(reconciler{m.GetClient()}); err != nil {
		return err
	}
	return m.Start(ctx)
}
