package bootstrap

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// dumpBegun is the setting that says that a cluster was to start as a dump. The text is a key in stored clusters.
const dumpBegun = "dump"

// Dump is the objects of another cluster, ready to be stored.
type Dump struct {
	Items []Item
	// Progress, if set, is told how many are stored.
	Progress func(stored, total int)
}

// Item is one object as it is stored.
type Item struct {
	Resource schema.GroupResource
	Key      kube.Key
	Data     []byte
	Reserve  []string
}

// load stores a dump's objects as they are: a real apiserver has admitted them, and they keep their UIDs, ages
// and statuses. Where one has the name of one of our own, ours stays, since the parts depend on it. Only a
// namespace gives way.
func (d *Dump) load(ctx context.Context, r *registry.Registry) error {
	stamp := store.Stamp{User: identity.APIServer, Agent: "dump", Verb: "create", Time: r.Clock.Now()}
	seeds := make([]store.Seed, 0, len(d.Items))
	for _, item := range d.Items {
		seed := store.Seed{Table: r.Store.Table(item.Resource), Name: store.Name(item.Key), Object: item.Data, Reserve: item.Reserve}
		if seed.Table.Get(seed.Name) == nil || item.Resource == kinds.Namespaces.GroupResource() {
			seeds = append(seeds, seed)
		}
	}
	err := r.Store.Table(store.Settings).Set(ctx, dumpBegun, []byte("true"), stamp)
	if err == nil {
		err = r.Store.Import(ctx, seeds, stamp, func(stored int) {
			if d.Progress != nil {
				d.Progress(stored, len(seeds))
			}
		})
	}
	if err == nil {
		d.Items = nil // the server keeps its setup for as long as it runs
	}
	return cmp.Or(registry.StoreError(err), r.Sync(ctx))
}

var errHalfLoaded = errors.New("the data folder holds part of a dump, whose loading was cut off: delete the folder, and load the dump again")
