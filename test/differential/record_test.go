package differential

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// server is one of the two apiservers.
type server struct {
	host   string
	client *http.Client
}

func (s server) open(ctx context.Context, r request) (*http.Response, error) {
	out, err := http.NewRequestWithContext(ctx, r.method, s.host+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	out.Header = http.Header{"Content-Type": {r.media}, "Accept": {cmp.Or(r.accept, "application/json")}}
	return s.client.Do(out)
}

// send returns the code and the body, which is nil unless it is JSON. A failure to send is code 0.
func (s server) send(ctx context.Context, r request) (code int, body document) {
	response, err := s.open(ctx, r)
	if err != nil {
		return 0, document{"unsent": err.Error(), "to": s.host}
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	_ = json.Unmarshal(data, &body)
	return response.StatusCode, body
}

func (s server) get(ctx context.Context, path string) document {
	_, body := s.send(ctx, request{method: http.MethodGet, path: path})
	return body
}

// observation is one thing that a server showed.
type observation struct {
	What string
	Code int
	Body any
}

// watched is a collection that a case writes to.
type watched struct {
	path, since string
	creates     int
}

// run makes a namespace, runs steps in it, and returns the answers, the objects left and the events.
func (s server) run(ctx context.Context, namespace, script string, steps []step) (seen []observation, err error) {
	for _, setup := range [][2]string{{"", namespace}, {"/" + namespace + "/serviceaccounts", "default"}} {
		create := request{method: http.MethodPost, path: "/api/v1/namespaces" + setup[0], media: "application/json", body: fmt.Appendf(nil, `{"metadata":{"name":%q}}`, setup[1])}
		if code, body := s.send(ctx, create); code != http.StatusCreated {
			return nil, fmt.Errorf("%s: %v", create.path, body)
		}
	}
	collections := map[string]*watched{}
	for _, step := range steps {
		name := step.kind.collection(namespace)
		if collections[name] == nil {
			w := &watched{path: name + "?fieldSelector=metadata.name!=default"}
			if step.kind.Cluster {
				w.path = name + "?fieldSelector=metadata.name=" + step.name
			}
			w.since, _, _ = unstructured.NestedString(s.get(ctx, w.path), "metadata", "resourceVersion")
			collections[name] = w
		}
	}
	for _, step := range steps {
		r, err := step.request(namespace, func(path string) document { return s.get(ctx, path) })
		if err != nil {
			return nil, err
		}
		code, body := s.send(ctx, r)
		if code == http.StatusCreated && step.subresource == "" && !strings.Contains(step.query, "dryRun") {
			collections[step.kind.collection(namespace)].creates++
		}
		seen = append(seen, observation{r.method + " " + r.path, code, mask(body, script)})
	}
	for _, name := range slices.Sorted(maps.Keys(collections)) {
		stored, events := s.history(ctx, collections[name])
		seen = append(seen, observation{What: "stored in " + name, Body: mask(stored, script)}, observation{What: "events of " + name, Body: mask(events, script)})
	}
	return seen, nil
}

// history returns a collection's objects, and its events up to the one that explains them all.
func (s server) history(ctx context.Context, w *watched) (stored, events []any) {
	identity := func(o any) (name, version string) {
		u := unstructured.Unstructured{Object: o.(document)}
		return u.GetName(), u.GetResourceVersion()
	}
	final, replayed := map[string]string{}, map[string]string{}
	stored, _ = s.get(ctx, w.path)["items"].([]any)
	for _, o := range stored {
		name, version := identity(o)
		final[name] = version
	}
	if w.creates == 0 {
		return stored, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	response, err := s.open(ctx, request{method: http.MethodGet, path: w.path + "&watch=true&resourceVersion=" + w.since})
	if err != nil {
		return stored, []any{err.Error()}
	}
	defer response.Body.Close()
	for stream, added := json.NewDecoder(response.Body), 0; added < w.creates || !maps.Equal(replayed, final); {
		var event document
		if err := stream.Decode(&event); err != nil {
			return stored, append(events, "the watch of "+s.host+" ended early: "+err.Error())
		}
		name, version := identity(event["object"])
		replayed[name] = version
		switch event["type"] {
		case "DELETED":
			delete(replayed, name)
		case "ADDED":
			added++
		}
		events = append(events, event)
	}
	return stored, events
}

// What a server draws at random or reads from its clock.
var (
	unpredictable = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT[\d:.]+Z|^\d+s$|10\.96\.\d+\.\d+|(kube-api-access|generated)-\w{5}|:3\d{4}/`)
	drawnFields   = []string{"resourceVersion", "nodePort", "healthCheckNodePort", "continue"}
)

// mask blanks UIDs, times, versions and what is drawn at random, unless the script chose the value.
// Of a failure it keeps all but the wording.
func mask(value any, script string) any {
	switch value := value.(type) {
	case string:
		return unpredictable.ReplaceAllStringFunc(value, func(found string) string {
			if strings.Contains(script, found) {
				return found
			}
			return "*"
		})
	case []any:
		masked := make([]any, len(value))
		for i := range value {
			masked[i] = mask(value[i], script)
		}
		return masked
	case document:
		masked := document{}
		for key, inner := range value {
			switch {
			case key == "message" && value["status"] == "Failure", key == "description":
			case key == "details" && fmt.Sprint(inner) == "map[]": // says as little as none
			case key == "causes":
				masked[key] = sortedBy(inner, "field", "reason")
			case key == "managedFields" && inner != nil: // in order of time
				owners := mask(inner, script).([]any)
				slices.SortFunc(owners, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
				masked[key] = owners
			case key == "resourceVersion" || slices.Contains(drawnFields, key) && !strings.Contains(script, key+": "+fmt.Sprint(inner)):
				masked[key] = "*"
			default:
				masked[key] = mask(inner, script)
			}
		}
		return masked
	}
	return value
}

// sortedBy returns the distinct pairs of two fields in a list of objects.
func sortedBy(list any, first, second string) (pairs []string) {
	for _, item := range list.([]any) {
		pairs = append(pairs, fmt.Sprint(item.(document)[first], " ", item.(document)[second]))
	}
	slices.Sort(pairs)
	return slices.Compact(pairs)
}

// differences lists the places at which two values differ.
func differences(at string, theirs, ours any) (found []string) {
	first, firstIsObject := theirs.(document)
	second, secondIsObject := ours.(document)
	if firstIsObject && secondIsObject {
		keys := slices.Concat(slices.Collect(maps.Keys(first)), slices.Collect(maps.Keys(second)))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			_, inFirst := first[key]
			if _, inSecond := second[key]; inFirst != inSecond && first[key] == second[key] {
				found = append(found, fmt.Sprintf("%s.%s: null on one side, absent on the other (upstream has it: %t)", at, key, inFirst))
			}
			found = append(found, differences(at+"."+key, first[key], second[key])...)
		}
		return found
	}
	left, _ := theirs.([]any)
	if right, _ := ours.([]any); len(left) > 0 && len(right) > 0 {
		if len(left) != len(right) {
			found = append(found, fmt.Sprintf("%s: upstream has %d, we have %d", at, len(left), len(right)))
		}
		for i := range min(len(left), len(right)) {
			found = append(found, differences(fmt.Sprintf("%s[%d]", at, i), left[i], right[i])...)
		}
		return found
	}
	a, _ := json.Marshal(theirs)
	if b, _ := json.Marshal(ours); !bytes.Equal(a, b) {
		found = append(found, fmt.Sprintf("%s: upstream %.300s, ours %.300s", at, a, b))
	}
	return found
}
