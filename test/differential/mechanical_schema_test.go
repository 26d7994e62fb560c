package differential

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// model is as much of an OpenAPI schema as says what a field can hold.
type model struct {
	Ref        string            `json:"$ref"`
	Type       string            `json:"type"`
	Format     string            `json:"format"`
	Enum       []any             `json:"enum"`
	Required   []string          `json:"required"`
	Properties map[string]*model `json:"properties"`
	Items      *model            `json:"items"`
	Values     *model            `json:"additionalProperties"`
	Kinds      []struct {
		Group, Version, Kind string
	} `json:"x-kubernetes-group-version-kind"`
}

type swagger struct {
	Definitions map[string]*model `json:"definitions"`
}

func (s swagger) resolve(m *model) *model {
	name, ok := strings.CutPrefix(m.Ref, "#/definitions/")
	switch {
	case !ok:
		return m
	case strings.HasSuffix(name, ".Quantity"), strings.HasSuffix(name, ".MicroTime"):
		return &model{Type: "string", Format: name[strings.LastIndexByte(name, '.')+1:]}
	}
	return s.Definitions[name]
}

// What a field is spoilt with. None of it knows which field it is for.
var (
	texts = []any{
		"a", "Not valid!", "Upper", "-a", "a.b", "a_b", "1a", "a/b", "example.com/a", "a/b/c", "../a", "/a/../b", "/a", "/", "//a", ".", "..", "*", "*.a.b",
		" a ", "a:b", "a%b", "a=b", "é", "7", "-1", "None", "10.1.2.3", "010.1.2.3", "127.0.0.1", "2001:DB8::1", "10.1.2.0/24", "10.1.2.3/8",
		"kubernetes.io/a", "beta.kubernetes.io/os", "system:a", "a.b.", strings.Repeat("a", 16), strings.Repeat("a", 53), strings.Repeat("a", 64), strings.Repeat("a", 254),
		strings.Repeat("a", 1100), "Always", "Never", "In", "Exists", "True", "Complete", "Approved",
	}
	numbers = []any{-1, 1, 2, 101, 256, 512, 601, 3601, 30001, 65536, 100_001, math.MaxInt32}
	keys    = []any{
		"a", "Not valid!", "", "example.com/a", "kubernetes.io/a", "a/b/c", "..", strings.Repeat("a", 254), "cpu", "memory", "storage", "pods", "ephemeral-storage",
		"hugepages-1Gi", "hugepages-a", "requests.cpu", "requests.example.com/a", "limits.memory", "beta.kubernetes.io/os", "node-role.kubernetes.io/master",
	}
	byFormat = map[string][]any{
		"Quantity":      {"-1", "1", "1m", "0.0001", "1500m", "3Mi", "1Ei", "much"},
		"int-or-string": {-1, 1, 65536, "a", "7", "0%", "50%", "101%", "-1%", "Not valid!"},
		"date-time":     {"2020-01-01T00:00:00Z", "2040-01-01T00:00:00Z", "yesterday"},
		"MicroTime":     {"2020-01-01T00:00:00.000000Z", "yesterday"},
		"byte":          {"YQ==", "e30=", "!"},
		"int64":         append([]any{int64(1) << 33}, numbers...),
	}
)

// change is one field's new value. Without a value the field is dropped.
type change struct {
	path  []any
	value any
}

func (c change) String() string {
	var path strings.Builder
	for _, step := range c.path {
		fmt.Fprint(&path, ".", step)
	}
	if c.value == nil {
		return "drop " + path.String()
	}
	return fmt.Sprintf("set %s to %.120s", path.String(), encode(c.value))
}

// in returns a copy of a value with the change made.
func (c change) in(value any) any {
	if len(c.path) == 0 {
		return c.value
	}
	rest := change{c.path[1:], c.value}
	if i, ok := c.path[0].(int); ok {
		list := slices.Clone(value.([]any))
		list[i] = rest.in(list[i])
		return slices.DeleteFunc(list, func(item any) bool { return item == nil })
	}
	fields := document{}
	if value != nil {
		maps.Copy(fields, value.(document))
	}
	name := c.path[0].(string)
	fields[name] = rest.in(fields[name])
	if fields[name] == nil {
		delete(fields, name)
	}
	return fields
}

// beside reports whether two changes can both be made: neither is to the other's field, or takes an item from a list.
func (c change) beside(other change) bool {
	shared := min(len(c.path), len(other.path))
	_, item := c.path[len(c.path)-1].(int)
	return !slices.Equal(c.path[:shared], other.path[:shared]) && c.path[0] == other.path[0] && (!item || c.value != nil)
}

// walker finds the changes to one object.
type walker struct {
	swagger
	draw *rand.Rand
	// spoilers is how many values each field gets, beside none, an empty one and those that its schema lists.
	spoilers int
	// own are the object's strings, with which a field may come to repeat or refer to another.
	own     []any
	changes []change
}

func (w *walker) some(pool []any) (drawn []any) {
	for _, i := range w.draw.Perm(len(pool))[:min(w.spoilers, len(pool))] {
		drawn = append(drawn, pool[i])
	}
	return drawn
}

func (w *walker) near(i int) int {
	return min(max(i+int(w.draw.NormFloat64()*float64(len(w.changes))/10), 0), len(w.changes)-1)
}

func (w *walker) one(pool []any) any { return pool[w.draw.IntN(len(pool))] }

// values returns what to try in a field, the empty value first.
func (w *walker) values(m *model) []any {
	switch m = w.resolve(m); {
	case m.Type == "boolean":
		return []any{false, true}
	case m.Type == "integer", m.Type == "number", m.Format == "int-or-string", m.Format == "Quantity":
		if pool, ok := byFormat[m.Format]; ok {
			return append([]any{0}, w.some(pool)...)
		}
		return append([]any{0}, w.some(numbers)...)
	case byFormat[m.Format] != nil:
		return append([]any{""}, w.some(byFormat[m.Format])...)
	case m.Enum != nil:
		return append([]any{"", "Other"}, m.Enum...)
	case m.Type == "string":
		return append([]any{"", w.one(w.own)}, w.some(texts)...)
	case m.Type == "array":
		lists := []any{[]any{}}
		for _, item := range w.values(m.Items) {
			lists = append(lists, []any{item})
		}
		return lists
	case m.Values != nil:
		tables := []any{document{}}
		for _, key := range w.some(keys) {
			tables = append(tables, document{key.(string): w.one(w.values(m.Values))})
		}
		return tables
	}
	objects := []any{document{}, w.sample(m, 0)}
	for range w.spoilers / 3 {
		objects = append(objects, w.sample(m, 0.3))
	}
	return objects
}

// sample returns a likely value with its required fields, and each other one by some chance.
func (w *walker) sample(m *model, chance float64) any {
	switch m = w.resolve(m); {
	case m.Type == "boolean":
		return w.draw.IntN(2) == 0
	case m.Type == "integer", m.Type == "number", m.Format == "int-or-string", m.Format == "Quantity":
		return 1
	case byFormat[m.Format] != nil:
		return byFormat[m.Format][0]
	case m.Enum != nil:
		return w.one(m.Enum)
	case m.Type == "string":
		return "a"
	case m.Type == "array":
		return []any{w.sample(m.Items, chance)}
	case m.Values != nil:
		return document{"cpu": w.sample(m.Values, chance)}
	}
	fields := document{}
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		if slices.Contains(m.Required, name) || w.draw.Float64() < chance {
			fields[name] = w.sample(m.Properties[name], chance/2)
		}
	}
	return fields
}

// walk adds the changes to a field and to all within it. value is nil where the field is absent.
func (w *walker) walk(path []any, m *model, value any) {
	m = w.resolve(m)
	below := func(step any) []any { return append(slices.Clone(path), step) }
	if len(path) > 0 {
		tries := w.values(m)
		if value != nil {
			if m.Type == "array" || m.Type == "object" {
				tries = tries[:1]
			}
			tries = append(tries, nil)
		}
		for _, try := range tries {
			if encode(try) != encode(value) {
				w.changes = append(w.changes, change{path, try})
			}
		}
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			w.changes = append(w.changes, change{path, append(slices.Clone(value), item)})
			w.walk(below(i), m.Items, item)
		}
		w.changes = append(w.changes, change{path, append(slices.Clone(value), w.sample(m.Items, 0.3))}, change{path, slices.Repeat(value[:1], 35)})
	case document:
		for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
			w.walk(below(name), m.Properties[name], value[name])
		}
		if m.Values == nil {
			return
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			w.walk(below(key), m.Values, value[key])
		}
		for _, key := range w.some(keys) {
			w.changes = append(w.changes, change{below(key), w.sample(m.Values, 0)})
		}
	}
}

// stringsIn returns the strings in a value.
func stringsIn(value any) (found []any) {
	switch value := value.(type) {
	case string:
		found = append(found, value)
	case []any:
		for _, item := range value {
			found = append(found, stringsIn(item)...)
		}
	case document:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			found = append(found, stringsIn(value[key])...)
		}
	}
	return found
}
