// Package selecting answers the reverse of a label query: which objects select this one?
package selecting

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Selector converts a selector of the API. One that is absent or invalid matches nothing.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	if selector != nil && len(selector.MatchExpressions) == 0 {
		return labels.SelectorFromValidatedSet(selector.MatchLabels)
	}
	converted, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return converted
}

// Finder finds the objects of a kind by what their selectors match.
type Finder[T kube.Object] struct {
	cache    *kube.Cache[T]
	selector func(T) *metav1.LabelSelector
	index    kube.Index[T]
}

// NewFinder returns a Finder for a kind with the given selector, which is nil where it has none.
func NewFinder[T kube.Object](cache *kube.Cache[T], selector func(T) *metav1.LabelSelector) Finder[T] {
	// A match has every one of matchLabels, so filing an object under any one of them will do.
	return Finder[T]{cache: cache, selector: selector, index: kube.Index[T]{Name: "selector", Values: func(o T) []string {
		s := selector(o)
		switch {
		case s == nil:
			return nil
		case len(s.MatchLabels) == 0:
			return []string{o.GetNamespace()}
		}
		key := slices.Min(slices.Collect(maps.Keys(s.MatchLabels)))
		return []string{entry(o, key, s.MatchLabels[key])}
	}}}
}

// Selecting returns the objects in o's namespace whose selectors match it.
func (f Finder[T]) Selecting(o metav1.Object) []T {
	entries := append(make([]string, 0, len(o.GetLabels())+1), o.GetNamespace())
	for key, value := range o.GetLabels() {
		entries = append(entries, entry(o, key, value))
	}
	return slices.DeleteFunc(f.cache.By(f.index, entries...), func(candidate T) bool {
		return !Selector(f.selector(candidate)).Matches(labels.Set(o.GetLabels()))
	})
}

func entry(o metav1.Object, key, value string) string {
	return o.GetNamespace() + " " + key + "=" + value
}
