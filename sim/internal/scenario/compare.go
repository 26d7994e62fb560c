package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

const maxVariants = 16

// ParseComparison reads SETTING=VALUE or [NAMESPACE/]KIND/NAME:FIELD=VALUE, once for each value.
func ParseComparison(pairs []string) (*Comparison, error) {
	if len(pairs) == 0 {
		return nil, nil //nolint:nilnil // there is none
	}
	subject, _, _ := strings.Cut(pairs[0], "=")
	c := &Comparison{Setting: subject}
	if object, field, ok := strings.Cut(subject, ":"); ok {
		c = &Comparison{Object: object, Field: field}
		if strings.Count(object, "/") == 2 {
			c.Namespace, c.Object, _ = strings.Cut(object, "/")
		}
	}
	for _, pair := range pairs {
		other, text, _ := strings.Cut(pair, "=")
		if other != subject {
			return nil, fmt.Errorf("one thing can be compared, not both %s and %s", subject, other)
		}
		value := yaml.Node{Kind: yaml.ScalarNode, Value: text}
		if c.Object != "" && text != "" {
			var document yaml.Node
			if err := yaml.Unmarshal([]byte(text), &document); err != nil || len(document.Content) == 0 {
				return nil, fmt.Errorf("the value %q is not YAML", text)
			}
			value = *document.Content[0]
		}
		c.Values = append(c.Values, value)
	}
	return c, c.check()
}

func (c *Comparison) check() error {
	switch {
	case (c.Setting == "") == (c.Object == "") || (c.Object == "") != (c.Field == "") || len(c.Values) == 0 || len(c.Values) > maxVariants:
		return fmt.Errorf("a comparison needs a setting, or an object and a field, and from 1 to %d values", maxVariants)
	case c.Object != "":
		_, err := parseField(c.Field)
		return cmp.Or(checkObject(c.Object), err)
	}
	for _, value := range c.Values {
		if value.Kind != yaml.ScalarNode {
			return errors.New("the value of a setting is text or a number")
		}
		if _, err := Options(map[string]string{c.Setting: value.Value}); err != nil {
			return err
		}
	}
	return nil
}

// Variants returns the scenario once for each value that it compares.
func (s *Scenario) Variants() (all []*Scenario, _ error) {
	c := s.Spec.Compare
	if c == nil {
		return []*Scenario{s}, nil
	}
	for _, value := range c.Values {
		variant, text := *s, value.Value
		if c.Setting != "" {
			variant.Spec.Settings = labels.Merge(s.Spec.Settings, labels.Set{c.Setting: text})
		} else {
			change, err := newChange(c, &value)
			if err == nil {
				variant.Spec.Steps, err = change.within(s.Spec.Steps, s.at.in("compare"))
			}
			if err != nil {
				return nil, s.at.in("compare").errorf("%w", err)
			}
			text = cmp.Or(text, string(change.json))
		}
		variant.Metadata.Name += phrase.Printable(" (" + c.Setting + strings.TrimPrefix(c.Field, "spec.") + "=" + text + ")")
		all = append(all, &variant)
	}
	return all, nil
}

// within returns steps in which the object has the value. If none applies it, it is changed at the start.
func (c *Change) within(steps []Step, at place) ([]Step, error) {
	steps, applied := slices.Clone(steps), false
	kind, name, _ := strings.Cut(kindAndName(c.Object), "/")
	var namespaces []string
	for i := range steps {
		steps[i].Objects = slices.Clone(steps[i].Objects)
		for k, o := range steps[i].Objects {
			namespace := cmp.Or(o.GetNamespace(), metav1.NamespaceDefault)
			if o.GetName() != name || !strings.EqualFold(o.GetKind(), kind) || cmp.Or(c.Namespace, namespace) != namespace {
				continue
			}
			steps[i].Objects[k], applied, namespaces = o.DeepCopy(), true, append(namespaces, namespace)
			if err := c.Make(steps[i].Objects[k]); err != nil {
				return nil, err
			}
		}
	}
	if namespaces = slices.Compact(slices.Sorted(slices.Values(namespaces))); len(namespaces) > 1 {
		return nil, fmt.Errorf("%s is in several namespaces, so say which: %s", c.Object, phrase.Some(namespaces))
	}
	// A patch at the start sets the object up, and must not undo the value.
	after := 0
	for i, step := range steps {
		if p := step.Patch; p != nil && step.At.Duration == 0 && kindAndName(p.Object) == kindAndName(c.Object) && (c.Namespace == "" || c.Namespace == cmp.Or(p.Namespace, metav1.NamespaceDefault)) {
			after, c.Namespace = i+1, p.Namespace
		}
	}
	if !applied || after > 0 {
		steps = slices.Insert(steps, after, Step{Change: c, Where: at.String()})
	}
	return steps, nil
}
