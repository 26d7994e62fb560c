package insight

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/browser"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// servePage runs `minictl ui`, and returns the address that it prints.
func servePage(c *testkit.Cluster, flags ...string) string {
	return addressOf(c.SpawnMinictl(append([]string{"ui"}, flags...)...))
}

func addressOf(ui *testkit.Process) string {
	ui.Await("\n")
	return strings.TrimSpace(ui.Printed())
}

// ask makes one of the page's requests.
func ask(page, path string, into any) error {
	response, err := http.Get(page + path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s (%w)", path, text, err)
	}
	return json.Unmarshal(text, into)
}

// about returns the end of the address of an object, which is also that of a link to it.
func about(kind, namespace, name string) string {
	return fmt.Sprintf("#kind=%s&namespace=%s&name=%s", kind, namespace, name)
}

// to selects the links to an object.
func to(kind, namespace, name string) string {
	return fmt.Sprintf("a[href=%q]", about(kind, namespace, name))
}

const deployment = "Deployment.apps"

// choose opens an object in a tab.
func choose(b browser.Window, kind, namespace, name, tab string) {
	browser.Eval[string](b, fmt.Sprintf("location.hash = %q", about(kind, namespace, name)+"&tab="+tab))
	b.Shows("#title h2", name)
	b.Until(fmt.Sprintf(`document.getElementById("tab-%s")?.ariaPressed == "true"`, tab))
}

func countOf(selector string) string {
	return fmt.Sprintf("document.querySelectorAll(%q).length", selector)
}

// inSight is true if all of an element is in the window, and nothing covers its middle.
func inSight(selector string) string {
	return fmt.Sprintf(`(element => {
		const box = element?.getBoundingClientRect();
		return box && box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth &&
			element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
	})(document.querySelector(%q))`, selector)
}

func namespace(name string) string { return stage.Object("v1", "Namespace", name, "spec: {}") }

func manifest(documents ...string) string { return strings.Join(documents, "\n---\n") }

func TestThePageNeedsItsSecretItsHostAndItsOrigin(t *testing.T) {
	t.Parallel()
	page := testkit.Must(url.Parse(servePage(testkit.Start(t, cluster.Options{}))))(t)
	own := "http://" + page.Host
	testkit.Eventually(t, func() error { return ask(page.String(), "overview", new(any)) })
	for _, c := range []struct {
		method, path, host, origin string
		want                       int
	}{
		{"GET", page.Path + "overview", page.Host, "", 200},
		{"POST", page.Path + "skip?value=1s", page.Host, own, 200},
		{"GET", "/overview", page.Host, "", 403},
		{"GET", "/WRONG/overview", page.Host, "", 403},
		{"GET", page.Path + "overview", "other.example", "", 403},
		{"GET", page.Path + "overview", page.Host, "http://other.example", 403},
		{"POST", page.Path + "skip?value=1s", page.Host, "", 403},
		{"GET", strings.TrimSuffix(page.Path, "/"), page.Host, "", 200},
		{"GET", "/WRONG", page.Host, "", 403},
		{"POST", page.Path + "skip?value=1s&at=1", page.Host, own, 422},
		{"GET", page.Path + "yaml?kind=Nothing&namespace=default&name=a", page.Host, "", 422},
		{"GET", page.Path + "yaml?kind=Pod&namespace=default&name=../secrets", page.Host, "", 422},
	} {
		request := testkit.Must(http.NewRequest(c.method, own+c.path, nil))(t)
		request.Host, request.Header = c.host, http.Header{"Origin": {c.origin}}
		response := testkit.Must(http.DefaultClient.Do(request))(t)
		response.Body.Close()
		if response.StatusCode != c.want {
			t.Errorf("%+v: got %d", c, response.StatusCode)
		}
	}
}

func TestThePageShowsAndActsByKeyboard(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: 6})
	c.Apply(manifest(
		stage.App{Name: "web", Spec: "replicas: 2", Container: "resources: {requests: {cpu: 2, memory: 4Gi}}"}.As("Deployment"),
		stage.App{Name: "cache", Spec: "replicas: 14", Container: "resources: {requests: {cpu: 500m, memory: 3Gi}}"}.As("Deployment"),
		stage.App{Name: "batch", Container: "resources: {requests: {cpu: 12}}"}.As("Deployment"),
		stage.App{Name: "a", Simulate: "log=<b>bold</b>"}.Pod("talker"),
	))
	b := browser.Open(t, strings.TrimSuffix(servePage(c), "/"))
	b.Shows("#summary", "7 nodes 0 failing 18 pods 1 failing")

	b.Press("#objects "+to(deployment, "default", "web"), browser.Enter)
	b.Until(`document.querySelector(".write.lane3") && document.querySelector(".write.lane4")`)
	b.Press("#first", browser.Enter)
	b.Shows("#story", "stored it in etcd")
	b.Press("#next", browser.Enter)
	b.Shows("#story", "The deployment-controller saw")
	for write := 3; write <= 11; write++ { // two pods take at least so many
		b.Type(browser.Enter)
		b.Shows("#view", fmt.Sprintf("Write %d of", write))
	}
	b.Press("#live", browser.Enter)
	b.Until(`document.getElementById("live").ariaPressed == "true" && document.getElementById("replicas").value == "2"`)
	b.Press("#replicas", kb.ArrowUp+browser.Enter)
	b.Shows("#notice", "Scaled Deployment default/web from 2 to 3.")
	b.Shows("#summary", "19 pods")
	b.Shows("#view", "readyReplicas 2 → 3")
	b.Until(inSight(".current"))
	c.Minictl("scale", "deployment/web", "--replicas=2")
	b.Until(`document.getElementById("replicas").value == "2"`)

	b.Press("#objects "+to(deployment, "default", "batch"), browser.Enter)
	b.Press("#tab-why", browser.Enter)
	b.Shows("#view", "has 12 cpu free")
	b.Reload()
	b.Shows("#view", "has 12 cpu free")

	b.Press("#cluster "+to("Pod", "default", "talker"), browser.Enter)
	b.Press("#tab-logs", browser.Enter)
	b.Shows("#view", "<b>bold</b>")
	b.Press("#tab-yaml", browser.Enter)
	b.Shows("#view", "miniplane.dev/log: <b>bold</b>")
	b.Press("#tab-events", browser.Enter)
	b.Shows("#view", "Scheduled")
	b.Press("#delete", browser.Enter)
	b.Shows("#summary", "17 pods")
	b.Shows("#title", "does not exist")
}

// contrast is the least contrast of the texts within an element against what lies behind them, as WCAG reckons it.
func contrast(b browser.Window, selector string) float64 {
	return browser.Eval[float64](b, fmt.Sprintf(`{
		const light = colour => {
			const [r, g, b] = colour.match(/[\d.]+/g).map(v => v / 255).map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
			return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
		};
		const behind = e => getComputedStyle(e).backgroundColor == "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : getComputedStyle(e).backgroundColor;
		const ratios = [...document.querySelector(%q).querySelectorAll("*")].filter(e => e.innerText).map(e => light(getComputedStyle(e).color) / light(behind(e)));
		ratios.map(ratio => Math.max(ratio, 1 / ratio)).reduce((a, b) => Math.min(a, b))
	}`, selector))
}

func TestHalfAScreenKeepsTheChosenObjectInSightAndInReach(t *testing.T) {
	t.Parallel()
	const long = "payments-reconciliation-scheduler.internal.eu-central.example"
	c := testkit.Start(t, cluster.Options{Nodes: 30})
	documents := []string{stage.App{Name: "web", Spec: "replicas: 60"}.As("Deployment"), stage.Object("v1", "ConfigMap", long, "data: {}")}
	for i := range 40 {
		documents = append(documents, stage.App{Name: fmt.Sprint("app-", i)}.As("Deployment"))
	}
	c.Apply(manifest(documents...))
	b := browser.Open(t, servePage(c))
	b.Resize(browser.Narrow)
	b.Click("#objects " + to(deployment, "default", "web"))
	b.Until(inSight("#title") + " && " + inSight(".current"))
	b.Holds(`document.activeElement.id == "detail" && document.documentElement.scrollHeight <= innerHeight && document.documentElement.scrollWidth <= innerWidth`)
	b.Press("#first", browser.Enter)
	b.Press("#next", strings.Repeat(browser.Enter, 30))
	b.Shows("#view", "Write 31 of")
	b.Until(inSight("#next") + " && " + inSight(".current"))

	b.Until(`location.hash.includes("step=30")`)
	b.Reload()
	b.Shows("#view", "Write 31 of")
	b.Until(countOf("#objects a") + " > 40 && " + countOf("#cluster a") + " > 100")
	b.Type(browser.Tab + browser.Enter)
	b.Holds(`document.activeElement.id == "detail"`)
	b.Press("#to-detail", "")
	for presses := 0; !browser.Eval[bool](b, `Boolean(document.activeElement.closest("#detail"))`); presses++ {
		if presses == 16 {
			t.Fatalf("%d presses of Tab do not reach the chosen object", presses)
		}
		b.Type(browser.Tab)
	}
	b.Press("#objects "+to(deployment, "default", "app-9"), kb.ArrowDown+browser.Enter)
	b.Shows("#title h2", "app-10")

	b.Press("#q", "reconciliation")
	b.Click("#objects " + to("ConfigMap", "default", long))
	b.Shows("#title h2", long)
	for _, name := range []string{"#objects .name", "#title h2"} {
		// Each word lies on one line, and the name on several.
		b.Holds(fmt.Sprintf(`(name => {
			const words = [...name.childNodes].filter(node => node.data).flatMap(node => [...node.data.matchAll(/\w+/g)].map(word => {
				const range = new Range();
				range.setStart(node, word.index);
				range.setEnd(node, word.index + word[0].length);
				return range.getClientRects();
			}));
			return words.every(lines => lines.length == 1) && words[0][0].top < words.at(-1)[0].top;
		})(document.querySelector(%q))`, name))
	}
}

func TestAClickCountsThoughThePageChangesUnderIt(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	c.Apply(manifest(stage.App{Name: "web", Spec: "replicas: 3"}.As("Deployment"), stage.App{Name: "a"}.Pod("still")))
	b := browser.Open(t, servePage(c))
	b.Shows("#summary", "4 pods")
	for i, within := range []string{"#cluster ", "#objects ", "#cluster "} {
		kind, name := "Pod", "still"
		if within == "#objects " {
			kind, name = deployment, "web"
		}
		link := within + to(kind, "default", name)
		browser.Eval[bool](b, fmt.Sprintf("Boolean(window.pressed = document.querySelector(%q))", link))
		b.Click(link, func() {
			// Both lists would now move: one gains a failing workload at its top, the other many pods.
			c.Apply(manifest(stage.App{Name: fmt.Sprint("big", i), Spec: "replicas: 40", Container: "resources: {requests: {cpu: 99}}"}.As("Deployment"),
				stage.App{Name: "web", Spec: fmt.Sprint("replicas: ", 13+10*i)}.As("Deployment")))
			b.Shows("#summary", fmt.Sprintf("%d pods %d failing", 54+50*i, 40+40*i))
			browser.Eval[bool](b, `new Promise(done => new PerformanceObserver(seen => seen.getEntries().some(e => e.name.includes("find?")) && setTimeout(done, 0, true)).observe({type: "resource"}))`)
		})
		b.Shows("#title h2", name)
		b.Shows("#objects", fmt.Sprint("big", i))
		b.Holds("pressed.isConnected")
	}
}
