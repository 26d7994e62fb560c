package aggregate

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

// The label of the APIServices that the apiserver makes. Those of built-in groups are put right once
// after each start, and those of custom resources whenever they are wrong.
const (
	automanaged = "kube-aggregator.kubernetes.io/automanaged"
	onStart     = "onstart"
	always      = "true"
)

func nameOf(v schema.GroupVersion) string { return v.Version + "." + v.Group }

// wantedLocal returns an APIService for each group version that is served here. As upstream, the group
// of APIServices has none. Nor have the metrics APIs, whose names are left to their servers' manifests.
func (g *Aggregator) wantedLocal() map[string]*apiService {
	wanted := map[string]*apiService{}
	add := func(v schema.GroupVersion) {
		if wanted[nameOf(v)] != nil || v.Group == apiregistrationv1.GroupName {
			return
		}
		mode, p := always, defaultPriority(v)
		if _, builtIn := builtInPriorities[v]; builtIn {
			mode = onStart
		}
		wanted[nameOf(v)] = &apiService{
			ObjectMeta: metav1.ObjectMeta{Name: nameOf(v), Labels: map[string]string{automanaged: mode}},
			Spec:       apiregistrationv1.APIServiceSpec{Group: v.Group, Version: v.Version, GroupPriorityMinimum: p.Group, VersionPriority: p.Version},
		}
	}
	for _, res := range g.catalog.Resources() {
		add(res.GroupVersion())
	}
	for _, endpoint := range g.catalog.Endpoints() {
		add(endpoint.GroupVersion())
	}
	return wanted
}

// keepLocal makes, mends and deletes the Local APIServices, once someone has asked for them. Nothing
// depends on them, so a cluster in which nobody looks is spared their writes.
func (g *Aggregator) keepLocal(ctx context.Context) error {
	g.keeping.Lock()
	defer g.keeping.Unlock()
	stored := g.all()
	if !g.askedFor.Load() && !slices.ContainsFunc(stored, func(s *apiService) bool { return s.Labels[automanaged] != "" }) {
		return nil
	}
	wanted := g.wantedLocal()
	isOurs := func(s *apiService) bool {
		return s.Labels[automanaged] == always || s.Labels[automanaged] == onStart && !g.keptOnce
	}
	var wrong []*apiService
	for _, s := range stored {
		if want := wanted[s.Name]; isOurs(s) && (want == nil || want.Spec.String() != s.Spec.String()) {
			wrong = append(wrong, s)
		}
	}
	for name, s := range wanted {
		if isOurs(s) && g.objects.Table(kinds.APIServices).Get(store.Name(kube.Key{Name: name})) == nil {
			wrong = append(wrong, s)
		}
	}
	err := runner.Parallel(wrong, func(s *apiService) error {
		// Another apiserver may be doing the same.
		if err := g.mend(ctx, s, wanted[s.Name]); !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	g.keptOnce = g.keptOnce || err == nil
	return err
}

// mend makes an APIService what is wanted. That is nil if it should go, and s itself if it is missing.
func (g *Aggregator) mend(ctx context.Context, s, want *apiService) (err error) {
	op := registry.Own(kinds.APIServices, kube.KeyOf(s))
	op.Caller.Bootstrap = true
	switch want {
	case nil:
		_, err = g.objects.Delete(ctx, op, metav1.NewPreconditionDeleteOptions(string(s.UID)))
	case s:
		_, err = g.objects.Create(ctx, op, s)
	default:
		_, err = registry.Rewrite(ctx, g.objects, op, func(s *apiService) error {
			s.Spec = want.Spec
			return nil
		})
	}
	return err
}
