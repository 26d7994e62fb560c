package insight

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/browser"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// slide drags the slider to a share of its length.
func slide(b browser.Window, share float64) {
	browser.Eval[bool](b, fmt.Sprintf(`(slider => (slider.value = %v, slider.dispatchEvent(new Event("input"))))(document.getElementById("slider"))`, share))
}

func TestAnOutageCanBeWatchedAfterASkip(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	c.Apply(stage.App{Name: "web", Spec: "replicas: 3"}.As("Deployment"))
	b := browser.Open(t, servePage(c))
	c.Skip(10 * time.Minute)
	c.Minictl("node", "fail", "node-1", "--as", "down")
	c.Skip(20 * time.Minute)
	c.Minictl("node", "recover", "node-1")
	c.Skip(10 * time.Minute)
	c.Minictl("scale", "deployment/web", "--replicas=5")
	c.Skip(20 * time.Minute)
	choose(b, deployment, "default", "web", "yaml")
	b.Shows("#clock", "01:00:00")
	b.Shows("#summary", "4 nodes 0 failing 5 pods 0 failing")
	b.Shows("#moment", "History begins at 00:00:00")
	marks := browser.Eval[[]string](b, `[...document.querySelectorAll("#marks a")].map(mark => mark.title)`)
	if len(marks) != 4 || marks[0] != "00:10:00 Node node-1 was given the fault down" || !strings.HasSuffix(marks[1], "became NotReady") ||
		marks[2] != "00:30:00 Node node-1 was recovered from down" || marks[3] != "00:40:00 Deployment default/web was scaled from 3 to 5 by minictl" {
		t.Errorf("the marks are %q", marks)
	}

	slide(b, 13.0/60)
	b.Shows("#summary", "4 nodes 1 failing 3 pods 1 failing")
	b.Shows(".node.unwell", "node-1", "NotReady, down")
	b.Shows("#title", "2/3 ready")
	b.Shows("#view", "readyReplicas: 2 replicas: 3")
	b.Holds(`!document.getElementById("scale") && document.getElementById("skip-1h").disabled`)
	b.Until(`location.hash.includes("at=")`)
	b.Reload()
	b.Shows("#view", "readyReplicas: 2")
	b.Click("#tab-why")
	b.Shows("#view", "only of the present")
	b.Click("#tab-flow")
	b.Shows(".current", "readyReplicas 3 → 2")

	b.Click("#marks .scaling")
	b.Shows("#moment", "was scaled from 3 to 5")
	b.Shows("#title", "3/5 ready")
	b.Press("#slider", kb.ArrowLeft)
	b.Shows("#title", "3/3 ready")
	b.Type(kb.PageDown)
	b.Shows("#moment", "was recovered")
	b.Type(kb.Home)
	b.Shows("#moment", "History begins at 00:00:00")
	b.Shows("#title", "did not exist then")

	b.Click("#marks .fault")
	b.Shows("#moment", "was given the fault down")
	browser.Eval[bool](b, `window.seen = [], !new MutationObserver(() => seen.push(summary.innerText.replace(/\s+/g, " "))).observe(summary, {subtree: true, characterData: true})`)
	b.Click("#play")
	b.Shows("#clock-label", "Cluster time")
	if seen := browser.Eval[[]string](b, "seen"); !slices.Contains(seen, "4 nodes 1 failing 4 pods 1 failing") {
		t.Errorf("playing did not show the lost pod beside its replacement: %q", seen)
	}

	// So much that the journal must drop all the above.
	b.Click("#marks .fault")
	b.Shows("#clock-label", "As it was")
	for i := range 18 {
		c.Apply(stage.Object("v1", "ConfigMap", "big", "data: {a: "+strings.Repeat(string(rune('a'+i)), 1e6)+"}"))
	}
	b.Shows("#moment", "That moment is no longer held", "the journal had no room")
	b.Click("#now")
	b.Shows("#view", "before the journal begins")
	c.Minictl("scale", "deployment/web", "--replicas=6")
	if told, err := c.Command(filepath.Join(testkit.Bin(t), "minictl"), "--kubeconfig", c.Kubeconfig(), "trace", "deployment/web").CombinedOutput(); !strings.Contains(string(told), "Earlier writes are not shown") {
		t.Errorf("minictl trace says %s (%v)", told, err)
	}
}

// chartAt points at a share of the width of a chart, and returns what it then says.
func chartAt(b browser.Window, figure int, share float64) string {
	return browser.Eval[string](b, fmt.Sprintf(`(figure => {
		const plot = figure.querySelector("svg"), box = plot.getBoundingClientRect();
		plot.dispatchEvent(new PointerEvent("pointermove", {clientX: box.left + box.width * %v}));
		return figure.querySelector("[role=tooltip]").innerText.trim();
	})(document.querySelectorAll("#view figure")[%d])`, share, figure))
}

func TestAChartKeepsItsPastThroughAPatchAndAnOutage(t *testing.T) {
	t.Parallel()
	options := cluster.Options{DataDir: t.TempDir()}
	c := testkit.Start(t, options)
	shop := stage.App{Name: "shop", Container: "resources: {requests: {cpu: 500m}}"}
	c.Apply(manifest(shop.As("Deployment"), autoscaler("shop"), shop.Load("{at: 0s, cpu: 570m}")))
	c.Skip(20 * time.Minute)
	c.Apply(shop.Load("{at: 0s, cpu: 900m}"))
	c.Skip(20 * time.Minute)
	c.Minictl("scale", "deployment/shop", "--replicas=0")
	c.Skip(20 * time.Minute)
	b := browser.Open(t, servePage(c))
	choose(b, "HorizontalPodAutoscaler.autoscaling", "default", "shop", "flow")
	b.Shows("#view", "HorizontalPodAutoscaler shop")
	b.Click("#tab-chart")
	want := func(values map[float64][2]string) {
		t.Helper()
		b.Until(countOf("#view figure") + " == 2")
		for share, pair := range values {
			for figure, value := range pair {
				if got := chartAt(b, figure, share); !strings.HasSuffix(got, "shop: "+value) {
					t.Errorf("at %v of its width, chart %d says %q, not %s", share, figure, got, value)
				}
			}
		}
	}
	whole := map[float64][2]string{0.25: {"0.57", "2"}, 0.55: {"0.9", "3"}, 0.9: {"0.9", "0"}}
	want(whole)

	c.Cluster.Stop()
	b.Shows("#problem", "The cluster does not answer (connection refused)", "what it last saw")
	b.Click("#tab-flow")
	b.Shows("#view", "HorizontalPodAutoscaler shop")
	b.Click("#last-mark")
	b.Shows("#view", "does not answer") // and not the present's writes
	b.Click("#now")
	b.Click("#tab-chart")
	want(whole)

	options.Nodes, options.APIServer.Listen = 4, strings.TrimPrefix(c.Config.Host, "https://")
	c = testkit.Start(t, options)
	b.Until(`document.getElementById("problem").hidden`)
	b.Shows("#summary", "5 nodes")
	b.Shows("#view", "Nothing is known of Deployment default/shop before 2025-01-01 00:40:00")
	b.Shows("#view", "00:50")
	want(map[float64][2]string{0.5: {"0.9", "0"}})

	// Its values stay under the pointer while it is drawn anew.
	b.Hover("#view figure svg")
	c.Apply(shop.Load("{at: 0s, cpu: 2}"))
	b.Until(`document.querySelector("#view figure svg").textContent.includes("1.5")`)
	b.Shows("#view [role=tooltip]", "shop: 0.9")
}
