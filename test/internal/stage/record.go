package stage

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Write is one change to an object, as a watch tells it.
type Write[T kube.Object] struct {
	Type   watch.EventType
	Object T
}

// Revision orders writes, of whichever kinds.
func (w Write[T]) Revision() int64 {
	revision, _ := strconv.ParseInt(w.Object.GetResourceVersion(), 10, 64) // our apiserver's are numbers
	return revision
}

// Record keeps every write to a kind from its start on, to be judged afterwards.
type Record[T kube.Object] struct {
	stage Stage
	kind  kube.Kind[T]
	// marker is written to find the end of the watch, in a namespace that is not recorded.
	marker T

	mu      sync.Mutex
	writes  []Write[T]
	reached int64
	err     error
}

var markerMeta = metav1.ObjectMeta{Namespace: metav1.NamespacePublic, GenerateName: "marker-"}

// RecordPods starts a record of pods.
func (s Stage) RecordPods() *Record[*corev1.Pod] {
	return record(s, kube.Pods, &corev1.Pod{ObjectMeta: markerMeta, Spec: corev1.PodSpec{
		SchedulerName: "none", Containers: []corev1.Container{{Name: "marker", Image: "marker"}},
	}})
}

// RecordClaims starts a record of PersistentVolumeClaims.
func (s Stage) RecordClaims() *Record[*corev1.PersistentVolumeClaim] {
	return record(s, kube.PersistentVolumeClaims, &corev1.PersistentVolumeClaim{ObjectMeta: markerMeta, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("none"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1")}},
	}})
}

func record[T kube.Object](s Stage, kind kube.Kind[T], marker T) *Record[T] {
	r := &Record[T]{stage: s, kind: kind, marker: marker}
	from := metav1.ListOptions{ResourceVersion: testkit.Create(s, kind, marker).GetResourceVersion()}
	ctx, cancel := context.WithCancel(s.T.Context())
	var watching sync.WaitGroup
	watching.Go(func() {
		err := kube.For(s.Client, kind).Watch(ctx, "", from, func(eventType watch.EventType, o T) {
			r.mu.Lock()
			defer r.mu.Unlock()
			write := Write[T]{eventType, o}
			r.reached = write.Revision()
			if eventType != watch.Bookmark && o.GetNamespace() != markerMeta.Namespace {
				r.writes = append(r.writes, write)
			}
		})
		r.mu.Lock()
		defer r.mu.Unlock()
		r.err = errors.Join(errors.New("the watch ended"), err)
	})
	s.T.Cleanup(func() {
		cancel()
		watching.Wait()
	})
	return r
}

// Take returns the writes since the last Take.
func (r *Record[T]) Take() (writes []Write[T]) {
	r.stage.T.Helper()
	end := Write[T]{Object: testkit.Create(r.stage, r.kind, r.marker)}.Revision()
	testkit.Eventually(r.stage.T, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.reached < end {
			testkit.Check(r.stage.T, r.err)
			return errors.New("the watch lags")
		}
		writes, r.writes = r.writes, nil
		return nil
	})
	return writes
}

// Lives tells pods' beginnings and ends, such as "+web-0 -web-0".
func Lives(writes []Write[*corev1.Pod]) string {
	var lives []string
	for _, w := range writes {
		if sign := w.Sign(); sign != "" {
			lives = append(lives, sign+w.Object.Name)
		}
	}
	return strings.Join(lives, " ")
}

// Sign is "+" for a creation, "-" for a removal, and else "".
func (w Write[T]) Sign() string {
	return map[watch.EventType]string{watch.Added: "+", watch.Deleted: "-"}[w.Type]
}
