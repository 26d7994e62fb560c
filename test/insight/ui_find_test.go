package insight

import (
	"fmt"
	"testing"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/browser"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const widgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {
  group: example.com, scope: Namespaced, names: {plural: widgets, kind: Widget},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// pick sets a menu.
func pick(b browser.Window, menu, value string) {
	b.Until(fmt.Sprintf(`document.querySelector('%s option[value=%q]')`, menu, value))
	browser.Eval[bool](b, fmt.Sprintf(`(menu => (menu.value = %q, menu.dispatchEvent(new Event("change"))))(document.querySelector(%q))`, value, menu))
}

func TestThePageFindsAnyObjectAndLeadsToWhatItUses(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	db := stage.App{
		Name: "db", Container: "envFrom: [{secretRef: {name: db-password}}, {configMapRef: {name: tuning, optional: true}}]",
		Spec: "replicas: 2, serviceName: db, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]",
	}
	c.Apply(manifest(namespace("shop"), stage.App{Name: "web"}.As("Deployment"), stage.InNamespace("shop", manifest(
		stage.Object("v1", "Secret", "db-password", "stringData: {password: open-sesame}"), db.As("StatefulSet"), db.Service("ports: [{port: 5432}]"),
		stage.App{Name: "web"}.As("Deployment"), stage.App{Name: "zebra", Container: "resources: {requests: {cpu: 99}}"}.As("Deployment")))))
	b := browser.Open(t, servePage(c))
	b.Shows("#objects a", "zebra", "0/1 ready")
	b.Shows("#objects", "Not listed:")

	// A kind that is defined while the page is open.
	c.Apply(widgets)
	c.Apply(stage.Object("example.com/v1", "Widget", "gear", `status: {conditions: [{type: Ready, status: "False", reason: "<i>Jammed</i>"}]}`))
	b.Shows("#objects "+to("Widget.example.com", "default", "gear")+".unwell", "not Ready: <i>Jammed</i>")
	pick(b, "#of", "Widget.example.com")
	b.Until(countOf("#objects a") + " == 1")
	b.Click("#objects a")
	b.Shows("#view", "Widget gear created")
	b.Click("#tab-why")
	b.Shows(".why > li:not(.healthy)", "Jammed")
	pick(b, "#of", "Lease.coordination.k8s.io")
	b.Click("#objects " + to("Lease.coordination.k8s.io", "kube-node-lease", "node-1"))
	b.Shows("#view", "holderIdentity: node-1")

	for text, want := range map[string]int{"deploy WEB": 2, "shop/web deployment": 1, "app=db pod": 2, "clusterrole/cluster-admin": 1, "svc/db": 1, "ns/default": 1, "failing pod": 1, "no-such-thing": 0} {
		b.Click("#clear")
		b.Shows("#objects", "Not listed:")
		b.Type(text)
		b.Until(fmt.Sprintf("%s == %d && location.hash.includes(new URLSearchParams({q: %q}))", countOf("#objects a"), want, text))
	}
	b.Click("#clear")
	pick(b, "#in", "shop")
	b.Until(`[...document.querySelectorAll("#objects .where")].every(where => where.innerText.endsWith("shop"))`)
	b.Shows("#objects", "db StatefulSet")

	c.Minictl("node", "fail", "node-3", "--as", "disk-pressure")
	b.Shows("#failing-nodes", "1 failing")
	b.Click("#failing-nodes")
	b.Until(countOf("#objects a") + " == 1")
	b.Shows("#objects a", "node-3 Node disk-pressure")
	b.Click("#failing-pods")
	b.Shows("#objects a", "zebra-", "Pending")
	b.Holds(countOf("#objects a") + " == 1")

	choose(b, "StatefulSet.apps", "shop", "db", "related")
	b.Shows("#uses", "data-db-0", "data-db-1", "tuning ConfigMap · shop does not exist")
	b.Shows("#owns", "db-0", "db-1")
	b.Click("#uses " + to("Service", "shop", "db"))
	b.Click("#uses " + to("Pod", "shop", "db-1"))
	b.Shows("#owners", "db StatefulSet")
	b.Click("#uses " + to("Secret", "shop", "db-password"))
	b.Shows("#used-by", "db-0")
	b.Click("#tab-yaml")
	b.Shows("#view", "password: (hidden)")
	b.Lacks("#view", "b3Blbi1zZXNhbWU")
	b.Lacks("#view", "open-sesame")

	// Its past outlives its definition.
	then := testkit.Get(c, kube.Nodes, "", "node-3").ResourceVersion
	c.Minictl("delete", "crd", "widgets.example.com")
	b.Click("#clear")
	b.Lacks("#objects", "gear")
	browser.Eval[string](b, fmt.Sprintf("location.hash = %q", about("Widget.example.com", "default", "gear")+"&tab=yaml&at="+then))
	b.Shows("#objects", "gear")
	b.Shows("#view", "reason: <i>Jammed</i>")
}

func TestALargeClusterIsAHeatMapAndNoListIsCutInSilence(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: 200})
	c.Apply(manifest(stage.App{Name: "web", Spec: "replicas: 400"}.As("Deployment"),
		stage.App{Name: "huge", Spec: "replicas: 120", Container: "resources: {requests: {cpu: 99}}"}.As("Deployment")))
	for _, pod := range testkit.List(c, kube.Pods, "default", "app=web")[393:] {
		c.Minictl("annotate", "pod", pod.Name, "miniplane.dev/ready=false")
	}
	b := browser.Open(t, servePage(c))
	b.Until(countOf(".heat .cell") + " == 201 && document.querySelector('.heat .ailing')")
	b.Shows(".waiting", "120 pods without a node", "and 10 more")
	b.Shows("#summary", "520 pods 127 failing")
	b.Click("#all-pods")
	b.Shows("#objects", "100 of 520 shown")
	b.Click("#objects .more")
	b.Shows("#objects", "400 of 520 shown")

	choose(b, deployment, "default", "web", "related")
	b.Shows("#owns", "100 of 401 shown")
	b.Holds(countOf(`#owns .unwell[href*="kind=Pod"]`) + " == 7")

	b.Click("#tab-flow")
	b.Shows("#view", "earlier writes not shown")
	b.Until(`/Write (1,\d+) of \1/.test(document.getElementById("view").innerText)`)
	b.Click("#first")
	b.Shows("#view", "Write 1 of 1,", "Deployment web created")
}
