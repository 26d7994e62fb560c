package admission

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"

	"github.com/miniplane/miniplane/apiserver/internal/access"
	"github.com/miniplane/miniplane/apiserver/internal/access/hosts"
	"github.com/miniplane/miniplane/apiserver/internal/access/rbac"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/apiserver/internal/admission/policy"
	"github.com/miniplane/miniplane/apiserver/internal/admission/webhook"
	"github.com/miniplane/miniplane/apiserver/internal/control/bootstrap"
	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

func TestTheChainMutatesTwiceAtMostAndStopsAtARefusal(t *testing.T) {
	var calls []string
	step := func(name string) registry.Step {
		return func(_ context.Context, a *registry.Admission) error {
			calls = append(calls, fmt.Sprint(name, ":", a.Reinvocation.Begun))
			a.Reinvocation.Wanted = a.Reinvocation.Wanted || name == "asks"
			if name == "refuses" {
				return errors.New("no")
			}
			return nil
		}
	}
	for names, want := range map[string]string{
		"a b":            "a:false b:false <nil>",
		"a asks b":       "a:false asks:false b:false a:true asks:true b:true <nil>",
		"asks refuses b": "asks:false refuses:false no",
	} {
		var built []plugin
		for name := range strings.FieldsSeq(names) {
			built = append(built, plugin{mutate: step(name)}, plugin{validate: step("validates")})
		}
		calls = nil
		err := chainOf(built).Mutate(t.Context(), &registry.Admission{})
		if got := fmt.Sprint(strings.Join(calls, " "), " ", err); got != want {
			t.Errorf("%s: got %s, want %s", names, got, want)
		}
	}
}

func TestOnlyUpstreamsPluginsHaveUpstreamsNames(t *testing.T) {
	for _, e := range plugins {
		if e.state == alwaysOn && slices.Contains(upstreamPlugins, e.name) {
			t.Errorf("upstream lets %s be disabled", e.name)
		}
	}
	if last := plugins[len(plugins)-1].name; last != "ResourceQuota" {
		t.Errorf("%s comes after ResourceQuota, which could then charge for a write that is refused", last)
	}
}

// emptyCluster has all that plugins ask but the aggregator, which looks only at APIServices.
func emptyCluster(t *testing.T) Cluster {
	log := slog.New(slog.DiscardHandler)
	member, err := store.StartMember(t.Context(), store.MemberOptions{Name: "one", Dir: t.TempDir(), Log: log, NoSync: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(member.Close)
	if err := member.Ready(t.Context()); err != nil {
		t.Fatal(err)
	}
	objects, err := store.Open(t.Context(), member, store.Options{Log: log})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(objects.Close)
	r := &registry.Registry{Store: objects, Clock: clock.New(0), Admission: chainOf(nil), Allocate: registry.InTurn(), Establish: registry.InTurn()}
	rights := &access.Authorizer{Registry: r, Roles: rbac.New(r, bootstrap.PartRules()), Hosts: hosts.New(r)}
	matching := &match.Cluster{Registry: r, Catalog: rest.NewCatalog(kinds.All()), Authorizer: rights, Log: log}
	return Cluster{
		Registry: r, Catalog: matching.Catalog, Roles: rights.Roles, Hosts: rights.Hosts,
		Webhooks: webhook.New(matching, &backend.Caller{Registry: r}), Policies: policy.New(matching), Audit: matching.Audit,
	}
}

func TestNoPluginChangesAnObjectAsItValidatesOrTheOldOneAtAll(t *testing.T) {
	c := emptyCluster(t)
	fill := randfill.NewWithSeed(1).NilChance(0.3).NumElements(1, 2).MaxDepth(10).
		Funcs(func(*runtime.RawExtension, randfill.Continue) {}, func(*metav1.FieldsV1, randfill.Continue) {})
	for _, e := range plugins {
		p := e.build(c)
		for _, res := range kinds.All() {
			if res == kinds.APIServices && e.name == "APIServiceWarning" {
				continue
			}
			for _, user := range []*request.User{{Name: "ann"}, {Name: "host", Groups: []string{identity.Hosts}}} {
				blank, rich, old := res.New(), res.New(), res.New()
				fill.Fill(rich)
				fill.Fill(old)
				for _, a := range []*registry.Admission{
					{Operation: admissionv1.Create, Object: blank},
					{Operation: admissionv1.Create, Object: rich},
					{Operation: admissionv1.Update, Object: rich, Old: old},
					{Operation: admissionv1.Delete, Old: old},
				} {
					a.Op = registry.Op{Caller: &request.Info{User: user}, Resource: res, Key: kube.Key{Namespace: metav1.NamespaceDefault, Name: "a"}}
					if changes(t, p.validate, a, a.Object, a.Old) || changes(t, p.mutate, a, a.Old) {
						t.Errorf("%s changes what it must not in the %s of a %s", e.name, a.Operation, res.Kind)
					}
				}
			}
		}
	}
}

// changes reports whether a step changes one of the objects, whether or not it refuses the write.
func changes(t *testing.T, step registry.Step, a *registry.Admission, objects ...resource.Object) bool {
	if step == nil {
		return false
	}
	objects = slices.DeleteFunc(objects, func(o resource.Object) bool { return o == nil })
	var copies []resource.Object
	for _, o := range objects {
		copies = append(copies, o.DeepCopyObject().(resource.Object))
	}
	_ = step(t.Context(), a)
	return !slices.EqualFunc(objects, copies, resource.SemanticEqual)
}
