package scenario

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// Change sets one field of an object. A map is merged with the one that is there, as in a patch.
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
	before := templateOf(o)
	if _, err := c.set(o.Object, c.keys); err != nil {
		return fmt.Errorf("%s of %s cannot be set: %w", c.field, c.Object, err)
	}
	// A node of another size keeps what it reserves, or the old allocatable would still decide what fits.
	after := templateOf(o)
	for name, allocatable := range after.Allocatable {
		if old, stated := before.Capacity[name]; stated && allocatable.Equal(before.Allocatable[name]) && !old.Equal(after.Capacity[name]) {
			allocatable.Add(after.Capacity[name])
			allocatable.Sub(old)
			_ = unstructured.SetNestedField(o.Object, allocatable.String(), "spec", "template", "allocatable", string(name)) // it was read from there
		}
	}
	return nil
}

// templateOf returns that of a NodeGroup, and an empty one for any other object.
func templateOf(o *unstructured.Unstructured) miniplanev1.NodeTemplate {
	var group miniplanev1.NodeGroup
	if text, err := o.MarshalJSON(); err == nil && o.GetKind() == kube.NodeGroups.Name {
		_ = json.Unmarshal(text, &group) // the cluster says what is wrong with it
	}
	return group.Spec.Template
}

// set returns a part of an object, with the value at the end of some keys.
func (c *Change) set(part any, keys []string) (_ any, err error) {
	if len(keys) == 0 {
		// A price or an annotation is text, though it looks like a number.
		if old, ok := part.(string); ok && c.text != "" && !strings.HasSuffix(old, "%") {
			return c.text, nil
		}
		var value any
		text := c.json
		if old, ok := part.(map[string]any); ok && bytes.HasPrefix(text, []byte("{")) {
			if text, err = json.Marshal(old); err == nil {
				text, err = jsonpatch.MergePatch(text, c.json)
			}
		}
		err = cmp.Or(err, utiljson.Unmarshal(text, &value))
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
