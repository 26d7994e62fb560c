package stateful

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// witness notes which pods and claims each namespace's set creates and deletes.
type witness struct {
	stage.Stage
	pods   *stage.Record[*corev1.Pod]
	claims *stage.Record[*corev1.PersistentVolumeClaim]
	acts   map[string][]act
}

type act struct {
	revision int64
	what     string // such as "+web-0" or "-data-web-0"
}

func note[T kube.Object](w *witness, writes []stage.Write[T]) {
	for _, write := range writes {
		if namespace := write.Object.GetNamespace(); write.Sign() != "" {
			w.acts[namespace] = append(w.acts[namespace], act{write.Revision(), write.Sign() + write.Object.GetName()})
		}
	}
}

// account tells what has happened in a namespace since the last move, and the status that it led to.
// The order is left out only where there is none: in the garbage collector's deletions, and when
// pods are made in parallel.
func (w *witness) account(namespace string, ordered bool) string {
	slices.SortFunc(w.acts[namespace], func(a, b act) int { return cmp.Compare(a.revision, b.revision) })
	var sequence, unordered []string
	for _, a := range w.acts[namespace] {
		if ordered && !strings.HasPrefix(a.what, "-data") {
			sequence = append(sequence, a.what)
		} else {
			unordered = append(unordered, a.what)
		}
	}
	slices.Sort(unordered)
	account := fmt.Sprint(sequence, unordered, stage.Each(testkit.List(w, kube.Pods, namespace, ""), stage.Image))
	for _, set := range testkit.List(w, kube.StatefulSets, namespace, "") {
		n := set.Status
		account += fmt.Sprint(" ", n.ObservedGeneration, n.Replicas, n.ReadyReplicas, n.CurrentReplicas, n.UpdatedReplicas, n.CurrentRevision == n.UpdateRevision)
	}
	for _, claim := range testkit.List(w, kube.PersistentVolumeClaims, namespace, "") {
		account += fmt.Sprint(" ", claim.Name, stage.Each(claim.OwnerReferences, func(ref metav1.OwnerReference) string { return ref.Name }))
	}
	return account
}

// forgetStrays drops what was made for a set that had gone, and then collected. Upstream's controller watches
// pods and sets apart, so it may hear of a pod's deletion before the set's, and replace the pod.
func (w *witness) forgetStrays(namespace string) {
	acts := w.acts[namespace]
	for _, made := range slices.Clone(acts) {
		name, isNew := strings.CutPrefix(made.what, "+")
		collected := slices.IndexFunc(acts, func(a act) bool { return a.what == "-"+name && a.revision > made.revision })
		if isNew && collected >= 0 {
			acts = slices.DeleteFunc(slices.Delete(acts, collected, collected+1), func(a act) bool { return a == made })
		}
	}
	w.acts[namespace] = acts
}

func TestUpstreamsControllerTellsTheSameStories(t *testing.T) {
	ours := &witness{Stage: stage.New(t)}
	theirs := &witness{Stage: stage.Start(t, cluster.Options{Controllers: "*,-statefulset"})}
	theirs.BorrowController("statefulset")
	names := slices.Sorted(maps.Keys(stories))
	namespaceOf := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, " ", "-")) }
	for _, w := range []*witness{ours, theirs} {
		w.pods, w.claims = w.RecordPods(), w.RecordClaims()
		for _, name := range names {
			w.Apply(stage.Object("v1", "Namespace", namespaceOf(name), ""))
		}
	}

	// All stories advance together. In the round after its last move, nothing more may happen in one.
	for round := range 5 {
		for _, w := range []*witness{ours, theirs} {
			w.acts = map[string][]act{}
			for _, name := range names {
				if moves := stories[name].moves; round < len(moves) {
					moves[round].play(w.Stage, namespaceOf(name))
				}
			}
		}
		ours.Settle()
		note(ours, ours.pods.Take())
		note(ours, ours.claims.Take())
		testkit.Eventually(t, func() (err error) {
			note(theirs, theirs.pods.Take())
			note(theirs, theirs.claims.Take())
			for _, name := range names {
				moves := stories[name].moves
				m := moves[min(round, len(moves)-1)]
				scalesInParallel := strings.Contains(m.app.Spec, parallel) && (round == 0 || strings.HasPrefix(name, "scale"))
				ordered := !scalesInParallel && m.remove != theSet
				if m.remove == theSet {
					theirs.forgetStrays(namespaceOf(name))
				}
				if got, want := ours.account(namespaceOf(name), ordered), theirs.account(namespaceOf(name), ordered); got != want {
					err = errors.Join(err, fmt.Errorf("%s, move %d:\n    ours %s\nupstream %s", name, round, got, want))
				}
			}
			return err
		})
	}
}
