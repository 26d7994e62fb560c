package insight

import (
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/browser"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestThePageShowsWhatTheUserMaySeeAndTheRealCause(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	web := stage.App{Name: "web", Spec: "replicas: 2"}
	c.Apply(manifest(namespace("shop"), stage.App{Name: "private"}.As("Deployment"),
		stage.InNamespace("shop", manifest(web.As("Deployment"), web.Service("ports: [{port: 80}]"), stage.Object("v1", "Secret", "key", "data: {}")))))
	c.Minictl("scale", "deployment/private", "--replicas=2")
	c.Skip(time.Minute)
	ui := c.SpawnMinictl("ui", "--as", "ann")
	b := browser.Open(t, addressOf(ui))
	b.Shows("#problem", `User "ann" cannot list any resource`)

	c.Minictl("create", "rolebinding", "ann", "-n", "shop", "--clusterrole=view", "--user=ann")
	b.Shows("#summary", "You may not list nodes", "2 pods that you may list")
	b.Shows("#objects", "web Deployment · shop", "You may not list")
	b.Holds(`document.getElementById("problem").hidden && !document.body.innerHTML.includes("private") && !document.body.innerHTML.includes("Secret")`)
	b.Until(countOf("#cluster a.pod") + " == 2")
	choose(b, deployment, "shop", "web", "why")
	b.Shows("#view", "2 of 2 pods available")
	b.Press("#replicas", kb.ArrowUp+browser.Enter)
	b.Shows("#notice.failed", "Failed:", `User "ann" cannot patch`)
	choose(b, "Service", "shop", "web", "connections")
	b.Shows("#view", "Can connect 1", "Only the pods that you may list")

	// The past is no way round.
	b.Click("#last-write")
	b.Until(`location.hash.includes("at=")`)
	past := browser.Eval[string](b, `new URLSearchParams(location.hash.slice(1)).get("at")`)
	for _, path := range []string{"yaml?kind=Secret&namespace=shop&name=key&at=", "yaml?kind=Deployment.apps&namespace=default&name=private&at=", "flow?kind=Deployment.apps&namespace=default&name=private&at="} {
		if err := ask(addressOf(ui), path+past, new(any)); err == nil || !strings.Contains(err.Error(), "may not") && !strings.Contains(err.Error(), "forbidden") {
			t.Errorf("%s gave %v", path, err)
		}
	}
	b.Click("#now")

	c.Minictl("create", "clusterrolebinding", "ann", "--clusterrole=view", "--user=ann")
	b.Shows("#summary", "4 pods 0 failing")
	b.Shows("#objects", "private")
	b.Until(countOf("#marks .scaling") + " == 1")
	c.Minictl("delete", "clusterrolebinding", "ann")
	b.Lacks("#objects", "private")
	b.Until(countOf("#marks .scaling") + " == 0")

	c.Minictl("delete", "rolebinding", "ann", "-n", "shop")
	b.Shows("#problem", "cannot list any resource")
	b.Until(`!/web|node-/.test(document.querySelector("main").innerText.replace(/Service.*\n*×\s*web/, ""))`)
	c.Minictl("create", "rolebinding", "ann", "-n", "shop", "--clusterrole=view", "--user=ann")
	b.Shows("#objects", "web")

	ui.End(syscall.SIGTERM)
	b.Shows("#problem", "minictl ui has stopped")
	servePage(c, "--port", testkit.Must(url.Parse(addressOf(ui)))(t).Port())
	b.Shows("#problem", "It prints a new one at each start")
	b.Shows("#objects", "web")
}
