package differential

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

type scenario struct {
	place, script, known string
	differences          []string
}

func written(t *testing.T) (cases []*scenario) {
	for _, file := range testkit.Must(filepath.Glob("testdata/*.txt"))(t) {
		for i, line := range strings.Split(string(testkit.Must(os.ReadFile(file))(t)), "\n") {
			if script, known, _ := strings.Cut(line, " ## "); line != "" && line[0] != '#' {
				cases = append(cases, &scenario{place: fmt.Sprintf("%s:%d", file, i+1), script: script, known: known})
			}
		}
	}
	return cases
}

// random returns sequences of writes to a few objects, in which many steps fail for those before them.
func random() (cases []*scenario) {
	const sequences, length = 40, 12
	kinds := []string{"configmap", "deployment", "pod", "service", "widget", "pvc", "job"}
	steps := []string{
		"create %s", "create %s {metadata: {finalizers: [a.io/b]}}", "create %s?dryRun=All", "get %s", "replace %s",
		"put %s {metadata: {labels: {k: v%d}}}", "merge %s {metadata: {annotations: {k: v%d}}}", "merge %s {metadata: {finalizers: null}}",
		"json %s [{op: add, path: /metadata/labels, value: {j: v%d}}]", "merge %s/status {metadata: {annotations: {s: v%d}}}",
		"apply %s?fieldManager=one {metadata: {labels: {k: v%d}}}", "apply %s?fieldManager=two&force=true {metadata: {labels: {k: v%d}}}",
		"delete %s", "delete %s {propagationPolicy: Foreground}", "delete %s {propagationPolicy: Orphan}", "list %s?labelSelector=k=v%d",
	}
	for seed := range uint64(sequences) {
		draw := rand.New(rand.NewPCG(seed, 0))
		kind, script := kinds[int(seed)%len(kinds)], make([]string, length)
		for i := range script {
			step := strings.Replace(steps[draw.IntN(len(steps))], "%d", fmt.Sprint(draw.IntN(2)), 1)
			script[i] = strings.Replace(step, "%s", kind, 1)
		}
		cases = append(cases, &scenario{place: fmt.Sprint("seed ", seed), script: "+" + kind + " | " + strings.Join(script, " | ")})
	}
	return cases
}

// connect installs the CustomResourceDefinition of widgets, and waits until they are served.
func connect(t *testing.T, api *testkit.API) server {
	s := server{host: api.Config.Host, client: testkit.Must(rest.HTTPClientFor(api.Config))(t)}
	code, body := s.send(t.Context(), request{
		method: http.MethodPost, path: "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
		media: "application/yaml", body: testkit.Must(os.ReadFile("testdata/widgets.yaml"))(t),
	})
	if code != http.StatusCreated {
		t.Fatal(body)
	}
	testkit.Eventually(t, func() error {
		for _, path := range []string{"/apis/example.com/v1/widgets", "/apis/example.com/v2/widgets", "/apis/scheduling.k8s.io/v1/priorityclasses/system-node-critical"} {
			if code, _ := s.send(t.Context(), request{method: http.MethodGet, path: path}); code != http.StatusOK {
				return fmt.Errorf("%s gives %d", path, code)
			}
		}
		return nil
	})
	return s
}

func (c *scenario) compare(t *testing.T, namespace string, kinds map[string]kind, upstream, ours server) {
	var steps []step
	for text := range strings.SplitSeq(c.script, " | ") {
		s, err := parseStep(text, kinds, namespace)
		steps = append(steps, s)
		if err != nil {
			t.Errorf("%s: %v", c.place, err)
			return
		}
	}
	var seen [2][]observation
	for i, s := range []server{upstream, ours} {
		var err error
		if seen[i], err = s.run(t.Context(), namespace, c.script, steps); err != nil {
			t.Errorf("%s: %v", c.place, err)
			return
		}
	}
	for i, theirs := range seen[0] {
		found := differences("", theirs.Body, seen[1][i].Body)
		if code := seen[1][i].Code; code != theirs.Code {
			found = []string{fmt.Sprintf("upstream %d %.300v, ours %d %.300v", theirs.Code, summary(theirs.Body), code, summary(seen[1][i].Body))}
		}
		if len(found) > 0 {
			c.differences = append([]string{fmt.Sprintf("at %d, %s", i+1, theirs.What)}, found[:min(len(found), 4)]...)
			return
		}
	}
}

func summary(body any) string {
	fields, _ := body.(document)
	return fmt.Sprint(fields["reason"], fields["details"])
}

func TestWeAnswerAsUpstreamDoes(t *testing.T) {
	theirs := testkit.StartUpstream(t, nil)
	ours := testkit.StartLive(t, cluster.Options{Nodes: cluster.NoNodes, Controllers: "-*"})
	testkit.Delete(ours, kube.StorageClasses, "", "standard", metav1.DeleteOptions{}) // upstream starts without one
	servers := [2]server{connect(t, theirs), connect(t, ours.API)}
	compareDiscovery(t, theirs, ours.API, false)
	compareDiscovery(t, theirs, ours.API, true)
	var kinds map[string]kind
	testkit.Check(t, yaml.Unmarshal(testkit.Must(os.ReadFile("testdata/kinds.yaml"))(t), &kinds))

	cases := append(written(t), random()...)
	var running sync.WaitGroup
	slots := make(chan struct{}, 8)
	for i, c := range cases {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			c.compare(t, fmt.Sprint("case", i), kinds, servers[0], servers[1])
		})
	}
	running.Wait()
	for _, c := range cases {
		if differs := c.differences != nil; differs && c.known == "" {
			t.Errorf("%s: %.200s\n%s", c.place, c.script, strings.Join(c.differences, "\n"))
		} else if !differs && c.known != "" {
			t.Errorf("%s is marked as a difference, but agrees", c.place)
		}
	}
}

// The test above holds the marks to the truth, and this one holds the manual to the marks.
func TestTheManualGivesTheFigureAndEachDifference(t *testing.T) {
	manual := strings.Join(strings.Fields(string(testkit.Must(os.ReadFile("../../docs/compatibility.md"))(t))), " ")
	cases, agree := written(t), 0
	for _, c := range cases {
		if c.known == "" {
			agree++
		} else if !strings.Contains(manual, c.known) {
			t.Errorf("the manual does not say %q", c.known)
		}
	}
	share := 100 * float64(agree) / float64(len(cases))
	if figure := fmt.Sprintf("%d of %d written cases (%.1f%%)", agree, len(cases), share); !strings.Contains(manual, figure) || len(cases) < 300 || share < 98 {
		t.Errorf("the manual must say %q, which must be 98%% or more of at least 300", figure)
	}
}

func TestADifferenceIsNotMasked(t *testing.T) {
	object := func(uid, image string) any {
		return mask(document{"metadata": document{"uid": uid, "resourceVersion": uid}, "spec": []any{document{"image": image}}}, "")
	}
	const first, second = "11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"
	if found := differences("", object(first, "a"), object(second, "a")); found != nil {
		t.Errorf("UIDs and versions differ: %v", found)
	}
	if found := differences("", object(first, "a"), object(first, "b")); len(found) != 1 {
		t.Errorf("another image gives %v", found)
	}
}
