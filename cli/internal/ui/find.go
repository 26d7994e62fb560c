package ui

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// mainKinds are listed first, in this order, and with custom ones are all that is listed of what is well until the user asks.
var mainKinds = strings.Fields(`Deployment.apps StatefulSet.apps DaemonSet.apps CronJob.batch Job.batch ReplicationController
	HorizontalPodAutoscaler.autoscaling Service Ingress.networking.k8s.io NetworkPolicy.networking.k8s.io PersistentVolumeClaim
	VerticalPodAutoscaler.autoscaling.k8s.io Load.miniplane.dev NodeGroup.miniplane.dev APIFault.miniplane.dev PodProfile.miniplane.dev`)

type findings struct {
	list[row]
	// Others is how many objects of other kinds are left out, as nothing was asked for.
	Others     int        `json:"others"`
	Namespaces []string   `json:"namespaces"`
	Kinds      []kindView `json:"kinds"`
	// Hidden is how many kinds the user may list nowhere.
	Hidden int `json:"hidden"`
}

type kindView struct {
	ID     string `json:"id"`
	Custom bool   `json:"custom"`
	// Count is of those in the chosen namespace, and absent for a kind that is read only when it is chosen.
	Count *int `json:"count,omitempty"`
}

// find takes q, words that must each match; in, a namespace; of, a kind; and unwell.
func (s *server) find(q question) (findings, error) {
	words, namespace, only, unwell := strings.Fields(strings.ToLower(q.FormValue("q"))), q.FormValue("in"), q.FormValue("of"), q.FormValue("unwell") != ""
	found := findings{Kinds: []kindView{}, Namespaces: []string{}}
	counts := map[string]int{}
	for o := range q.world.All() {
		if namespace == "" || o.Namespace == namespace {
			counts[o.Kind]++
		}
	}
	kinds := slices.SortedFunc(maps.Values(q.world.Kinds), func(a, b *mirror.Kind) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.ID, b.ID)) })
	var byHealth [mirror.Unwell + 1][]row
	for _, kind := range kinds {
		if only != "" && kind.ID != only || namespace != "" && !kind.Namespaced {
			continue
		}
		objects := q.world.Of(kind.ID, namespace)
		if only != "" && !kind.Journaled {
			var err error
			if objects, err = s.unjournaled(q, kind, namespace); err != nil {
				return found, err
			}
		}
		asked := only != "" || len(words) > 0 || unwell || rank(kind) <= len(mainKinds)
		for o := range objects {
			switch r := rowOf(q.world, o); {
			case unwell && r.Health != mirror.Unwell, !matches(kind, o, r, words):
			case !asked && (r.Health != mirror.Unwell || kind.ID == mirror.ReplicaSet && len(o.Owners) > 0):
				found.Others++
			default:
				found.Total++
				if len(byHealth[r.Health]) < q.limit {
					byHealth[r.Health] = append(byHealth[r.Health], r)
				}
			}
		}
	}
	found.Items = cut(slices.Concat(byHealth[mirror.Unwell], byHealth[mirror.Busy], byHealth[mirror.Well]), q.limit).Items
	found.offer(q.world, counts, only)
	return found, nil
}

// offer fills in what the filters can be set to.
func (f *findings) offer(world *mirror.World, counts map[string]int, chosen string) {
	for _, id := range slices.Sorted(maps.Keys(world.Kinds)) {
		switch kind := world.Kinds[id]; {
		case !kind.Open():
			f.Hidden++
		case !kind.Journaled:
			f.Kinds = append(f.Kinds, kindView{ID: id})
		case counts[id] > 0 || id == chosen:
			f.Kinds = append(f.Kinds, kindView{id, kind.Custom, new(counts[id])})
		}
		f.Namespaces = append(f.Namespaces, world.Kinds[id].Namespaces...)
	}
	for o := range world.Of(mirror.Namespace, "") {
		f.Namespaces = append(f.Namespaces, o.Name)
	}
	if !world.Kinds[mirror.Namespace].Everywhere { // the user may yet see what is in them
		for o := range world.All() {
			if o.Namespace != "" && (len(f.Namespaces) == 0 || f.Namespaces[len(f.Namespaces)-1] != o.Namespace) {
				f.Namespaces = append(f.Namespaces, o.Namespace)
			}
		}
	}
	slices.Sort(f.Namespaces)
	f.Namespaces = slices.Compact(f.Namespaces)
}

func rank(kind *mirror.Kind) int {
	switch at := slices.Index(mainKinds, kind.ID); {
	case at >= 0:
		return at
	case kind.Custom:
		return len(mainKinds)
	case kind.ID == mirror.Node:
		return len(mainKinds) + 1
	case kind.ID == mirror.Pod:
		return len(mainKinds) + 2
	}
	return len(mainKinds) + 3
}

// matches takes words in lower case. One with = is a label, and one with / may be KIND/NAME or NAMESPACE/NAME.
func matches(kind *mirror.Kind, o *mirror.Object, r row, words []string) bool {
	has := func(text, part string) bool { return strings.Contains(strings.ToLower(text), part) }
	isKind := func(word string) bool {
		return strings.EqualFold(kind.Kind, word) || strings.EqualFold(kind.ID, word) || word == kind.Resource || slices.Contains(kind.ShortNames, word)
	}
	for _, word := range words {
		key, value, isLabel := strings.Cut(word, "=")
		scope, name, isPath := strings.Cut(word, "/")
		found := has(o.Name, word) || has(o.Namespace, word) || has(kind.Kind, word) || isKind(word) || has(r.State, word) ||
			r.Health == mirror.Unwell && (word == "failing" || word == "unwell")
		if !found && isLabel {
			for k, v := range o.Labels {
				found = found || strings.EqualFold(k, key) && (value == "" || strings.EqualFold(v, value))
			}
		} else if !found && isPath {
			found = has(o.Name, name) && (o.Namespace == scope || isKind(scope))
		}
		if !found {
			return false
		}
	}
	return true
}

// unjournaled lists Events or Leases, which the mirror lacks.
func (s *server) unjournaled(q question, kind *mirror.Kind, namespace string) (iter.Seq[*mirror.Object], error) {
	if q.past {
		return nil, refuse("The journal does not hold objects of the kind %s.", kind.Kind)
	}
	namespaces := []string{namespace}
	if namespace == "" && !kind.Everywhere {
		namespaces = kind.Namespaces
	}
	var objects []*mirror.Object
	for _, in := range namespaces {
		items, err := kube.For(s.client, kube.MetadataKind(kind.GVR(), kind.Kind)).List(q.Context(), in, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			objects = append(objects, mirror.Plain(mirror.ID{Kind: kind.ID, Namespace: item.Namespace, Name: item.Name}, item))
		}
	}
	return slices.Values(objects), nil
}
