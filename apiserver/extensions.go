package apiserver

import (
	"context"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/admission"
	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/apiserver/internal/admission/policy"
	"github.com/miniplane/miniplane/apiserver/internal/admission/webhook"
	"github.com/miniplane/miniplane/apiserver/internal/extension/aggregate"
	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/extension/crd"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/registry/allocate"
)

// addExtensions sets up custom resources, APIServices, and the whole chain of admission.
func (s *Server) addExtensions() {
	caller := &backend.Caller{Registry: s.objects, Policy: s.options.AllowHosts, Certificate: s.certificate}
	if s.setup.StandIn != nil {
		caller.Certificate = s.standIn.ProxyCertificate
	}
	s.loops.Serve(func(ctx context.Context) error {
		<-ctx.Done()
		caller.Close()
		return nil
	})
	definitions := crd.Register(s.loops.Named("crd-controller"), s.catalog, caller)
	s.aggregator = aggregate.Register(s.loops.Named("apiservice-controller"), s.catalog, caller)
	s.handler.around = append(s.handler.around, s.aggregator.Around)
	s.catalog.Priority = s.aggregator.Priority
	s.catalog.Refresh = func() {
		definitions.Refresh()
		s.aggregator.Refresh()
	}

	s.objects.Rules = []registry.Rule{allocate.Families(s.serviceRanges().Families())}
	if s.standIn.NoPrivileged {
		s.objects.Rules = append(s.objects.Rules, func(o, _ resource.Object) field.ErrorList { return validate.Unprivileged(o) })
	}
	s.objects.Allocate, s.objects.Establish = allocate.Services(s.objects, s.serviceRanges()), definitions.Establish
	matching := &match.Cluster{Registry: s.objects, Catalog: s.catalog, Authorizer: s.authorizer, Log: s.setup.Log}
	s.objects.Admission = admission.NewChain(admission.Cluster{
		Registry: s.objects, Catalog: s.catalog, Roles: s.authorizer.Roles, Hosts: s.authorizer.Hosts, Aggregator: s.aggregator,
		Webhooks: webhook.New(matching, caller), Policies: policy.New(matching), Audit: matching.Audit,
		ToleratedSeconds: s.standIn.ToleratedSeconds, QuotaByStatus: s.standIn.QuotaByStatus,
	}, s.options.admission())
}
