package admission

import (
	"context"
	"fmt"
	"maps"
	"math"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/quota"
	"github.com/miniplane/miniplane/store"
)

// resourceQuota enforces ResourceQuotas. Unlike upstream's it judges by the objects that there are,
// not by the quota's status, so a quota holds from the moment it is stored.
//
// It must come last: the writes that it charges take turns from here until they are stored, which is
// what keeps them from overshooting. Among several apiservers the store keeps the turns, and has a
// write that lost its turn judged again.
func resourceQuota(c Cluster) plugin {
	if c.QuotaByStatus {
		return plugin{validate: unlessEssential(c.chargeRecordedQuotas)}
	}
	q := &quotas{Registry: c.Registry, namespaces: map[string]*namespaceUsage{}}
	q.Table(kinds.Namespaces).Follow(func(change *store.Change) {
		if change.New == nil {
			q.mu.Lock()
			defer q.mu.Unlock()
			delete(q.namespaces, change.Old.Name)
		}
	})
	return plugin{validate: unlessEssential(q.admit)}
}

type quotas struct {
	*registry.Registry
	mu         sync.Mutex
	namespaces map[string]*namespaceUsage
}

// namespaceUsage is what the objects of one namespace use.
type namespaceUsage struct {
	sync.Mutex
	byQuota map[usageKey]*quotaUsage
}

type usageKey struct {
	quota    string
	resource schema.GroupResource
}

// quotaUsage is what the objects of one resource used of one quota at a revision.
type quotaUsage struct {
	quota             types.UID
	scopes            string
	history, revision int64
	used              corev1.ResourceList
	// leaving holds the deleted pods, by their records' names. Their use lapses without a write.
	leaving map[string]resource.Object
}

func chargeable(a *registry.Admission) bool {
	return a.Object != nil && a.Key.Namespace != "" && (a.Subresource == "" || a.Subresource == "resize")
}

func (q *quotas) admit(ctx context.Context, a *registry.Admission) error {
	if !chargeable(a) {
		return nil
	}
	if len(q.of(a.Key.Namespace)) > 0 {
		// A quota may have been changed, or room made in it, through another apiserver.
		if err := q.Sync(ctx); err != nil {
			return err
		}
	}
	var locked *namespaceUsage
	turn := func() *namespaceUsage {
		if locked == nil {
			locked = q.usageOf(a.Key.Namespace)
			locked.Lock()
			a.OnFinish(func(bool) { locked.Unlock() })
		}
		return locked
	}
	a.BeforeStoring(func() (store.Precondition, error) {
		err := q.judge(ctx, a, turn)
		return store.Precondition{Namespace: a.Key.Namespace, Rules: q.Table(kinds.ResourceQuotas), Turn: locked != nil}, err
	})
	return q.judge(ctx, a, turn)
}

func (q *quotas) of(namespace string) []*corev1.ResourceQuota {
	return registry.List[*corev1.ResourceQuota](q.Registry, kinds.ResourceQuotas, namespace)
}

// judge refuses a write that does not fit. It takes a turn if the write is charged.
func (q *quotas) judge(ctx context.Context, a *registry.Admission, turn func() *namespaceUsage) error {
	for _, limit := range q.of(a.Key.Namespace) {
		wanted, err := charge(a, limit)
		if err != nil {
			return err
		}
		if len(wanted) == 0 {
			continue
		}
		if err := fits(a, limit, wanted, q.used(ctx, turn(), limit, a.Resource)); err != nil {
			return err
		}
	}
	return nil
}

// charge returns how much more a write would use of what a quota limits.
func charge(a *registry.Admission, limit *corev1.ResourceQuota) (corev1.ResourceList, error) {
	name := a.Resource.Stored().GroupResource()
	if a.Old == nil {
		if missing := quota.Unstated(limit, a.Object); missing != "" {
			return nil, forbidden(a, "failed quota: %s: must specify %s", limit.Name, missing)
		}
	}
	wanted := quota.Usage(limit, name, a.Object)
	if a.Old != nil {
		quota.Subtract(wanted, quota.Usage(limit, name, a.Old))
	}
	maps.DeleteFunc(wanted, func(name corev1.ResourceName, amount apiresource.Quantity) bool {
		_, limited := limit.Spec.Hard[name]
		return !limited || amount.Sign() <= 0
	})
	return wanted, nil
}

func (q *quotas) usageOf(namespace string) *namespaceUsage {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.namespaces[namespace] == nil {
		q.namespaces[namespace] = &namespaceUsage{byQuota: map[usageKey]*quotaUsage{}}
	}
	return q.namespaces[namespace]
}

// used brings a quotaUsage up to date from the changes since its revision, or else counts afresh.
func (q *quotas) used(ctx context.Context, locked *namespaceUsage, limit *corev1.ResourceQuota, res *resource.Resource) corev1.ResourceList {
	table, key := q.Table(res), usageKey{limit.Name, res.Stored().GroupResource()}
	scopes, history := limit.Spec.ScopeSelector.String(), q.Store.History()
	known := locked.byQuota[key]
	count := func(record *store.Record, combine func(total, amounts corev1.ResourceList)) resource.Object {
		if record == nil || record.Key().Namespace != limit.Namespace {
			return nil
		}
		o, err := registry.Shared[resource.Object](ctx, res.Stored(), record)
		if err != nil {
			o = res.Stored().New() // what can't be read runs nowhere, but it still counts as one
		}
		combine(known.used, quota.Usage(limit, key.resource, o))
		return o
	}
	add := func(record *store.Record) bool {
		if o := count(record, quota.Add); !quota.LapsesAt(o).IsZero() {
			known.leaving[record.Name] = o
		}
		return true
	}
	if known != nil && known.quota == limit.UID && known.scopes == scopes && known.history == history {
		if changes, _, err := table.After(known.revision, math.MaxInt32); err == nil {
			for _, change := range changes {
				count(change.Old, quota.Subtract)
				delete(known.leaving, change.Latest().Name)
				add(change.New)
				known.revision = change.Revision
			}
			return known.at(limit, q.Clock.Now())
		}
	}
	view := table.Now()
	known = &quotaUsage{
		quota: limit.UID, scopes: scopes, history: history, revision: view.Revision, used: corev1.ResourceList{}, leaving: map[string]resource.Object{},
	}
	view.Range(limit.Namespace, "", add)
	locked.byQuota[key] = known
	return known.at(limit, q.Clock.Now())
}

// at returns what counts at a time.
func (u *quotaUsage) at(limit *corev1.ResourceQuota, now time.Time) corev1.ResourceList {
	used := maps.Clone(u.used)
	for _, pod := range u.leaving {
		quota.Subtract(used, quota.Lapsed(limit, pod, now))
	}
	return used
}

func fits(a *registry.Admission, limit *corev1.ResourceQuota, wanted, used corev1.ResourceList) error {
	exceeded := quota.Exceeded(limit, used, wanted)
	if len(exceeded) == 0 {
		return nil
	}
	show := func(list corev1.ResourceList) string {
		var parts []string
		for _, name := range exceeded {
			parts = append(parts, fmt.Sprintf("%s=%s", name, list.Name(name, "")))
		}
		return strings.Join(parts, ",")
	}
	return forbidden(a, "exceeded quota: %s, requested: %s, used: %s, limited: %s", limit.Name, show(wanted), show(used), show(limit.Spec.Hard))
}
