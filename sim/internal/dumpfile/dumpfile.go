// Package dumpfile finds the objects in a dump, as JSON: in a file, a folder or an archive, in lists, bare
// arrays and streams, and among the logs that `kubectl cluster-info dump` prints.
//
// It writes nothing. An archive is read as it streams by, so that no entry can lead anywhere, and a list is
// taken apart as it is read, so that none has to fit in memory.
package dumpfile

import (
	"cmp"
	"context"
	"encoding/json"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Item is one object.
type Item struct {
	// TypeMeta comes from the object or else from its list, and may be empty.
	metav1.TypeMeta
	// File is the path within the dump.
	File string
	JSON []byte
}

// Reader reads one dump.
type Reader struct {
	// Handle is called for each object, from several goroutines.
	Handle func(Item) error
	// Needs reports whether a file can't be done without, by its path and the first kind that it names.
	Needs func(file, kind string) bool
	// Progress is told how many bytes have been read.
	Progress func(read int64)

	// Files counts those that were looked into.
	Files int
	// Unreadable has the files that are damaged and not needed, and Strays an archive's or a folder's
	// links and the entries that lead out of it.
	Unreadable, Strays []string
	// Gaps tells of each sign that objects could not be had.
	Gaps []string
	// Listed has the kinds of which there is a list, even an empty one.
	Listed sets.Set[string]

	ctx         context.Context
	workers     *errgroup.Group
	read, total int64
	entries     int
	mu          sync.Mutex
	// kindless holds the items whose list had not named its kind when they were read.
	kindless []listed
}

type listed struct {
	Item
	list *list
}

// list is what a list says of itself. The Reader's lock guards it.
type list struct{ metav1.TypeMeta }

// Read reads the dump at a path.
func (r *Reader) Read(ctx context.Context, path string) error {
	r.Listed = sets.New[string]()
	err := r.withWorkers(ctx, func() error { return r.walk(path) })
	if err != nil {
		return err
	}
	return r.withWorkers(ctx, func() error {
		for _, item := range r.kindless {
			r.workers.Go(func() error {
				item.TypeMeta = cmp.Or(r.typeIn(item.list), item.TypeMeta)
				return r.Handle(item.Item)
			})
		}
		r.kindless = nil
		return nil
	})
}

func (r *Reader) withWorkers(ctx context.Context, feed func() error) error {
	r.workers, r.ctx = errgroup.WithContext(ctx)
	r.workers.SetLimit(runtime.GOMAXPROCS(0))
	err := feed()
	return cmp.Or(r.workers.Wait(), err, context.Cause(ctx))
}

// typeIn returns the type of a list's items, if it names one.
func (r *Reader) typeIn(l *list) metav1.TypeMeta {
	r.mu.Lock()
	defer r.mu.Unlock()
	if kind, ok := strings.CutSuffix(l.Kind, "List"); ok && kind != "" {
		return metav1.TypeMeta{APIVersion: l.APIVersion, Kind: kind}
	}
	return metav1.TypeMeta{}
}

// take passes on a value that is an object, and drops any other.
func (r *Reader) take(file string, value []byte, within *list) error {
	var head struct {
		metav1.TypeMeta
		Metadata *struct{ Name string }
		Items    []struct{}
	}
	if json.Unmarshal(value, &head) != nil {
		return nil //nolint:nilerr // it is valid JSON, and so only of another shape
	}
	item := Item{TypeMeta: head.TypeMeta, File: file, JSON: value}
	switch {
	case head.Metadata != nil && (head.Metadata.Name != "" || head.Kind != "" && !strings.HasSuffix(head.Kind, "List")):
	case strings.HasSuffix(head.Kind, "List") && head.Items != nil:
		return r.splitNow(file, value, &list{})
	default:
		return nil
	}
	if item.Kind == "" {
		item.TypeMeta = cmp.Or(r.typeIn(within), item.TypeMeta)
	}
	if item.Kind != "" {
		return r.Handle(item)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kindless = append(r.kindless, listed{item, within})
	return nil
}
