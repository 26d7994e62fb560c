package insight

import (
	"strings"
	"testing"
	"time"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/browser"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestAnActionSaysWhatItHitsAndWhatCameOfIt(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	web := stage.App{Name: "web"}.As("Deployment")
	c.Apply(manifest(namespace("shop"), web, stage.InNamespace("shop", web), stage.App{Name: "db"}.As("StatefulSet"), stage.App{Name: "a"}.Pod("held")))
	c.Minictl("patch", "pod", "held", "-p", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	b := browser.Open(t, servePage(c))

	b.Click("#objects " + to(deployment, "shop", "web"))
	b.Shows("#title", "Deployment in namespace shop")
	b.Shows("#objects a[aria-current]", "shop")
	for _, scheme := range []string{"light", "dark"} {
		b.Prefer(scheme)
		for _, part := range []string{"#objects", "#title", "#summary"} {
			if got := contrast(b, part); got < 4.5 {
				t.Errorf("%s in %s has a contrast of %.1f", part, scheme, got)
			}
		}
	}
	b.Click("#scale")
	b.Shows("#notice.unchanged", "Deployment shop/web is at 1 already")

	choose(b, "Pod", "default", "db-0", "flow")
	first := testkit.Get(c, kube.Pods, "default", "db-0").UID
	b.Click("#delete")
	b.Shows("#replaced", "this is a new one")
	c.Settle()
	second := testkit.Get(c, kube.Pods, "default", "db-0").UID
	b.Click("#delete")
	b.Shows("#notice.failed", "Failed: Pod default/db-0 has been replaced")
	if pod := testkit.Get(c, kube.Pods, "default", "db-0"); second == first || pod.UID != second || pod.DeletionTimestamp != nil {
		t.Errorf("the pod was %s, then %s, and is now %+v", first, second, pod.ObjectMeta)
	}
	b.Click("#adopt")
	b.Click("#delete")
	b.Shows("#notice.done", "Pod default/db-0")

	choose(b, "Pod", "default", "held", "flow")
	b.Holds(`document.getElementById("notice").innerText == ""`)
	b.Click("#delete")
	b.Shows("#notice.done", "is marked for deletion")
	b.Click("#delete")
	b.Shows("#notice.unchanged", "Nothing changed: Pod default/held is terminating already")

	c.Minictl("cordon", "node-3")
	choose(b, "Node", "", "node-3", "why")
	b.Click("#recover")
	b.Shows("#notice.unchanged", "Node node-3 has no fault. It is cordoned")
}

func TestAFailedNodeIsShownAsTheCommandsShowIt(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	c.Apply(stage.App{Name: "a", Simulate: "run-for=1s", PodSpec: "nodeName: node-3"}.Pod("crasher"))
	b := browser.Open(t, servePage(c))
	choose(b, "Node", "", "node-1", "why")
	b.Shows(".why > .healthy", "node/node-1 is Ready")
	b.Click("#fail")
	b.Shows(".why > li:not(.healthy)", "partition", "minictl node recover node-1")
	c.Minictl("node", "fail", "node-2")
	if page, command := testkit.Get(c, kube.Nodes, "", "node-1"), testkit.Get(c, kube.Nodes, "", "node-2"); behaviour.Fault(page) != behaviour.Fault(command) {
		t.Errorf("the page gives %q, and the command %q", behaviour.Fault(page), behaviour.Fault(command))
	}
	c.Minictl("node", "recover", "node-2")

	b.Click("#skip-10m")
	b.Shows("#notice", "Skipped 10m")
	b.Click("#tab-flow")
	b.Shows("#view", "unreachable:NoExecute added", "unreachable:NoSchedule added")
	b.Holds(`!/No\w+ → No|no visible change/.test(document.getElementById("view").innerText)`)
	b.Click("#recover")
	b.Shows("#notice.done", "Recovered Node node-1 from partition.")
	b.Shows("#summary", "4 nodes 0 failing")

	b.Click("#tab-why")
	b.Press("#fault", "m")
	b.Click("#fail")
	b.Shows(".why > li:not(.healthy)", "memory-pressure", "minictl node recover node-1")

	c.Skip(time.Minute)
	choose(b, "Pod", "default", "crasher", "events")
	b.Until(`/Started .* ×[2-9] since 00:00:00/.test(document.getElementById("view").innerText)`)
	if told := c.Minictl("events"); strings.Contains(told, "<invalid>") || !strings.Contains(told, "crasher") {
		t.Errorf("minictl events prints:\n%s", told)
	}
}
