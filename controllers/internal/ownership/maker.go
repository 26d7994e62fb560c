package ownership

import (
	"context"
	"errors"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/controllers/internal/selecting"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Maker creates dependents, and lets none stay that its owner would not know for its own. The owner
// would make another in its place, and so on without end.
type Maker[O, D kube.Object] struct {
	family  Family[O, D]
	altered func(wanted, made D) string
	// wary holds the UIDs of the owners whose last dependent was changed by admission. Until one
	// passes again, each of theirs is first tried in a dry run.
	wary sync.Map
}

// NewMaker returns a family's Maker. altered names what else, beside the selector's labels, the
// owner knows a dependent by and admission has changed. It returns "" if there is nothing.
func NewMaker[O, D kube.Object](family Family[O, D], altered func(wanted, made D) string) *Maker[O, D] {
	m := &Maker[O, D]{family: family, altered: altered}
	family.Owners.Observe(func(old, current metav1.Object) {
		if current == nil {
			m.wary.Delete(old.GetUID())
		}
	})
	return m
}

// Create stores a dependent, or says why the owner can't have it.
func (m *Maker[O, D]) Create(ctx context.Context, owner O, wanted D) (made D, err error) {
	var none D
	selector := selecting.Selector(m.family.Selector(owner))
	if !selector.Matches(labels.Set(wanted.GetLabels())) {
		return none, fmt.Errorf("the selector %q does not match the labels %q that it would have: change the selector or the template", selector, labels.Set(wanted.GetLabels()))
	}
	if _, wary := m.wary.Load(owner.GetUID()); wary {
		if made, err = m.family.Dependents.API.DryCreate(ctx, wanted); err != nil {
			return none, err
		}
		if err := m.recognise(owner, selector, wanted, made); err != nil {
			return none, err
		}
		m.wary.Delete(owner.GetUID())
	}
	if made, err = m.family.Dependents.Create(ctx, wanted); err != nil {
		return none, err
	}
	if err := m.recognise(owner, selector, wanted, made); err != nil {
		m.wary.Store(owner.GetUID(), true)
		return none, errors.Join(err, m.family.Dependents.Delete(ctx, made, metav1.DeleteOptions{}))
	}
	return made, nil
}

func (m *Maker[O, D]) recognise(owner O, selector labels.Selector, wanted, made D) error {
	what := m.altered(wanted, made)
	if controller := controllerUID(made); controller != "" && controller != owner.GetUID() {
		what = "its controller"
	}
	if !selector.Matches(labels.Set(made.GetLabels())) {
		what = fmt.Sprintf("its labels to %q, which the selector %q does not match", labels.Set(made.GetLabels()), selector)
	}
	if what == "" {
		return nil
	}
	return fmt.Errorf("admission changes %s, so the %s would replace it without end: fix the mutating webhook", what, m.family.Kind.Name)
}
