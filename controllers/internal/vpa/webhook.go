package vpa

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/advice"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	configurationName = "miniplane-vpa"
	// maxReview holds the largest pod that the apiserver takes, with what it says around it.
	maxReview     = 8 << 20
	headerTimeout = 10 * time.Second
)

// webhook is a mutating admission webhook for new pods. It is registered only while there is an
// autoscaler, so other clusters never pay for it. Our apiservers answer it themselves; for upstream's
// it listens on loopback.
type webhook struct {
	*runner.Runner
	targets
	configurations kube.CachedClient[*registrationv1.MutatingWebhookConfiguration]
	listeners      chan net.Listener
	address        atomic.Pointer[registrationv1.WebhookClientConfig]
}

func newWebhook(r *runner.Runner, t targets) *webhook {
	w := &webhook{Runner: r, targets: t, configurations: runner.CachedClient(r, kube.MutatingWebhookConfigurations), listeners: make(chan net.Listener, 1)}
	task := r.Task(w.register)
	t.autoscalers.OnChange(func(old, current *autoscaler) {
		if old == nil || current == nil {
			task.Wake()
		}
	})
	w.configurations.OnChange(func(_, _ *registrationv1.MutatingWebhookConfiguration) { task.Wake() })
	r.Serve(w.serve)
	return w
}

func (w *webhook) registered() bool {
	existing, ok := w.configurations.Named(configurationName)
	address := w.address.Load()
	return ok && address != nil && len(existing.Webhooks) == 1 && equality.Semantic.DeepEqual(existing.Webhooks[0].ClientConfig, *address)
}

func (w *webhook) register(ctx context.Context) (_ time.Duration, err error) {
	existing, exists := w.configurations.Named(configurationName)
	switch {
	case w.autoscalers.Len() == 0 && exists:
		return 0, w.configurations.Delete(ctx, existing, metav1.DeleteOptions{})
	case w.autoscalers.Len() == 0 || w.registered():
		return 0, nil
	case w.address.Load() == nil:
		if err := w.locate(ctx); err != nil {
			return 0, fmt.Errorf("starting the VPA's webhook: %w", err)
		}
	}
	wanted := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: configurationName}, Webhooks: []registrationv1.MutatingWebhook{{
		Name: "vpa." + miniplanev1.GroupName, ClientConfig: *w.address.Load(), AdmissionReviewVersions: []string{"v1"},
		FailurePolicy: new(registrationv1.Ignore), SideEffects: new(registrationv1.SideEffectClassNone),
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{kube.Pods.Resource}},
		}},
	}}}
	if exists {
		wanted.ObjectMeta = existing.ObjectMeta
		_, err = w.configurations.Update(ctx, wanted)
	} else {
		_, err = w.configurations.Create(ctx, wanted)
	}
	return 0, err
}

// locate finds out where the webhook is to be called.
func (w *webhook) locate(ctx context.Context) error {
	_, err := w.Client.Bytes(ctx, kube.Request{Path: controlapi.PathClock})
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return w.listen(ctx)
	case err != nil:
		return err
	}
	w.address.Store(&registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{
		Namespace: metav1.NamespaceDefault, Name: controlapi.OwnService, Path: new(controlapi.PathVPA), Port: new(int32(443)),
	}})
	return nil
}

// listen opens the port, under an authority that is made for it alone.
func (w *webhook) listen(ctx context.Context) error {
	const host = "127.0.0.1"
	authority, err := pki.New()
	if err != nil {
		return err
	}
	certificate, err := authority.IssueTLS(pki.Subject{Name: configurationName, Hosts: []string{host}})
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", host+":0", &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	w.listeners <- listener
	w.address.Store(&registrationv1.WebhookClientConfig{URL: new("https://" + listener.Addr().String() + "/"), CABundle: authority.CACert})
	return nil
}

func (w *webhook) serve(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case listener := <-w.listeners:
		server := &http.Server{Handler: w, ReadHeaderTimeout: headerTimeout, ErrorLog: slog.NewLogLogger(w.Log.Handler(), slog.LevelDebug)}
		defer server.Close()
		if err := server.Serve(listener); !errors.Is(err, net.ErrClosed) {
			return err
		}
		return nil
	}
}

// ServeHTTP implements http.Handler.
func (w *webhook) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(http.MaxBytesReader(reply, request.Body, maxReview)).Decode(&review)
	if err == nil && review.Request != nil {
		review.Response, err = advice.Review(w.targets, review.Request)
	}
	if err != nil || review.Request == nil {
		http.Error(reply, "the body is not an AdmissionReview of a pod", http.StatusBadRequest)
		return
	}
	review.Request = nil
	reply.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(reply).Encode(review) // an apiserver that has given up needs no answer
}
