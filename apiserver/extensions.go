package apiserver

import (
	"context"

	"github.com/miniplane/miniplane/apiserver/internal/admission"
	"github.com/miniplane/miniplane/apiserver/internal/admission/webhook"
	"github.com/miniplane/miniplane/apiserver/internal/extension/aggregate"
	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/extension/crd"
)

// addExtensions sets up custom resources, APIServices, and the whole chain of admission.
func (s *Server) addExtensions() {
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
	s.objects.Mutating = append(admission.Mutating(s.objects),
		admission.UnlessEssential(admission.UnreadableRules(s.objects)), admission.UnlessEssential(webhooks.Mutate))
	s.objects.Validating = append(admission.Validating(s.objects),
		s.rights.Roles.PreventEscalation, s.rights.Hosts.Admit, aggregator.Warn, admission.UnlessEssential(webhooks.Validate),
		crd.ConvertDryRun, definitions.Establish, admission.UnlessEssential(admission.Quota(s.objects)))
}
