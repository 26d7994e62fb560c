package crd

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// nameIndex knows which definitions have which names, and which still wait for some.
type nameIndex struct {
	held    map[string][]groupedName
	holders map[groupedName][]string
	waiting sets.Set[string]
}

// groupedName is a name that only one definition of a group may have.
type groupedName struct {
	group, text string
	// ofKind tells the names of kinds from those of resources.
	ofKind bool
}

func newNameIndex() nameIndex {
	return nameIndex{held: map[string][]groupedName{}, holders: map[groupedName][]string{}, waiting: sets.New[string]()}
}

func (x nameIndex) add(crd *definition) {
	accepted := crd.Status.AcceptedNames
	held := []groupedName{{crd.Spec.Group, accepted.Kind, true}, {crd.Spec.Group, accepted.ListKind, true}}
	for _, text := range append([]string{accepted.Plural, accepted.Singular}, accepted.ShortNames...) {
		held = append(held, groupedName{crd.Spec.Group, text, false})
	}
	x.held[crd.Name] = held
	for _, name := range held {
		x.holders[name] = append(x.holders[name], crd.Name)
	}
	if !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.NamesAccepted) {
		x.waiting.Insert(crd.Name)
	}
}

func (x nameIndex) remove(crd string) {
	for _, name := range x.held[crd] {
		if x.holders[name] = slices.DeleteFunc(x.holders[name], func(holder string) bool { return holder == crd }); len(x.holders[name]) == 0 {
			delete(x.holders, name)
		}
	}
	delete(x.held, crd)
	x.waiting.Delete(crd)
}

// takenFrom reports whether another definition has a name.
func (x nameIndex) takenFrom(crd *definition, text string, ofKind bool) bool {
	return slices.ContainsFunc(x.holders[groupedName{crd.Spec.Group, text, ofKind}], func(holder string) bool { return holder != crd.Name })
}
