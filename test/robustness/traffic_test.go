package robustness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	namespace = "traffic"
	registers = 4
	clients   = 6
	watchers  = 3
	// pace keeps the record of a long run within what can be checked.
	pace           = 25 * time.Millisecond
	requestTimeout = 3 * time.Second
)

type api = kube.Resource[*corev1.ConfigMap]

// traffic is the clients, and their record.
type traffic struct {
	start   time.Time
	servers atomic.Pointer[[]api]

	mu sync.Mutex
	record
}

func (tr *traffic) note(change func(*record)) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	change(&tr.record)
}

func (tr *traffic) anyServer(dice *rand.Rand) api {
	servers := *tr.servers.Load()
	return servers[dice.IntN(len(servers))]
}

func object(v version) *corev1.ConfigMap {
	o := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: v.Key, Labels: map[string]string{"traffic": "yes"}}, Data: map[string]string{"value": v.Value}}
	if v.Revision > 0 {
		o.ResourceVersion = strconv.FormatInt(v.Revision, 10)
	}
	return o
}

func versionOf(o *corev1.ConfigMap) version {
	if o == nil {
		return version{}
	}
	revision, _ := strconv.ParseInt(o.ResourceVersion, 10, 64) // our apiserver's are numbers
	return version{o.Name, o.Data["value"], revision}
}

var ours = metav1.ListOptions{LabelSelector: "traffic"}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (tr *traffic) client(ctx context.Context, id int, dice *rand.Rand) {
	lastSeen := map[string]version{}
	for n := 0; pause(ctx, pace); n++ {
		server, value := tr.anyServer(dice), fmt.Sprintf("%d-%d", id, n)
		op := operation{Client: id, Key: fmt.Sprint("register-", dice.IntN(registers)), Call: time.Since(tr.start)}
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		var reply *corev1.ConfigMap
		var err error
		switch roll := dice.IntN(10); {
		case roll == 0:
			if reply, err = server.Create(limited, object(version{Key: "entry-" + value, Value: value})); err == nil {
				tr.note(func(r *record) { r.Created = append(r.Created, versionOf(reply)) })
			}
			cancel()
			continue
		case roll < 5:
			reply, err = server.Get(limited, kube.Key{Namespace: namespace, Name: op.Key})
		case roll < 7:
			op.Put = value
			reply, err = server.Update(limited, object(version{Key: op.Key, Value: value}))
		default:
			op.Put, op.Expect = value, lastSeen[op.Key].Value
			reply, err = server.Update(limited, object(version{op.Key, value, lastSeen[op.Key].Revision}))
		}
		cancel()
		op.End, op.Result = time.Since(tr.start), versionOf(reply)
		if err == nil {
			lastSeen[op.Key] = op.Result
		}
		// A write that is refused as a conflict must not show anywhere, so it is left out.
		if err == nil || op.Put != "" && !apierrors.IsConflict(err) {
			tr.note(func(r *record) { r.Operations = append(r.Operations, op) })
		}
	}
}

// watcher goes on from where it was, on whichever server, and starts afresh only if that is compacted.
func (tr *traffic) watcher(ctx context.Context, dice *rand.Rand, from int64) {
	s, last := stretch{From: from}, from
	keep := func() { tr.note(func(r *record) { r.Stretches = append(r.Stretches, s) }) }
	defer keep()
	for pause(ctx, pace) {
		server, options := tr.anyServer(dice), ours
		options.ResourceVersion = strconv.FormatInt(last, 10)
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		err := server.Watch(limited, namespace, options, func(eventType watch.EventType, o *corev1.ConfigMap) {
			last = versionOf(o).Revision
			if eventType != watch.Bookmark {
				s.Events = append(s.Events, versionOf(o))
			}
		})
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			if marker, err := server.Update(limited, object(version{Key: "marker", Value: fmt.Sprint("marker-", dice.Uint64())})); err == nil {
				keep()
				last = versionOf(marker).Revision
				s = stretch{From: last}
			}
		}
		cancel()
	}
}
