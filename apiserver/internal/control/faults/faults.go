// Package faults makes requests fail as the cluster's APIFaults say.
//
// Each apiserver counts a fault's hits and draws its chances by itself, and adds its hits to the
// fault's status. So with several, `times` may be overrun by the requests of one moment.
package faults

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

// Injector stands between a request and its handler.
type Injector struct {
	objects *registry.Registry
	faults  func() []*miniplanev1.APIFault

	mu      sync.Mutex
	tallies map[types.UID]*tally
	watches map[*request.Info]context.CancelFunc
}

// tally is what this apiserver knows of a fault beside its status.
type tally struct {
	generation  int64
	draws, hits int64
}

// New returns an injector. It uses the runner to drop the watches that are open when a fault appears.
func New(r *runner.Runner, objects *registry.Registry) *Injector {
	in := &Injector{
		objects: objects, tallies: map[types.UID]*tally{}, watches: map[*request.Info]context.CancelFunc{},
		faults: registry.Derive(objects, kinds.APIFaults, func(faults []*miniplanev1.APIFault) []*miniplanev1.APIFault { return faults }),
	}
	sweep := r.Task(in.dropOpenWatches)
	objects.Table(kinds.APIFaults).Follow(func(*store.Change) { sweep.Wake() })
	return in
}

// Around serves a call, or fails it.
func (in *Injector) Around(c *rest.Call, next rest.Handler) error {
	if c.Group == miniplanev1.GroupName && c.Resource == kinds.APIFaults.Plural {
		return next(c)
	}
	if c.Verb == "watch" {
		defer in.noteWatch(c)()
	}
	for _, fault := range in.faults() {
		if spec := &fault.Spec; spec.Status == 0 && spec.Delay.Duration == 0 && c.Verb != "watch" || !in.hit(c.Context(), fault, c.Info) {
			continue
		}
		select {
		case <-time.After(fault.Spec.Delay.Duration):
		case <-c.Context().Done():
			return c.Context().Err()
		}
		switch {
		case fault.Spec.DropWatch && c.Verb == "watch":
			c.W.Header().Set("Content-Type", "application/json")
			return nil
		case fault.Spec.Status == 0:
			continue
		case fault.Spec.AfterWrite && c.R.Method != http.MethodGet:
			if err := next(&rest.Call{Info: c.Info, R: c.R, W: discardedReply{}}); err != nil {
				return err
			}
		}
		return failure(fault, c.Info)
	}
	return next(c)
}

func (in *Injector) noteWatch(c *rest.Call) (forget func()) {
	ctx, drop := context.WithCancel(c.Context())
	c.R = c.R.WithContext(ctx)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.watches[c.Info] = drop
	return func() {
		drop()
		in.mu.Lock()
		defer in.mu.Unlock()
		delete(in.watches, c.Info)
	}
}

// dropOpenWatches acts once for each version of a fault's spec.
func (in *Injector) dropOpenWatches(ctx context.Context) (time.Duration, error) {
	faults := in.faults()
	drops := map[*request.Info]context.CancelFunc{}
	var fresh []*miniplanev1.APIFault
	in.mu.Lock()
	for uid := range in.tallies {
		if !slices.ContainsFunc(faults, func(f *miniplanev1.APIFault) bool { return f.UID == uid }) {
			delete(in.tallies, uid)
		}
	}
	for _, fault := range faults {
		if t := in.tally(fault); fault.Spec.DropWatch && t.generation != fault.Generation+1 {
			t.generation, fresh = fault.Generation+1, append(fresh, fault)
		}
	}
	if len(fresh) > 0 {
		maps.Copy(drops, in.watches)
	}
	in.mu.Unlock()
	for watch, drop := range drops {
		if slices.ContainsFunc(fresh, func(f *miniplanev1.APIFault) bool { return in.hit(ctx, f, watch) }) {
			drop()
		}
	}
	return 0, nil
}

func (in *Injector) tally(fault *miniplanev1.APIFault) *tally {
	if in.tallies[fault.UID] == nil {
		in.tallies[fault.UID] = &tally{}
	}
	return in.tallies[fault.UID]
}

// hit decides whether a fault hits a request, and if so counts that in its status.
func (in *Injector) hit(ctx context.Context, fault *miniplanev1.APIFault, info *request.Info) bool {
	spec := &fault.Spec
	if !matches(spec, info) {
		return false
	}
	in.mu.Lock()
	t := in.tally(fault)
	t.draws++
	t.hits = max(t.hits, fault.Status.Hits)
	chance := float64(in.objects.Seed.Draw(fault.Name, strconv.FormatInt(t.draws, 10))>>11) / (1 << 53)
	hit := (spec.Times == nil || t.hits < *spec.Times) && (spec.Probability == nil || chance < *spec.Probability)
	if hit {
		t.hits++
	}
	in.mu.Unlock()
	if hit {
		op := registry.Own(kinds.APIFaults, kube.KeyOf(fault))
		op.Subresource = "status"
		// The fault may be gone by now, and then there is nothing to count in.
		_, _ = registry.Rewrite(ctx, in.objects, op, func(f *miniplanev1.APIFault) error {
			f.Status.Hits++
			return nil
		})
	}
	return hit
}

func matches(spec *miniplanev1.APIFaultSpec, info *request.Info) bool {
	within := func(list []string, values ...string) bool {
		return len(list) == 0 || slices.ContainsFunc(list, func(entry string) bool { return entry == "*" || slices.Contains(values, entry) })
	}
	named := slices.ContainsFunc(spec.Users, func(user string) bool { return user == info.User.Name || info.User.In(user) })
	if !named && (info.User.In(identity.Parts) || !within(spec.Users)) {
		return false
	}
	suffix := strings.TrimSuffix("/"+info.Subresource, "/")
	return within(spec.Verbs, info.Verb) && within(spec.Namespaces, info.Namespace) &&
		within(spec.Resources, info.Resource+suffix, info.Resource+"."+info.Group+suffix)
}

func failure(fault *miniplanev1.APIFault, info *request.Info) error {
	code := int(fault.Spec.Status)
	err := apierrors.NewGenericServerResponse(code, "", info.GVR().GroupResource(), "", "", 0, false)
	err.ErrStatus.Message = fmt.Sprintf("%s, as the APIFault %q asks", http.StatusText(code), fault.Name)
	if code == http.StatusTooManyRequests {
		err.ErrStatus.Details = &metav1.StatusDetails{Group: info.Group, Kind: info.Resource, RetryAfterSeconds: 1}
	}
	return err
}

// discardedReply takes the reply to a write whose success the client is not to hear of.
type discardedReply struct{}

func (discardedReply) Header() http.Header            { return http.Header{} }
func (discardedReply) Write(data []byte) (int, error) { return len(data), nil }
func (discardedReply) WriteHeader(int)                {}
