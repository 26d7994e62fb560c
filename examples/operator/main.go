// Operator is a small controller-runtime operator: it runs a Deployment for each Website. It knows
// nothing of miniplane; its tests show how to try one against a cluster inside `go test`.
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
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func main() {
	s := settings{hooks: webhook.Options{Host: "127.0.0.1"}}
	flag.IntVar(&s.hooks.Port, "webhook-port", 9443, "port on loopback at which the apiserver calls the webhook")
	flag.StringVar(&s.hooks.CertDir, "webhook-cert-dir", "", "folder with tls.crt and tls.key; without it the webhook is not served")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	err := run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie(), s, func(api client.Client) reconcile.Reconciler {
		return reconciler{api, clock.RealClock{}}
	})
	if err != nil {
		log.Fatal(err)
	}
}

// settings are what a test sets otherwise.
type settings struct {
	hooks      webhook.Options
	cache      cache.Options
	controller controller.Options
}

// run stands for election, and works for as long as it leads.
func run(ctx context.Context, cluster *rest.Config, s settings, newReconciler func(client.Client) reconcile.Reconciler) error {
	scheme, err := newScheme()
	if err != nil {
		return err
	}
	m, err := ctrl.NewManager(cluster, ctrl.Options{
		Scheme: scheme, Cache: s.cache, WebhookServer: webhook.NewServer(s.hooks), Metrics: metrics.Options{BindAddress: "0"},
		LeaderElection: true, LeaderElectionID: "website-operator", LeaderElectionNamespace: "default", LeaderElectionReleaseOnCancel: true,
		Client: client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.ConfigMap{}}}},
	})
	if err != nil {
		return err
	}
	if s.hooks.CertDir != "" {
		m.GetWebhookServer().Register("/validate", &admission.Webhook{Handler: admission.HandlerFunc(requireTag)})
	}
	err = ctrl.NewControllerManagedBy(m).For(&Website{}).Owns(&appsv1.Deployment{}).WithOptions(s.controller).Complete(newReconciler(m.GetClient()))
	if err != nil {
		return err
	}
	return m.Start(ctx)
}
