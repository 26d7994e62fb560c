package outcome

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/internal/manifest"
)

// run returns an outcome in which what a cluster hands out follows from n. Each pair of edits then changes its text.
func run(t *testing.T, n int, edits ...string) (objects Outcome) {
	text := fmt.Sprintf(`
apiVersion: example.com/v1
kind: Toy
metadata: {namespace: a, name: top, uid: 0000000%[1]d-0000-0000-0000-000000000000, resourceVersion: "%[1]d", generation: %[1]d, finalizers: [x, z]}
spec: {parts: [wheel, axle], replicas: 1}
status:
  observedGeneration: %[1]d
  child: top-bcdf%[1]d
  url: http://10.96.0.%[1]d:80
  attempts: 1
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2025-01-0%[1]dT00:00:00Z"}, {type: Worn, status: "False"}]
---
apiVersion: v1
kind: Service
metadata: {namespace: a, name: top-bcdf%[1]d, generateName: top-, ownerReferences: [{uid: 0000000%[1]d-0000-0000-0000-000000000000}]}
spec: {clusterIP: 10.96.0.%[1]d, ports: [{port: 80, nodePort: 3000%[1]d}]}
---
{apiVersion: v1, kind: File, metadata: {name: hash%[1]d-old}, text: "id=%[1]d\nmode=fast", token: letmein%[1]d, rules: [{}]}
---
{apiVersion: v1, kind: File, metadata: {name: hash%[1]d-new}, token: "letmein%[1]d", after: hash%[1]d-old}
---
{apiVersion: v1, kind: Pool, metadata: {name: one%[1]d}, value: fixed}
---
{apiVersion: v1, kind: Pool, metadata: {name: two%[1]d}, value: loose%[1]d}
---
{apiVersion: v1, kind: Secret, metadata: {name: host}, data: {host: %[2]s}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: a, name: random%[1]d, labels: {key%[1]d: x, app: top}}, data: {password: YWJ%[1]d, user: YWRh}}
`, n, base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "10.96.0.%d", n)))
	parsed, err := manifest.Parse([]byte(strings.NewReplacer(edits...).Replace(text)))
	if err != nil {
		t.Fatal(err)
	}
	for _, o := range parsed {
		objects = append(objects, *o)
	}
	return objects
}

func TestOnlyWhatUndisturbedRunsAgreeOnIsCompared(t *testing.T) {
	norm, err := NewNorm([]string{"Toy.example.com.status.attempts", "ConfigMap"}, run(t, 1), run(t, 2))
	if err != nil {
		t.Fatal(err)
	}
	if varying := strings.Join(norm.Varying(), " "); varying != "File.text File.token Pool.value Secret.data.password Secret.metadata.labels.*" {
		t.Errorf("these vary: %s", varying)
	}
	const last = "user: YWRh}}"
	for _, c := range []struct{ from, to, want string }{
		{"[x, z]", "[z, x]", ""},
		{"conditions: [", "conditions: [{type: Worn, status: \"False\"}, ", `status.conditions[type=Worn].status is "False", "False", and should be "False"`},
		{"attempts: 1", "attempts: 2", ""},
		{last, last + "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: log}}", ""},
		{"[x, z]", "[x]", `metadata.finalizers[] is "x", and should be "x", "z"`},
		{"wheel, axle", "axle, wheel", `spec.parts[0] is "axle", and should be "wheel"`},
		{"replicas: 1", `replicas: "1"`, `spec.replicas is "1", and should be 1`},
		{"replicas: 1", "replicas: 1, paused: true", "spec.paused is true, and should be absent"},
		{`status: "True"`, `status: "False"`, `Toy.example.com a/top: status.conditions[type=Ready].status is "False", and should be "True"`},
		{"observedGeneration: 3", "observedGeneration: 2", "is <another generation>, and should be <the current generation>"},
		{"child: top-bcdf3", "child: top-gone3", `status.child is "top-gone3", and should be "top-*"`},
		{"http://10.96.0.3", "http://10.96.0.9", `should be "http://<the address of Service a/top-*>:80"`},
		{"[{uid: 00000003", "[{uid: 00000009", `should be "<the UID of Toy.example.com a/top>"`},
		{", nodePort: 30003", "", "nodePort is absent, and should be <set>"},
		{"name: top,", `name: top, deletionTimestamp: "2025-01-01T00:00:00Z",`, `deletionTimestamp is "<a time>", and should be absent`},
		{"password: YWJ3, ", "", "data.password is absent, and should be set"},
		{"app: top", "app: other", `metadata.labels.app is "other"`},
		{"mode=fast", "mode=slow", `text[line 2] is "mode=slow"`},
		{"rules: [{}]", "rules: []", "rules[0] is absent, and should be {}"},
		{"token: letmein3", "token: letmein4", "File *-old: token should be the same as token of File *-new"},
		{"after: hash3-old", "after: hash3-new", `after is "*-new", and should be "*-old"`},
		{"value: fixed", "value: stale", `should have "fixed" among them`},
		{"kind: Secret", "kind: Pod", "Secret a/* is missing"},
		{last, last + "\n---\n{apiVersion: v1, kind: Service, metadata: {namespace: a, name: top-twice, generateName: top-}}", "Service a/top-*: there are 2, and should be 1"},
		{last, last + "\n---\n{apiVersion: v1, kind: Pod, metadata: {namespace: a, name: left}}", "Pod a/left should not be there"},
	} {
		got := strings.Join(norm.Differences(run(t, 3, c.from, c.to)), "\n")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("with %q: got %q, want %q", c.to, got, c.want)
		}
	}
}

func TestUndisturbedRunsMustHaveTheSameObjects(t *testing.T) {
	if _, err := NewNorm(nil, run(t, 1), run(t, 2, "kind: Secret", "kind: Pod")); err == nil || !strings.Contains(err.Error(), "Secret a/* is missing") {
		t.Errorf("got %v", err)
	}
}
