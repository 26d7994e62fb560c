package outcome

import (
	"regexp"

	"k8s.io/apimachinery/pkg/util/sets"
)

const uid = `[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`

var (
	// word matches a part of a name.
	word  = regexp.MustCompile(uid + `|[A-Za-z0-9]+`)
	stars = regexp.MustCompile(`\*(-?\*)+`)
)

// Stable is the words that names have in every undisturbed run. Any other is taken for a generated one.
type Stable struct{ words sets.Set[string] }

// StableOf takes the names in each run.
func StableOf(runs [][]string) (s Stable) {
	for n, names := range runs {
		words := sets.New[string]()
		for _, name := range names {
			words.Insert(word.FindAllString(name, -1)...)
		}
		if n > 0 {
			words = words.Intersection(s.words)
		}
		s.words = words
	}
	return s
}

// Label returns a name as it is in every run, with a * for what is generated.
func (s Stable) Label(name string) string {
	return stars.ReplaceAllString(word.ReplaceAllStringFunc(name, func(w string) string {
		if s.words.Has(w) {
			return w
		}
		return "*"
	}), "*")
}
