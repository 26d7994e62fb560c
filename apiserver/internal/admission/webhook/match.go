package webhook

import (
	"slices"
	"strings"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// hook is one webhook, ready to be matched.
type hook struct {
	*registrationv1.ValidatingWebhook
	id                  string // of a mutating one: its configuration's name, and its own
	mutates, reinvoke   bool
	namespaces, objects labels.Selector
	conditions          func() ([]condition, error)
}

func newHook(declared *registrationv1.ValidatingWebhook) *hook {
	parse := func(selector *metav1.LabelSelector) labels.Selector {
		if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil {
			return parsed
		}
		return labels.Everything() // validation has refused it before
	}
	return &hook{
		ValidatingWebhook: declared, namespaces: parse(declared.NamespaceSelector), objects: parse(declared.ObjectSelector),
		conditions: sync.OnceValues(func() ([]condition, error) { return compile(declared.MatchConditions) }),
	}
}

// subject returns the resource in whose form the webhook wants to see a write, or nil if it does not.
func (w *Webhooks) subject(h *hook, a *registry.Admission) *resource.Resource {
	// A broken webhook must never stand in the way of its own removal.
	if a.Resource.Group == registrationv1.GroupName {
		return nil
	}
	as := a.Resource
	if !h.covers(a, as) {
		as = w.equivalent(h, a)
		if as == nil {
			return nil
		}
	}
	selected := func(o resource.Object) bool { return o != nil && h.objects.Matches(labels.Set(o.GetLabels())) }
	if !h.objects.Empty() && !selected(a.Object) && !selected(a.Old) || !w.inNamespace(h, a) {
		return nil
	}
	return as
}

// equivalent returns another version of the same objects that the webhook's rules name.
func (w *Webhooks) equivalent(h *hook, a *registry.Admission) *resource.Resource {
	named := func(rule registrationv1.RuleWithOperations) bool { return namesResource(rule.Resources, a) }
	if ptr.Deref(h.MatchPolicy, "") != registrationv1.Equivalent || !slices.ContainsFunc(h.Rules, named) {
		return nil
	}
	for _, other := range w.catalog.Resources() {
		if other.Stored().GroupResource() == a.Resource.Stored().GroupResource() && h.covers(a, other) {
			return other
		}
	}
	return nil
}

func (h *hook) covers(a *registry.Admission, as *resource.Resource) bool {
	return slices.ContainsFunc(h.Rules, func(rule registrationv1.RuleWithOperations) bool {
		scope := ptr.Deref(rule.Scope, registrationv1.AllScopes)
		return names(rule.Operations, registrationv1.OperationType(a.Operation)) && namesResource(rule.Resources, a) &&
			names(rule.APIGroups, as.Group) && names(rule.APIVersions, as.Version) &&
			(scope == registrationv1.AllScopes || as.Namespaced == (scope == registrationv1.NamespacedScope))
	})
}

func names[S ~string](list []S, value S) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}

func namesResource(list []string, a *registry.Admission) bool {
	return slices.ContainsFunc(list, func(entry string) bool {
		plural, subresource, _ := strings.Cut(entry, "/")
		return (plural == "*" || plural == a.Resource.Plural) && (subresource == "*" || subresource == a.Subresource)
	})
}

func (w *Webhooks) inNamespace(h *hook, a *registry.Admission) bool {
	switch {
	case h.namespaces.Empty():
		return true
	case a.Resource == kinds.Namespaces && a.Object != nil:
		return h.namespaces.Matches(labels.Set(a.Object.GetLabels()))
	case a.Resource == kinds.Namespaces:
		return h.namespaces.Matches(labels.Set(a.Old.GetLabels()))
	case a.Key.Namespace == "":
		return true
	}
	namespace, ok := registry.Cached[*corev1.Namespace](w.caller.Registry, kinds.Namespaces, kube.Key{Name: a.Key.Namespace})
	return !ok || h.namespaces.Matches(labels.Set(namespace.Labels))
}
