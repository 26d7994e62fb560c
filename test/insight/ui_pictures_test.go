package insight

import (
	"testing"
	"time"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/browser"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestThePageShowsWhatTheManualsPicturesDo(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: 6})
	app := func(name, replicas, requests string) stage.App {
		return stage.App{Name: name, Image: "shop/" + name + ":1.4", Spec: "replicas: " + replicas, Container: "resources: {requests: {" + requests + "}}"}
	}
	web, api, db := app("web", "2", "cpu: 1, memory: 4Gi"), app("api", "4", "cpu: 1, memory: 2Gi"), app("db", "3", "cpu: 2, memory: 8Gi")
	c.Apply(manifest(namespace("shop"), namespace("reports"), stage.InNamespace("shop", manifest(
		web.As("Deployment"), web.Service("ports: [{port: 80}]"), api.As("Deployment"), db.As("StatefulSet"), db.Service("ports: [{port: 5432}]"),
		app("cache", "12", "cpu: 500m, memory: 3Gi").As("Deployment"), autoscaler("api"), api.Load("{at: 0s, cpu: 3}, {at: 20m, cpu: 1}, {at: 50m, cpu: 3}"),
		networkPolicy("db-for-api", "podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: api}}}]}]"),
	)), stage.InNamespace("reports", manifest(app("nightly", "1", "cpu: 12").As("Deployment"), app("export", "2", "cpu: 250m").As("Deployment")))))
	c.Skip(12 * time.Minute)
	c.Minictl("node", "fail", "node-2")
	c.Skip(18 * time.Minute)
	c.Minictl("node", "recover", "node-2")
	c.Skip(30 * time.Minute)
	b := browser.Open(t, servePage(c))
	b.Click("#objects " + to(deployment, "shop", "web"))
	b.Click("#first")
	b.Press("#next", "\r\r\r\r\r\r\r\r\r")
	b.Shows("#view", "Write 10 of")
	b.Shows("#summary", "7 nodes 0 failing", "1 failing")
	b.Screenshot("ui")

	b.Prefer("dark")
	choose(b, "Service", "shop", "db", "connections")
	slide(b, 15.0/60)
	b.Shows("#cannot", "NetworkPolicy shop/db-for-api", "Node node-2")
	b.Shows(".node.unwell", "NotReady, partition")
	b.Screenshot("ui-past")
}
