package differential

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

var (
	seedFlag     = flag.Uint64("seed", 1, "chooses the values of the mechanical cases, and which of them run")
	casesFlag    = flag.Int("cases", 2000, "how many mechanical cases run; 0 is all")
	spoilersFlag = flag.Int("spoilers", 4, "how many values are drawn for each field")
	pairsFlag    = flag.Bool("pairs", false, "change two fields at a time")
	onlyFlag     = flag.String("only", "", "a regular expression for the objects to change, such as ^Pod/security$")
	richFlag     = flag.String("rich", "testdata/rich", "the folder of objects to change")
	reportFlag   = flag.String("report", "", "a file in which to list each mechanical case that differs")
	answersFlag  = flag.String("answers", "", "a folder that keeps upstream's verdicts for the next run")
)

// base is a valid object that both servers hold.
type base struct {
	object     unstructured.Unstructured
	collection string
	// subresources are those that take an update.
	subresources []string
	// question is set for a review, which is answered and not stored.
	question bool
	// stored is what each server holds.
	stored [2]document
}

func (b *base) String() string { return b.object.GetKind() + "/" + b.object.GetName() }

func readBases(t *testing.T, api *testkit.API) (bases []*base) {
	client := testkit.Must(discovery.NewDiscoveryClientForConfig(api.Config))(t)
	mapper := restmapper.NewDiscoveryRESTMapper(testkit.Must(restmapper.GetAPIGroupResources(client))(t))
	for _, file := range testkit.Must(filepath.Glob(*richFlag + "/*.yaml"))(t) {
		for text := range bytes.SplitSeq(testkit.Must(os.ReadFile(file))(t), []byte("\n---\n")) {
			b := &base{}
			testkit.Check(t, yaml.Unmarshal(text, &b.object.Object))
			mapping := testkit.Must(mapper.RESTMapping(b.object.GroupVersionKind().GroupKind(), b.object.GroupVersionKind().Version))(t)
			place := kind{Plural: mapping.Resource.Resource, Cluster: mapping.Scope == meta.RESTScopeRoot, Object: b.object.Object}
			b.collection = place.collection(cmp.Or(b.object.GetNamespace(), "rich"))
			for _, served := range testkit.Must(client.ServerResourcesForGroupVersion(b.object.GetAPIVersion()))(t).APIResources {
				b.question = b.question || served.Name == place.Plural && !slices.Contains(served.Verbs, "get")
				if sub, ok := strings.CutPrefix(served.Name, place.Plural+"/"); ok && served.Kind == b.object.GetKind() && slices.Contains(served.Verbs, "update") {
					b.subresources = append(b.subresources, sub)
				}
			}
			bases = append(bases, b)
		}
	}
	return bases
}

func jsonRequest(method, path string, body any) request {
	return request{method: method, path: path, media: "application/json", body: []byte(encode(body))}
}

// store creates the objects with their status.
func store(t *testing.T, s server, side int, bases []*base) {
	bases = slices.DeleteFunc(slices.Clone(bases), func(b *base) bool { return b.question })
	write := func(method, path string, body any) (answer document) {
		var code int
		testkit.Eventually(t, func() error { // upstream's admission takes a moment to hear of what an object refers to
			code, answer = s.send(t.Context(), jsonRequest(method, path, body))
			if code == http.StatusForbidden && strings.Contains(encode(answer), "found") {
				return fmt.Errorf("%s: %v", path, answer)
			}
			return nil
		})
		if code == 0 || code >= 300 && code != http.StatusConflict {
			t.Fatalf("%s on side %d: %v", path, side, answer)
		}
		return answer
	}
	for _, namespace := range []string{"rich", "limited", "ranged"} {
		write(http.MethodPost, "/api/v1/namespaces", document{"metadata": document{"name": namespace}})
		write(http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts", document{"metadata": document{"name": "default"}})
	}
	for _, b := range bases {
		first := b.object.DeepCopy()
		unstructured.RemoveNestedField(first.Object, "spec", "ephemeralContainers")
		b.stored[side] = write(http.MethodPost, b.collection, first.Object)
		if encode(first.Object) != encode(b.object.Object) {
			b.stored[side] = write(http.MethodPut, b.collection+"/"+b.object.GetName()+"/ephemeralcontainers", overlaid(b.stored[side], b.object.Object))
		}
		if status, ok := b.object.Object["status"]; ok {
			b.stored[side]["status"] = status
			delete(b.stored[side]["metadata"].(document), "managedFields")
			write(http.MethodPut, b.collection+"/"+b.object.GetName()+"/status", b.stored[side])
		}
	}
	for _, b := range bases {
		b.stored[side] = s.get(t.Context(), b.collection+"/"+b.object.GetName())
		delete(b.stored[side]["metadata"].(document), "managedFields")
	}
}

// trial is one changed object, sent one way: as a "create", an "update", or an update of a subresource.
type trial struct {
	*base
	changes []change
	way     string
}

func (c trial) String() string {
	return fmt.Sprintf("%s %s: %s", c.way, c.base, c.changes)
}

func (c trial) changed(object any) any {
	for _, one := range c.changes {
		object = one.in(object)
	}
	return object
}

// said is all that the changes hold.
func (c trial) said() (parts []any) {
	for _, one := range c.changes {
		parts = append(parts, one.path, one.value)
	}
	return parts
}

func (c trial) request(side int) request {
	if c.question {
		return jsonRequest(http.MethodPost, c.collection+"?dryRun=All", c.changed(c.object.Object))
	} else if c.way == "create" {
		object := c.object.DeepCopy()
		// Its name and its address are taken. Some kinds' names must end in their group.
		if group, _, _ := unstructured.NestedString(object.Object, "spec", "group"); group != "" {
			object.Object["spec"].(document)["group"] = group + "2"
		}
		object.SetName(object.GetName() + "2")
		if address, _, _ := unstructured.NestedString(object.Object, "spec", "clusterIP"); strings.Contains(address, ".") {
			object.Object["spec"].(document)["clusterIP"] = address[:len(address)-1]
		}
		return jsonRequest(http.MethodPost, c.collection+"?dryRun=All", c.changed(object.Object))
	}
	path := c.collection + "/" + c.object.GetName()
	if c.way != "update" {
		path += "/" + c.way
	}
	return jsonRequest(http.MethodPut, path+"?dryRun=All", c.changed(overlaid(c.stored[side], c.object.Object)))
}

// overlaid returns what is stored, with any field of the manifest that the server did not keep.
func overlaid(stored, written any) any {
	switch written := written.(type) {
	case document:
		fields, _ := stored.(document)
		result := document{}
		for name, value := range fields {
			result[name] = value
		}
		for name, value := range written {
			result[name] = overlaid(fields[name], value)
		}
		return result
	case []any:
		items, _ := stored.([]any)
		items = append(slices.Clone(items), written[min(len(items), len(written)):]...)
		for i := range written {
			items[i] = overlaid(items[i], written[i])
		}
		return items
	}
	return cmp.Or(stored, written)
}

var (
	ownMetadata      = regexp.MustCompile(`^metadata (name|annotations|finalizers)\b`)
	subresourceParts = map[string]*regexp.Regexp{
		"resize":              regexp.MustCompile(`^spec (\w+ontainers \d+ )?(resources|resizePolicy)`),
		"ephemeralcontainers": regexp.MustCompile(`^spec ephemeralContainers`),
		"finalize":            regexp.MustCompile(`^spec`),
	}
)

// ways says how a change is sent. Metadata has the same rules in every kind, so most of it is changed in one.
func (b *base) ways(c change) (ways []string) {
	at := fmt.Sprintln(c.path...)
	switch first := c.path[0]; {
	case first == "apiVersion", first == "kind", strings.HasPrefix(at, "metadata managedFields"):
		return nil
	case first == "metadata" && b.String() != "ConfigMap/config" && !ownMetadata.MatchString(at):
		return nil
	case b.question:
		return []string{"create"}
	case first == "status" && b.object.GetKind() == "Node":
		return []string{"create", "status"}
	case first == "status":
		return slices.DeleteFunc([]string{"status", "approval"}, func(sub string) bool { return !slices.Contains(b.subresources, sub) })
	}
	for _, sub := range b.subresources {
		if part := subresourceParts[sub]; part != nil && part.MatchString(at) {
			ways = append(ways, sub)
		}
	}
	return append(ways, "create", "update")
}

func (b *base) trials(t *testing.T, schemas swagger) (trials []trial) {
	name := fnv.New64()
	_, _ = io.WriteString(name, b.String())
	w := walker{swagger: schemas, draw: rand.New(rand.NewPCG(*seedFlag, name.Sum64())), spoilers: *spoilersFlag, own: stringsIn(b.object.Object)}
	kind := b.object.GroupVersionKind()
	for _, m := range schemas.Definitions {
		if len(m.Kinds) == 1 && m.Kinds[0].Group == kind.Group && m.Kinds[0].Version == kind.Version && m.Kinds[0].Kind == kind.Kind {
			w.walk(nil, m, b.object.Object)
		}
	}
	if len(w.changes) == 0 {
		t.Fatalf("upstream's OpenAPI lacks %s", kind)
	}
	for i, c := range w.changes {
		changes := []change{c}
		// Changes that lie close together in the walk are to fields that are likely to bear on each other.
		if other := w.changes[w.near(i)]; *pairsFlag && c.beside(other) {
			changes = append(changes, other)
		}
		for _, way := range b.ways(c) {
			trials = append(trials, trial{b, changes, way})
		}
	}
	return trials
}

// upstreamVerdict asks upstream, unless an earlier run has.
func (c trial) upstreamVerdict(t *testing.T, upstream server) (v verdict, err error) {
	ask := func() verdict {
		v, err := upstream.judge(t.Context(), c, 0)
		if err != nil { // a few objects make its handler panic
			return verdict{Code: hungUp}
		}
		return v
	}
	if *answersFlag == "" {
		return ask(), nil
	}
	file := filepath.Join(*answersFlag, fmt.Sprintf("%x", sha256.Sum256([]byte(encode(append([]any{c.way, c.object.Object}, c.said()...))))))
	if data, err := os.ReadFile(file); err == nil && json.Unmarshal(data, &v) == nil {
		return v, nil
	}
	v = ask()
	return v, os.WriteFile(file, []byte(encode(v)), 0o600)
}

// TestChangingOneFieldAtATime walks upstream's OpenAPI over the objects in testdata/rich. It sets, drops, empties,
// repeats and spoils each field, and sends the result to both servers as dry runs. To work on one kind:
//
//	go -C test test ./differential -run OneField -v -cases 0 -only ^Ingress/ -report /tmp/report.txt -answers DIR
func TestChangingOneFieldAtATime(t *testing.T) {
	theirs := testkit.StartUpstream(t, nil)
	ours := testkit.StartLive(t, cluster.Options{Nodes: cluster.NoNodes, Controllers: "-*"})
	var servers [2]server
	bases := readBases(t, theirs)
	for side, api := range []*testkit.API{theirs, ours.API} {
		servers[side] = server{host: api.Config.Host, client: testkit.Must(rest.HTTPClientFor(api.Config))(t)}
		servers[side].send(t.Context(), request{method: http.MethodDelete, path: "/apis/storage.k8s.io/v1/storageclasses/standard"})
		store(t, servers[side], side, bases)
	}
	var schemas swagger
	testkit.Check(t, json.Unmarshal([]byte(encode(servers[0].get(t.Context(), "/openapi/v2"))), &schemas))

	compareSchemas(t, schemas, servers[1])
	coversEveryKind(t, theirs, bases)

	var trials []trial
	for _, b := range bases {
		if regexp.MustCompile(*onlyFlag).MatchString(b.String()) {
			trials = append(trials, b.trials(t, schemas)...)
		}
	}
	if *casesFlag > 0 {
		rand.New(rand.NewPCG(*seedFlag, 0)).Shuffle(len(trials), func(i, j int) { trials[i], trials[j] = trials[j], trials[i] })
		trials = trials[:min(*casesFlag, len(trials))]
	}
	verdicts := make([][2]verdict, len(trials))
	var sending errgroup.Group
	sending.SetLimit(4)
	for i, c := range trials {
		sending.Go(func() (err error) {
			if verdicts[i][0], err = c.upstreamVerdict(t, servers[0]); err == nil {
				verdicts[i][1], err = servers[1].judge(t.Context(), c, 1)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", c, err)
			}
			return nil
		})
	}
	testkit.Check(t, sending.Wait())
	tally(t, trials, verdicts)
}

func tally(t *testing.T, trials []trial, verdicts [][2]verdict) {
	var report strings.Builder
	for _, m := range measures {
		var concerned int
		var differing []string
		for i, pair := range verdicts {
			if !m.concerns(pair[0], pair[1]) {
				continue
			}
			concerned++
			if found := m.differ(pair[0], pair[1]); found != nil {
				differing = append(differing, fmt.Sprintf("## %s | %s\n%s\n", m.name, trials[i], strings.Join(found, "\n")))
			}
		}
		report.WriteString(strings.Join(differing, ""))
		share := 100 * float64(concerned-len(differing)) / float64(concerned)
		t.Logf("%-34s %6.2f%%  %d of %d", m.name, share, concerned-len(differing), concerned)
		if share < m.floor || concerned == 0 && *onlyFlag == "" {
			t.Errorf("%s is below %.1f%%, for example:\n%.2000s", m.name, m.floor, strings.Join(differing, ""))
		}
	}
	if *reportFlag != "" {
		testkit.Check(t, os.WriteFile(*reportFlag, []byte(report.String()), 0o600))
	}
}

// compareSchemas holds our OpenAPI to upstream's fields, and to which of them are required.
func compareSchemas(t *testing.T, theirs swagger, ours server) {
	var own swagger
	testkit.Check(t, json.Unmarshal([]byte(encode(ours.get(t.Context(), "/openapi/v2"))), &own))
	outline := func(m *model) string {
		return fmt.Sprint(slices.Sorted(maps.Keys(m.Properties)), slices.Sorted(slices.Values(m.Required)))
	}
	for name, m := range own.Definitions {
		if other := theirs.Definitions[name]; other == nil && strings.HasPrefix(name, "io.k8s.api.") {
			t.Errorf("upstream's OpenAPI has no %s", name)
		} else if other != nil && strings.HasPrefix(name, "io.k8s.") && outline(m) != outline(other) {
			t.Errorf("%s has the fields and the required fields %s, and upstream %s", name, outline(m), outline(other))
		}
	}
}

func coversEveryKind(t *testing.T, api *testkit.API, bases []*base) {
	if *richFlag != flag.Lookup("rich").DefValue {
		return
	}
	_, lists, err := testkit.Must(discovery.NewDiscoveryClientForConfig(api.Config))(t).ServerGroupsAndResources()
	if !discovery.IsGroupDiscoveryFailedError(err) { // nobody serves the APIService among them
		testkit.Check(t, err)
	}
	for _, list := range lists {
		for _, served := range list.APIResources {
			stored := slices.Contains(served.Verbs, "create") && slices.Contains(served.Verbs, "get") && !strings.Contains(served.Name, "/")
			if stored && !strings.Contains(list.GroupVersion, "example.com") && !slices.ContainsFunc(bases, func(b *base) bool {
				return b.object.GetAPIVersion() == list.GroupVersion && b.object.GetKind() == served.Kind
			}) {
				t.Errorf("%s has no %s of %s", *richFlag, served.Kind, list.GroupVersion)
			}
		}
	}
}
