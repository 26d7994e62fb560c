package ownership

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/controllers/internal/selecting"
	"github.com/miniplane/miniplane/controllers/internal/syncmap"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Creator creates dependents, and deletes any that admission has changed so that its owner would not
// recognise it. The owner would create another in its place, and so on without end.
type Creator[O, D kube.Object] struct {
	relation Relation[O, D]
	altered  func(wanted, created D) string
	// dryRunFirst holds the UIDs of the owners whose last dependent was changed by admission. Until one
	// passes again, each of theirs is first tried in a dry run.
	dryRunFirst syncmap.Map[types.UID, struct{}]
}

// NewCreator returns a relation's Creator. altered names anything that admission has changed and
// the owner depends on, beside the selector's labels. It returns "" if there is nothing.
func NewCreator[O, D kube.Object](relation Relation[O, D], altered func(wanted, created D) string) *Creator[O, D] {
	m := &Creator[O, D]{relation: relation, altered: altered}
	relation.Owners.Observe(func(old, current metav1.Object) {
		if current == nil {
			m.dryRunFirst.Delete(old.GetUID())
		}
	})
	return m
}

// Create stores a dependent, or says why the owner can't have it.
func (m *Creator[O, D]) Create(ctx context.Context, owner O, wanted D) (created D, err error) {
	var none D
	selector := selecting.Selector(m.relation.Selector(owner))
	if !selector.Matches(labels.Set(wanted.GetLabels())) {
		return none, fmt.Errorf("the selector %q does not match the labels %q that it would have: change the selector or the template", selector, labels.Set(wanted.GetLabels()))
	}
	if _, dryRunFirst := m.dryRunFirst.Load(owner.GetUID()); dryRunFirst {
		created, err = m.relation.Dependents.API.DryCreate(ctx, wanted)
		if err != nil {
			return none, err
		}
		if err := m.checkUnaltered(owner, selector, wanted, created); err != nil {
			return none, err
		}
		m.dryRunFirst.Delete(owner.GetUID())
	}
	created, err = m.relation.Dependents.Create(ctx, wanted)
	if err != nil {
		return none, err
	}
	if err := m.checkUnaltered(owner, selector, wanted, created); err != nil {
		m.dryRunFirst.Store(owner.GetUID(), struct{}{})
		return none, errors.Join(err, m.relation.Dependents.Delete(ctx, created, metav1.DeleteOptions{}))
	}
	return created, nil
}

func (m *Creator[O, D]) checkUnaltered(owner O, selector labels.Selector, wanted, created D) error {
	what := m.altered(wanted, created)
	if controller := controllerUID(created); controller != "" && controller != owner.GetUID() {
		what = "its controller"
	}
	if !selector.Matches(labels.Set(created.GetLabels())) {
		what = fmt.Sprintf("its labels to %q, which the selector %q does not match", labels.Set(created.GetLabels()), selector)
	}
	if what == "" {
		return nil
	}
	return fmt.Errorf("admission changes %s, so the %s would replace it without end: fix the mutating webhook", what, m.relation.Kind.Name)
}
