package scenario

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// Change replaces one field of an object.
type Change struct {
	Object, Namespace string

	field string
	keys  []string
	// json is the value, and text the way that it was written if it is a single word or number.
	json []byte
	text string
}

func newChange(c *Comparison, value *yaml.Node) (change *Change, err error) {
	change = &Change{Object: c.Object, Namespace: c.Namespace, field: c.Field}
	if value.Kind == yaml.ScalarNode && value.Tag != "!!null" {
		change.text = value.Value
	}
	if change.keys, err = parseField(c.Field); err == nil {
		change.json, err = asJSON(value)
	}
	return change, err
}

var fieldKey = regexp.MustCompile(`^\.?(?:\[["']?([^\]"']+)["']?\]|([^.\[\]]+))`)

func parseField(field string) (keys []string, _ error) {
	for rest := field; rest != ""; {
		found := fieldKey.FindStringSubmatch(rest)
		if found == nil {
			return nil, fmt.Errorf("field is %q, and must be a path such as spec.containers[0].image or metadata.labels[example.com/team]", field)
		}
		keys, rest = append(keys, found[1]+found[2]), rest[len(found[0]):]
	}
	return keys, nil
}

// Make changes an object, which may be of any kind.
func (c *Change) Make(o *unstructured.Unstructured) error {
	if _, err := c.set(o.Object, c.keys); err != nil {
		return fmt.Errorf("%s of %s cannot be set: %w", c.field, c.Object, err)
	}
	return nil
}

// set returns a part of an object, with the value at the end of some keys.
func (c *Change) set(part any, keys []string) (_ any, err error) {
	if len(keys) == 0 {
		// A price or an annotation is text, though it looks like a number.
		if old, ok := part.(string); ok && c.text != "" && !strings.HasSuffix(old, "%") {
			return c.text, nil
		}
		var value any
		err = utiljson.Unmarshal(c.json, &value)
		return value, err
	}
	switch part := part.(type) {
	case nil:
		if _, err := strconv.Atoi(keys[0]); err == nil {
			return nil, fmt.Errorf("there is no list to take item %s of", keys[0])
		}
		return c.set(map[string]any{}, keys)
	case map[string]any:
		part[keys[0]], err = c.set(part[keys[0]], keys[1:])
		return part, err
	case []any:
		index, err := strconv.Atoi(keys[0])
		if err != nil || index < 0 || index >= len(part) {
			return nil, fmt.Errorf("a list of %s has no item %q; the first is [0]", phrase.Count(len(part), "item"), keys[0])
		}
		part[index], err = c.set(part[index], keys[1:])
		return part, err
	}
	return nil, fmt.Errorf("what comes before %q has no fields", keys[0])
}
