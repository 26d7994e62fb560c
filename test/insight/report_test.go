package insight

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/test/internal/browser"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// openReport runs `miniplane sim` or `whatif` on the first of some files, and returns its page and what it has printed.
func openReport(t *testing.T, command string, files ...string) (browser.Window, string) {
	t.Helper()
	dir := t.TempDir()
	for i, text := range files {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%d.yaml", i)), []byte(text), 0o600))
	}
	page := filepath.Join(dir, "report.html")
	p := testkit.Spawn(t, command, filepath.Join(dir, "0.yaml"), "--html", page)
	if code := p.Exit(); code != 1 {
		t.Fatalf("it ends with %d, though something fails", code)
	}
	return browser.Open(t, "file://"+page), p.Printed()
}

// brokenNames lists the words that go on in another line, unless that is after a sign that parts a path.
const brokenNames = `{
	const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = document.createRange();
	while (texts.nextNode()) {
		for (const word of texts.currentNode.data.matchAll(/[\w-]+/g)) {
			range.setStart(texts.currentNode, word.index);
			range.setEnd(texts.currentNode, word.index + word[0].length);
			if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
		}
	}
	broken
}`

// overflowing lists what is wider than its place, and the texts of charts that are tiny or reach out of them.
const overflowing = `[
	...[document.documentElement, ...document.querySelectorAll("div")].filter(e => e.scrollWidth > e.clientWidth + 1),
	...[...document.querySelectorAll("svg text")].filter(text => {
		const box = text.getBoundingClientRect(), plot = text.closest("svg").getBoundingClientRect();
		return box.left < plot.left || box.right > plot.right || box.height < 11;
	}),
].map(e => e.tagName + " " + e.textContent.trim().slice(0, 40))`

// checkReportLayout opens every fold, and looks at the page in both widths.
func checkReportLayout(t *testing.T, w browser.Window, name string) {
	t.Helper()
	browser.Eval[int](w, `[...document.querySelectorAll("details")].map(fold => fold.open = true).length`)
	for width, scheme := range map[int64]string{browser.Narrow: "dark", browser.Wide: "light"} {
		w.Resize(width)
		w.Prefer(scheme)
		// The page is told of its new width before the next frame.
		browser.Eval[float64](w, `new Promise(requestAnimationFrame)`)
		w.Screenshot(name + "-" + scheme)
		if broken := browser.Eval[[]string](w, brokenNames); len(broken) > 0 {
			t.Errorf("at %d px these break: %q", width, broken)
		}
		if wide := browser.Eval[[]string](w, overflowing); len(wide) > 0 {
			t.Errorf("at %d px these don't fit: %q", width, wide)
		}
	}
}

const fourRunsOfAnOutage = `apiVersion: miniplane.dev/v1
kind: Scenario
metadata: {name: black-friday}
spec:
  duration: 10m
  sampleEvery: 1m
  compare: {object: deployment/steady-service-0, field: spec.template.spec.terminationGracePeriodSeconds, values: [10, 20, 30, 40]}
  steps:
  - apply: 1.yaml
  - {at: 130s, patch: {object: deployment/zz-ledger, with: {spec: {template: {metadata: {labels: {version: "2"}}}}}}}
  - {at: 5m, apply: 2.yaml}
  expect:
  - {of: readyPods, atLeast: 1, name: something runs}
  - {of: pendingPods, atMost: 0, name: nothing waits}
`

func TestAScenariosReportHidesNothingAndFits(t *testing.T) {
	t.Parallel()
	// The two that are unwell are the smallest and the last by name. One is down only between two samples, and shares its name.
	objects := []string{
		stage.App{Name: "zz-ledger", Spec: "strategy: {type: Recreate}"}.As("Deployment"),
		stage.App{Name: "zz-ledger"}.As("StatefulSet"),
		stage.App{Name: "zz-too-large", Container: "resources: {requests: {cpu: 99}}"}.As("Deployment"),
	}
	for i := range 12 {
		objects = append(objects, stage.App{Name: fmt.Sprint("steady-service-", i), Spec: "replicas: 2"}.As("Deployment"))
	}
	var groups []string
	for i := range 8 {
		groups = append(groups, stage.Object("miniplane.dev/v1", "NodeGroup", fmt.Sprint("pool-", i), `spec: {replicas: 1, pricePerHour: "6"}`))
	}
	groups = append(groups, stage.Object("miniplane.dev/v1", "NodeGroup", "sold-out", "spec: {replicas: 1, outOfStock: true}"))
	w, printed := openReport(t, "sim", fourRunsOfAnOutage, strings.Join(objects, ""), strings.Join(groups, ""))

	for _, want := range []string{"Workloads down 2 of 15", "zz-too-large never up, 0 of 1 from 0s zz-ledger down for 2s, first at 2m10s", "=40) FAIL nothing waits"} {
		if !strings.Contains(strings.Join(strings.Fields(printed), " "), want) {
			t.Errorf("the terminal lacks %q", want)
		}
	}
	checkReportLayout(t, w, "sim")
	chart := func(title string) string {
		return browser.Eval[string](w, fmt.Sprintf(`document.querySelector('svg[aria-label=%q]').closest("figure").id = %q`, title, strings.Fields(title)[0]))
	}
	w.Shows("#"+chart("Ready replicas"), "Ready replicas zz-too-large zz-ledger steady", "8 of 15 not drawn")
	w.Shows("#"+chart("Nodes"), "Nodes sold-out", "3 of 10 not drawn")
	w.Shows("#workloads", "15 workloads 2 down", "zz-ledger down for 2s", "and 3 more", "zz-ledger (statefulset) whole")
	w.Click(`#workloads input[value="zz-ledger (statefulset)"]`)
	w.Shows("#"+chart("Ready replicas"), "zz-ledger (statefulset) 7 of 15 not drawn")

	w.Until(`[...document.querySelectorAll("figcaption")].filter((caption, i) => caption.innerText.includes("=" + (i % 4 + 1) * 10 + ")")).length == 24`)
	for title, want := range map[string]string{"Pending pods": "Pending pods: 1", "Cost so far": "Cost so far: 0"} {
		id := "#" + chart(title)
		w.Hover(id + " svg")
		w.Shows(id+" [role=tooltip]", want)
	}

	browser.Eval[string](w, `drawChart(document.body, {
		title: "Large", width: 900, series: [{name: "alone", points: [[300, 150000]]}, {name: "long", points: [[0, 5000], [600, 5000]]}],
		marks: Array.from({length: 10}, (_, i) => ({at: 281 + i / 10, text: "mark " + i})),
	}).id = "large"`)
	w.Shows("#large", "150,000")
	w.Until(`document.querySelector("#large circle").getBoundingClientRect().width > 4 && ` + overflowing + `.length == 0`)
	w.Hover("#large svg")
	w.Shows("#large [role=tooltip]", "long: 5,000", "mark 5 and 4 more")
}

func TestAWhatIfsPageHidesNothingAndFits(t *testing.T) {
	t.Parallel()
	const long = "recommendation-engine-europe-west"
	objects := []string{
		stage.App{Name: long, Spec: "replicas: 6"}.As("Deployment"), stage.App{Name: "toolbox"}.Pod("toolbox"),
		stage.App{Name: long}.Budget("minAvailable: 6"),
	}
	for i := range 32 {
		objects = append(objects, stage.App{Name: fmt.Sprint("lonely-service-", i)}.As("Deployment"))
	}
	w, printed := openReport(t, "whatif", strings.Join(objects, ""))

	const unmeasured = "Headroom leaves out 1 workload"
	if !strings.Contains(printed, unmeasured) {
		t.Errorf("the terminal lacks %q", unmeasured)
	}
	w.Lacks("#findings", "as for the worst")
	checkReportLayout(t, w, "whatif")
	w.Shows("#findings", "is lost as for the worst")
	w.Shows("#findings", "and 5 more, the worst of them “down for")
	w.Shows("#headroom", "and 18 more", "deployment/"+long, unmeasured)
	w.Until(fmt.Sprintf(`new Set(document.body.innerText.match(/%s-\w+-\w+/g)).size == 6`, long))
	w.Shows("#questions tr:last-child", "as it stands none")
}
