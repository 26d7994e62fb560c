package guest

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// reconnect paces the watches of a feed that has lost one. It waits for the network, so it is wall time.
var reconnect = wait.Backoff{Duration: 5 * time.Millisecond, Factor: 2, Steps: 8, Cap: time.Second}

// firstTicket is beyond any limit that a list has.
const firstTicket = 1 << 40

// feed is an informer's list and watch, and how far they have got.
//
// A ListerWatcher does not say what it watches. So each watch bears a ticket, by which the apiserver
// tells the feed its resource, and knows to send a bookmark for each write that the watch filters out.
type feed struct {
	g       *Guests
	name    string
	source  cache.ListerWatcher
	example runtime.Object
	ticket  int64

	// These are under the guests' lock.
	resource schema.GroupVersionResource
	// version is that of the last event that the store has taken. It is empty until that is filled.
	version  string
	revision int64
	// failure is why the last request failed, until one brings something.
	failure error
}

func newFeed(g *Guests, source cache.ListerWatcher, example runtime.Object) feed {
	kind := cmp.Or(example.GetObjectKind().GroupVersionKind().Kind, fmt.Sprintf("%T", example))
	return feed{g: g, name: "the informer of " + kind, source: source, example: example, ticket: firstTicket + rand.Int64N(1<<60)}
}

// Claim implements idle.Guests.
func (g *Guests) Claim(ticket int64, resource schema.GroupVersionResource) bool {
	defer g.lock()()
	for _, i := range g.informers {
		if i.ticket == ticket {
			i.resource = resource
			return true
		}
	}
	return false
}

// follow keeps a store up to date until ctx ends.
func (f *feed) follow(ctx context.Context, store cache.ReflectorStore, onError cache.WatchErrorHandlerWithContext) {
	source := cache.ToListerWatcherWithContext(f.source)
	ticketed := &cache.ListWatch{
		ListWithContextFunc: source.ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Limit = f.ticket
			w, err := source.WatchWithContext(ctx, options)
			f.fail(err)
			return w, err
		},
	}
	reflector := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(ticketed, f.source), f.example, store,
		cache.ReflectorOptions{Name: f.name, Backoff: new(reconnect)})
	pause := reconnect
	for ctx.Err() == nil {
		began := time.Now()
		if err := reflector.ListAndWatchWithContext(ctx); err != nil {
			f.fail(err)
			onError(ctx, reflector, err)
		} else if time.Since(began) > reconnect.Cap {
			pause = reconnect
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause.Step()):
		}
	}
}

func (f *feed) fail(err error) {
	defer f.g.lock()()
	f.failure = err
}

func (f *feed) reach(version string) {
	defer f.g.lock()()
	f.version, f.failure = cmp.Or(version, "0"), nil
	f.revision, _ = strconv.ParseInt(version, 10, 64) // an extension apiserver's need not be a number, and is not waited for
}

func (i *informer) LastSyncResourceVersion() string {
	i.g.mu.Lock()
	defer i.g.mu.Unlock()
	return i.version
}

func (f *feed) behind() bool {
	return f.version == "" || f.resource.Empty() || f.revision < f.g.parts.Latest(f.resource)
}

// lag says how the feed is behind.
func (f *feed) lag() piece {
	switch {
	case f.failure != nil:
		return piece{what: fmt.Sprintf("%s can't be kept up to date: %v", f.name, f.failure)}
	case f.resource.Empty():
		return piece{what: f.name + " has sent this cluster no watch: its ListerWatcher must be of this cluster, and pass on the options that it is given"}
	case f.version == "":
		return piece{what: f.name + " has not been sent its objects"}
	}
	return piece{what: fmt.Sprintf("%s is still at revision %d", f.name, f.revision)}
}
