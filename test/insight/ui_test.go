package insight

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// servePage runs `minictl ui`, and returns the address that it prints.
func servePage(c *testkit.Cluster) string {
	p := c.SpawnMinictl("ui")
	p.Await("\n")
	return strings.TrimSpace(p.Printed())
}

func TestThePageNeedsItsSecretItsHostAndItsOrigin(t *testing.T) {
	t.Parallel()
	page := testkit.Must(url.Parse(servePage(testkit.Start(t, cluster.Options{}))))(t)
	own := "http://" + page.Host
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
		{"GET", page.Path + "yaml?kind=Secret&namespace=default&name=a", page.Host, "", 422},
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

// browser is a headless Chromium on the page.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, address string) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testkit.Program(t, "chromium")), chromedp.NoSandbox,
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); release() })
	testkit.Check(t, chromedp.Do(ctx, chromedp.EmulateViewport(1440, 860), chromedp.Navigate(address)))
	return browser{t, ctx}
}

func (b browser) until(condition string) {
	b.t.Helper()
	testkit.Eventually(b.t, func() error {
		if holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")")); err != nil || !holds {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return fmt.Errorf("not true: %s (%w)\n%.2000s", condition, err, text)
		}
		return nil
	})
}

func (b browser) shows(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// press moves the focus to a control, and types.
func (b browser) press(selector, keys string) {
	b.t.Helper()
	b.until(fmt.Sprintf("(document.querySelector(%q)?.focus(), document.activeElement.matches(%[1]q))", selector))
	testkit.Check(b.t, chromedp.Do(b.ctx, chromedp.KeyEvent(keys)))
}

// screenshot saves the page, if MINIPLANE_SCREENSHOTS names a folder.
func (b browser) screenshot(name string) {
	if dir := os.Getenv("MINIPLANE_SCREENSHOTS"); dir != "" {
		testkit.Check(b.t, os.WriteFile(filepath.Join(dir, name+".png"), testkit.Must(chromedp.Run(b.ctx, chromedp.CaptureScreenshot()))(b.t), 0o644))
	}
}

const enter = "\r"

func TestThePageShowsAndActsByKeyboard(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: 6})
	shop := stage.App{Name: "shop", Container: "resources: {requests: {cpu: 1, memory: 2Gi}}"}
	c.Apply(strings.Join([]string{
		stage.App{Name: "web", Spec: "replicas: 2", Container: "resources: {requests: {cpu: 2, memory: 4Gi}}"}.As("Deployment"),
		stage.App{Name: "cache", Spec: "replicas: 14", Container: "resources: {requests: {cpu: 500m, memory: 3Gi}}"}.As("Deployment"),
		stage.App{Name: "batch", Container: "resources: {requests: {cpu: 12}}"}.As("Deployment"),
		stage.App{Name: "a", Simulate: "log=<b>bold</b>"}.Pod("talker"), shop.As("Deployment"), autoscaler("shop"), shop.Load("{at: 0s, cpu: 100m}, {at: 8m, cpu: 3}"),
	}, "\n---\n"))
	b := open(t, servePage(c))
	b.shows("7 nodes · 19 pods")

	b.press(`#objects a[href$="name=web"]`, enter)
	b.until(`document.querySelector(".write.lane3") && document.querySelector(".write.lane4")`)
	b.press("#first", enter)
	b.shows("stored it in etcd")
	b.press("#next", enter)
	b.shows("The deployment-controller saw")
	for write := 3; write <= 11; write++ { // two pods take at least so many
		b.press("#next", enter)
		b.shows(fmt.Sprintf("Write %d of", write))
	}
	b.screenshot("flow")
	b.press("#live", enter)
	b.until(`document.getElementById("live").ariaPressed == "true"`)
	b.press("#replicas", "3"+enter)
	b.shows("20 pods")
	b.shows("readyReplicas 2 → 3")
	b.until(`document.querySelector(".current").getBoundingClientRect().bottom <= innerHeight`)

	b.press(`#objects a[href$="name=batch"]`, enter)
	b.press("#tab-why", enter)
	b.shows("has 12 cpu free")
	b.screenshot("why")

	b.press(`a.pod[href$="name=talker"]`, enter)
	b.press("#tab-logs", enter)
	b.shows("<b>bold</b>")
	b.press("#tab-yaml", enter)
	b.shows("miniplane.dev/log: <b>bold</b>")
	b.press("#tab-events", enter)
	b.shows("Scheduled")
	b.press("#delete-", enter)
	b.shows("19 pods")

	b.press(`.node a[href$="name=node-1"]`, enter)
	b.press("#fault-down", enter)
	b.shows("Failed node-1")
	b.press("#skip-10m", enter)
	b.shows("Skipped 10m")
	b.shows("NotReady")
	b.press("#fault-", enter)
	b.until(`!document.querySelector(".node.unwell")`)

	b.press(`#objects a[href^="#kind=Horizontal"]`, enter)
	b.press("#tab-chart", enter)
	b.until(`document.querySelectorAll("#view figure path").length == 2`)
	b.screenshot("chart")
}

func TestALargeClusterIsAHeatMapAndALostOneIsFoundAgain(t *testing.T) {
	t.Parallel()
	options := cluster.Options{Nodes: 200, DataDir: t.TempDir()}
	c := testkit.Start(t, options)
	c.Apply(stage.App{Name: "web", Spec: "replicas: 120", Container: "resources: {requests: {cpu: 5}}"}.As("Deployment"))
	b := open(t, servePage(c))
	b.until(`document.querySelectorAll(".cell").length == 201`)
	b.screenshot("heat")

	c.Cluster.Stop()
	b.shows("does not answer")
	options.Nodes, options.APIServer.Listen = 201, strings.TrimPrefix(c.Config.Host, "https://")
	testkit.Start(t, options)
	b.until(`document.getElementById("gone").hidden && document.querySelectorAll(".cell").length == 202`)
}
