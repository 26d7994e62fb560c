package timeline

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/elide"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/loopback"
	"github.com/miniplane/miniplane/store"
)

// mostReplayed is more heartbeats than a table's log holds, so a watch that has missed further ones has expired.
const mostReplayed = 50_000

// showAll has a call see every write that a skip would otherwise leave out, until done is called.
func (t *Timeline) showAll(c *rest.Call) (done func(), err error) {
	scope, done := elide.Scope{Resource: c.GVR().GroupResource(), Key: c.Key()}, func() {}
	switch {
	case c.User.In(identity.Parts) && c.R.RemoteAddr == loopback.RemoteAddr:
	case c.Verb == "watch":
		return t.showToWatch(c, scope)
	case c.R.Method != http.MethodGet && (c.Group == registrationv1.GroupName || c.Group == apiregistrationv1.GroupName || scope.Resource == kinds.APIFaults.GroupResource()):
		done = t.ledger.Watch(c.Context(), elide.Scope{}) // it may make an onlooker, to whom the past is not to be shown
	case c.Verb != "create":
		t.ledger.Collect(c.Context(), scope)
	}
	return done, nil
}

// showToWatch has a watch that would miss a write expire, as one does whose history has been compacted.
func (t *Timeline) showToWatch(c *rest.Call, scope elide.Scope) (done func(), err error) {
	from, _ := strconv.ParseInt(c.Query.Get("resourceVersion"), 10, 64) // anything else is for the watch to judge
	if from <= 0 || c.Query.Get("sendInitialEvents") == "true" {
		return t.ledger.Watch(c.Context(), scope), nil
	}
	done = func() {}
	if from >= t.ledger.Gap(scope.Resource) {
		done = t.ledger.Replay(c.Context(), scope, mostReplayed)
	}
	if gap := t.ledger.Gap(scope.Resource); from < gap {
		err = apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", from, gap))
	}
	return done, err
}

// Showing has a route that reads the store see every write of some resources, for as long as it is served.
func (t *Timeline) Showing(resources func(schema.GroupResource) bool, handle rest.Handler) rest.Handler {
	return func(c *rest.Call) error {
		defer t.ledger.WatchAll(c.Context(), resources)()
		return handle(c)
	}
}

// Onlookers are those who see the parts' requests without making any: webhooks, policies and faults.
type Onlookers struct {
	// Private says that no client will come, so that nothing is kept for one.
	Private bool

	rules []func() []registrationv1.RuleWithOperations
	// failParts says that an APIFault names users, without which it hits no part.
	failParts, foreignMetrics func() bool
}

// NewOnlookers follows the stored ones.
func NewOnlookers(r *registry.Registry) *Onlookers {
	type ruleList = []registrationv1.RuleWithOperations
	return &Onlookers{
		failParts: registry.Derive(r, kinds.APIFaults, func(all []*miniplanev1.APIFault) bool {
			return slices.ContainsFunc(all, func(fault *miniplanev1.APIFault) bool { return len(fault.Spec.Users) > 0 })
		}),
		foreignMetrics: registry.Derive(r, kinds.APIServices, func(all []*apiregistrationv1.APIService) bool {
			return slices.ContainsFunc(all, func(s *apiregistrationv1.APIService) bool {
				return s.Spec.Group == metricsv1beta1.GroupName && s.Spec.Service != nil
			})
		}),
		rules: []func() ruleList{
			registry.Derive(r, kinds.MutatingWebhookConfigurations, func(all []*registrationv1.MutatingWebhookConfiguration) (list ruleList) {
				for _, configuration := range all {
					for _, hook := range configuration.Webhooks {
						list = append(list, hook.Rules...)
					}
				}
				return list
			}),
			registry.Derive(r, kinds.ValidatingWebhookConfigurations, func(all []*registrationv1.ValidatingWebhookConfiguration) (list ruleList) {
				for _, configuration := range all {
					for _, hook := range configuration.Webhooks {
						list = append(list, hook.Rules...)
					}
				}
				return list
			}),
			registry.Derive(r, kinds.AdmissionPolicies, func(all []*registrationv1.ValidatingAdmissionPolicy) (list ruleList) {
				for _, policy := range all {
					list = append(list, rulesOf(&policy.Spec)...)
				}
				return list
			}),
		},
	}
}

// rulesOf returns the updates that a policy sees. Its params may be any objects of their group.
func rulesOf(policy *registrationv1.ValidatingAdmissionPolicySpec) (list []registrationv1.RuleWithOperations) {
	if policy.MatchConstraints != nil {
		for _, rule := range policy.MatchConstraints.ResourceRules {
			list = append(list, rule.RuleWithOperations)
		}
	}
	if params := policy.ParamKind; params != nil && params.Kind != "ConfigMap" {
		list = append(list, registrationv1.RuleWithOperations{
			Operations: []registrationv1.OperationType{registrationv1.Update},
			Rule:       registrationv1.Rule{APIGroups: []string{schema.FromAPIVersionAndKind(params.APIVersion, "").Group}, Resources: []string{"*/*"}},
		})
	}
	return list
}

// Sees implements elide.Auditor.
func (o *Onlookers) Sees(resource schema.GroupResource, subresource string) bool {
	if o.failParts() {
		return true
	}
	for _, list := range o.rules {
		for _, rule := range list() {
			rule.APIVersions, rule.Scope = []string{"*"}, nil
			update := admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, "", "", resource.WithVersion(""), subresource, admission.Update, nil, false, nil)
			if (&rules.Matcher{Rule: rule, Attr: update}).Matches() {
				return true
			}
		}
	}
	return false
}

// PlainMetrics reports whether a part that asks the metrics API is sure to get just what the kubelets say.
func (o *Onlookers) PlainMetrics() bool { return !o.failParts() && !o.foreignMetrics() }

// Remembered implements elide.Auditor.
func (o *Onlookers) Remembered() int {
	if o.Private {
		return 0
	}
	const smallWrite = 1 << 10
	return store.JournalSize / smallWrite
}
