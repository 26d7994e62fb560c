package match

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/matching"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Criteria select requests by rules and by the labels of their objects and namespaces.
type Criteria struct {
	declared                  registrationv1.MatchResources
	namespaces, objects       labels.Selector
	badNamespaces, badObjects error
}

// NewCriteria parses the selectors. Without rules the criteria select every resource.
func NewCriteria(declared registrationv1.MatchResources) *Criteria {
	c := &Criteria{declared: declared}
	c.namespaces, c.badNamespaces = metav1.LabelSelectorAsSelector(cmp.Or(declared.NamespaceSelector, &metav1.LabelSelector{}))
	c.objects, c.badObjects = metav1.LabelSelectorAsSelector(cmp.Or(declared.ObjectSelector, &metav1.LabelSelector{}))
	return c
}

// GetMatchResources implements matching.MatchCriteria.
func (c *Criteria) GetMatchResources() registrationv1.MatchResources { return c.declared }

// GetParsedNamespaceSelector implements matching.MatchCriteria.
func (c *Criteria) GetParsedNamespaceSelector() (labels.Selector, error) {
	return c.namespaces, c.badNamespaces
}

// GetParsedObjectSelector implements matching.MatchCriteria.
func (c *Criteria) GetParsedObjectSelector() (labels.Selector, error) { return c.objects, c.badObjects }

// MayConcern is a quick test that spares most writes the rest of matching. All versions of a resource
// have one plural.
func (c *Criteria) MayConcern(a *registry.Admission) bool {
	rules := c.declared.ResourceRules
	return len(rules) == 0 || slices.ContainsFunc(rules, func(rule registrationv1.NamedRuleWithOperations) bool {
		return slices.ContainsFunc(rule.Resources, func(entry string) bool {
			plural, _, _ := strings.Cut(entry, "/")
			return plural == "*" || plural == a.Resource.Plural
		})
	})
}

// Match returns the version of the resource in which the criteria select the request, or nil if they don't.
func (r *Request) Match(c *Criteria) (*resource.Resource, error) {
	known, versions := &namespaces{request: r}, &equivalents{request: r}
	matches, name, _, err := matching.NewMatcher(known, nil).Matches(r, &admission.RuntimeObjectInterfaces{EquivalentResourceMapper: versions}, c)
	switch {
	case err != nil:
		return nil, cmp.Or(known.failure, err)
	case !matches:
		return nil, nil
	}
	return versions.named(name), nil
}

// Namespace returns the namespace that the request's object is in, or nil if it is in none.
func (r *Request) Namespace() (*corev1.Namespace, error) {
	if r.Write.Key.Namespace == "" {
		return nil, nil
	}
	return r.findNamespace(r.Write.Key.Namespace)
}

func (r *Request) findNamespace(name string) (*corev1.Namespace, error) {
	namespace, err := registry.Find[*corev1.Namespace](r.ctx, r.cluster.Registry, kinds.Namespaces, kube.Key{Name: name})
	return namespace, registry.StoreError(err)
}

// namespaces is the matcher's lister. It keeps the cause of a failure to itself, since on hearing that
// a namespace is missing the matcher would ask a client.
type namespaces struct {
	request *Request
	failure error
}

func (n *namespaces) Get(name string) (namespace *corev1.Namespace, _ error) {
	if old, ok := n.request.Write.Old.(*corev1.Namespace); ok {
		return old, nil
	}
	if namespace, n.failure = n.request.findNamespace(name); n.failure != nil {
		return nil, errors.New(n.failure.Error())
	}
	return namespace, nil
}

func (n *namespaces) List(selector labels.Selector) ([]*corev1.Namespace, error) {
	all := registry.List[*corev1.Namespace](n.request.cluster.Registry, kinds.Namespaces, "")
	return slices.DeleteFunc(all, func(o *corev1.Namespace) bool { return !selector.Matches(labels.Set(o.Labels)) }), nil
}

// equivalents tells the matcher of the other versions of the request's resource.
type equivalents struct {
	request  *Request
	versions []*resource.Resource
}

func (e *equivalents) EquivalentResourcesFor(schema.GroupVersionResource, string) (names []schema.GroupVersionResource) {
	if e.versions == nil {
		e.versions = e.find()
	}
	for _, version := range e.versions {
		names = append(names, version.GVR())
	}
	return names
}

func (e *equivalents) find() (versions []*resource.Resource) {
	own := e.request.Write.Resource
	if own.Custom != nil {
		return own.Custom.Versions()
	}
	for _, other := range e.request.cluster.Catalog.Resources() {
		if other.Stored() == own.Stored() {
			versions = append(versions, other)
		}
	}
	return versions
}

func (e *equivalents) KindFor(name schema.GroupVersionResource, _ string) schema.GroupVersionKind {
	return e.request.KindIn(e.named(name))
}

func (e *equivalents) named(name schema.GroupVersionResource) *resource.Resource {
	if i := slices.IndexFunc(e.versions, func(version *resource.Resource) bool { return version.GVR() == name }); i >= 0 {
		return e.versions[i]
	}
	return e.request.Write.Resource
}
