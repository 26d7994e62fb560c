package apiserver

import (
	"context"

	"github.com/miniplane/miniplane/apiserver/internal/admission"
	"github.com/miniplane/miniplane/apiserver/internal/aggregate"
	"github.com/miniplane/miniplane/apiserver/internal/backend"
	"github.com/miniplane/miniplane/apiserver/internal/crd"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/webhook"
)

// addExtensions sets up custom resources, APIServices, and the whole chain of admission.
func (s *Server) addExtensions(confineHosts registry.Admit) {
	caller := &backend.Caller{Registry: s.objects, Policy: s.options.AllowHosts, Certificate: s.certificate}
	s.loops.Serve(func(ctx context.Context) error {
		<-ctx.Done()
		caller.Close()
		return nil
	})
	definitions := crd.Register(s.loops.Named("crd-controller"), s.catalog, caller)
	aggregator := aggregate.Register(s.loops.Named("apiservice-controller"), s.catalog, caller)
	s.catalog.Refresh = func() {
		definitions.Refresh()
		aggregator.Refresh()
	}

	webhooks := webhook.New(caller, s.catalog, admission.Mutating(s.objects))
	s.objects.Mutating = append(admission.Mutating(s.objects), webhooks.Mutate)
	s.objects.Validating = append(admission.Validating(s.objects),
		s.rights.PreventEscalation, confineHosts, aggregator.Warn, webhooks.Validate, definitions.Establish, admission.Quota(s.objects))
}
