package differential

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// ruling is a line of testdata/admission/*.txt, where an empty line starts a case in a new namespace:
//
//	given STEP            stores a rule, or what it needs
//	CODE [as USER] STEP   must get that code, and the same message and warnings from both servers
//
// The steps are those of the other cases, with more kinds. A line that starts with a space continues
// the one above. All the given steps run first, since upstream takes a while to act on them.
type ruling struct {
	place, namespace, user string
	code                   int // 0 for a given
	step                   step
}

func readRulings(t *testing.T) (rulings []ruling) {
	kinds := map[string]kind{}
	for _, file := range []string{"testdata/kinds.yaml", "testdata/admission/kinds.yaml"} {
		testkit.Check(t, yaml.Unmarshal(testkit.Must(os.ReadFile(file))(t), &kinds))
	}
	cases := 0
	for _, file := range testkit.Must(filepath.Glob("testdata/admission/*.txt"))(t) {
		lines := strings.Split(string(testkit.Must(os.ReadFile(file))(t)), "\n")
		for i, line := range lines {
			if line == "" {
				cases++
			}
			if line == "" || line[0] == '#' || line[0] == ' ' {
				continue
			}
			for _, more := range lines[i+1:] {
				if !strings.HasPrefix(more, " ") {
					break
				}
				line += more
			}
			r := ruling{place: fmt.Sprintf("%s:%d", file, i+1), namespace: fmt.Sprint("ruled", cases)}
			first, text, _ := strings.Cut(strings.ReplaceAll(line, "$ns", r.namespace), " ")
			if first != "given" {
				r.code = testkit.Must(strconv.Atoi(first))(t)
			}
			if rest, ok := strings.CutPrefix(text, "as "); ok {
				r.user, text, _ = strings.Cut(rest, " ")
			}
			r.step = testkit.Must(parseStep(text, kinds, r.namespace))(t)
			rulings = append(rulings, r)
		}
	}
	return rulings
}

// outcome is what admission has a say in.
type outcome struct {
	Code            int
	Reason, Message string
	Details         metav1.StatusDetails
	Warnings        []string
}

func (r ruling) send(t *testing.T, api *testkit.API) (o outcome) {
	config := rest.CopyConfig(api.Config)
	config.Impersonate.UserName = r.user
	s := server{host: config.Host, client: testkit.Must(rest.HTTPClientFor(config))(t)}
	out, err := r.step.request(r.namespace, func(path string) document { return s.get(t.Context(), path) })
	if err != nil {
		t.Fatalf("%s: %v", r.place, err)
	}
	response := testkit.Must(s.open(t.Context(), out))(t)
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		testkit.Check(t, json.NewDecoder(response.Body).Decode(&o))
	}
	if causes := o.Details.Causes; o.Reason == string(metav1.StatusReasonInvalid) && len(causes) > 1 {
		// Both sides check a schema's properties in any order, and the message only repeats the causes.
		slices.SortFunc(causes, func(a, b metav1.StatusCause) int { return strings.Compare(a.Field+a.Message, b.Field+b.Message) })
		o.Message, _, _ = strings.Cut(o.Message, "[")
	}
	o.Code, o.Warnings = response.StatusCode, slices.Sorted(slices.Values(response.Header["Warning"])) // upstream's policies have no order
	return o
}

func (o outcome) String() string {
	text, _ := json.Marshal(o)
	return unpredictable.ReplaceAllString(string(text), "*")
}

// prepare makes the namespaces and runs the given steps.
func prepare(t *testing.T, api *testkit.API, rulings []ruling) {
	s, made := connect(t, api), ""
	for _, r := range rulings {
		if r.namespace != made {
			_, err := s.run(t.Context(), r.namespace, "", nil)
			testkit.Check(t, err)
			made = r.namespace
		}
		if r.code != 0 {
			continue
		}
		if o := r.send(t, api); o.Code >= http.StatusBadRequest {
			t.Fatalf("%s: %v", r.place, o)
		}
	}
}

func TestPoliciesPodSecurityAndSchemasRuleAsUpstreamsDo(t *testing.T) {
	t.Parallel()
	theirs := testkit.StartUpstream(t, nil)
	ours := testkit.StartLive(t, cluster.Options{Nodes: cluster.NoNodes, Controllers: "-*"})
	rulings := readRulings(t)
	prepare(t, theirs, rulings)
	prepare(t, ours.API, rulings)
	// The last case has something of each kind that upstream keeps a cache of.
	for _, r := range rulings {
		if r.code != 0 && r.namespace == rulings[len(rulings)-1].namespace {
			testkit.Eventually(t, func() error {
				if o := r.send(t, theirs); o.Code != r.code {
					return fmt.Errorf("%s: upstream still gives %v", r.place, o)
				}
				return nil
			})
		}
	}
	for _, r := range rulings {
		if r.code == 0 {
			continue
		}
		if want, got := r.send(t, theirs), r.send(t, ours.API); want.Code != r.code || want.String() != got.String() {
			t.Errorf("%s, which expects %d:\nupstream %v\nours     %v", r.place, r.code, want, got)
		}
	}
}
