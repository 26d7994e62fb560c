package dumps

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// rack is a node like no other. Of twenty in one zone, n00 and n04 are lost in one company.
type rack struct{ name, zone, labels, spec, size string }

func (r rack) String() string {
	size := cmp.Or(r.size, "cpu: 8, memory: 32Gi") + ", pods: 110"
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Node, metadata: {name: %[1]s, labels: {kubernetes.io/hostname: %[1]s, rack: r%[1]s, topology.kubernetes.io/zone: %s, %s}}, spec: {%s},\n"+
		"status: {capacity: {%[5]s}, allocatable: {%[5]s}, conditions: [{type: Ready, status: 'True'}]}}\n", r.name, cmp.Or(r.zone, "a"), r.labels, r.spec, size)
}

func racks(special ...rack) (text string) {
	for i := range 20 {
		if name := fmt.Sprintf("n%02d", i); !slices.ContainsFunc(special, func(r rack) bool { return r.name == name }) {
			text += rack{name: name}.String()
		}
	}
	for _, r := range special {
		text += r.String()
	}
	return text
}

// member is a running pod, from which the dump makes up its owner.
type member struct{ kind, owner, node, labels, spec, requests, ready string }

func (m member) String() string {
	ready := cmp.Or(m.ready, "True")
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %[1]s-%[3]d, namespace: default, creationTimestamp: '2026-01-01T00:00:00Z', labels: {app: %[1]s, %[4]s},\n"+
		"ownerReferences: [{apiVersion: apps/v1, kind: %[5]s, name: %[1]s, uid: %[1]s, controller: true}]},\n"+
		"spec: {nodeName: %[2]s, containers: [{name: c, image: a, resources: {requests: {%[6]s}}}], %[7]s},\n"+
		"status: {phase: Running, startTime: '2026-01-01T00:00:00Z', conditions: [{type: Ready, status: '%[8]s'}],\n"+
		"containerStatuses: [{name: c, image: a, ready: %[9]t, started: true, state: {running: {startedAt: '2026-01-01T00:00:00Z'}}}]}}\n",
		m.owner, m.node, map[bool]int{false: 1}[ready == "True"], m.labels, cmp.Or(m.kind, "ReplicaSet"), m.requests, m.spec, ready, ready == "True")
}

func members(all ...member) string { return strings.Join(stage.Each(all, member.String), "") }

func TestACompanyHidesNoHarmAndMakesNoneUp(t *testing.T) {
	big, onBig, dedicated := "pool: big", "nodeSelector: {pool: big}", "taints: [{key: own, effect: NoExecute}]"
	db := member{kind: "StatefulSet", owner: "db", node: "n04", labels: "part: shop"}
	var smallZone []rack
	var tenants string
	for i := range 5 {
		smallZone = append(smallZone, rack{name: fmt.Sprint("z", i), zone: "b", spec: dedicated})
		tenants += member{owner: fmt.Sprint("app", i), node: fmt.Sprint("z", i), spec: "tolerations: [{key: own, operator: Exists}]"}.String()
	}
	for i := range 35 { // which are alike, and make the companies large
		tenants += fmt.Sprintf("---\n{apiVersion: v1, kind: Node, metadata: {name: m%d, labels: {topology.kubernetes.io/zone: a}},\n"+
			"status: {capacity: {cpu: 8, memory: 32Gi, pods: 110}, conditions: [{type: Ready, status: 'True'}]}}\n", i)
	}
	prefers := func(nodes string) string {
		return "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [" + nodes + "]}}"
	}
	on := func(node string, weight int) string {
		return fmt.Sprintf("{weight: %d, preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}}", weight, node)
	}
	for name, tc := range map[string]struct{ dump, want string }{
		"the replacement of an unready pod has no room": {racks(rack{name: "n00", labels: big}, rack{name: "n04", labels: big}) + members(
			member{owner: "app", node: "n00", spec: onBig, requests: "cpu: 6", ready: "False"}, member{owner: "app", node: "n04", spec: onBig, requests: "cpu: 6"},
			member{owner: "web", node: "n00"}), "app noRoom"},
		"another loss frees an exceeded quota": {racks() + members(member{owner: "app", node: "n00"}, db, member{owner: "other", node: "n01"}) +
			stage.Object("v1", "ResourceQuota", "q", "spec: {hard: {pods: 2}}"), "app down for good"},
		"the emptiest node refuses the pod": {racks(rack{name: "n04", labels: "kubernetes.io/os: windows", size: "cpu: 64, memory: 256Gi"}) +
			member{owner: "app", node: "n00", spec: "os: {name: linux}", requests: "cpu: 2, memory: 4Gi"}.String(), "app down for good"},
		"the pod overfills the node that takes it": {racks() +
			stage.App{Name: "hog", Simulate: "memory=14Gi ready-after=30s", Container: "resources: {requests: {memory: 1Gi}}", PodSpec: prefers(on("n00", 100) + ", " + on("n04", 50))}.As("Deployment") +
			stage.App{Name: "victim", Simulate: "memory=22Gi", PodSpec: prefers(on("n04", 100))}.As("Deployment"), "victim down"},
		"a budget is over a workload that heals and one that does not": {racks() + members(member{owner: "app", node: "n00", labels: "part: shop"}, db) +
			stage.Object("policy/v1", "PodDisruptionBudget", "shop", "spec: {minAvailable: 2, selector: {matchLabels: {part: shop}}}"), "app belowBudget"},
		"most of a small zone is in the company": {racks(smallZone...) + tenants, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := filepath.Join(t.TempDir(), "dump.yaml")
			testkit.Check(t, os.WriteFile(file, []byte(tc.dump), 0o600))
			var ofN00 []string
			findings := whatIf(t, 1, file, "--ask=node").Findings
			for _, f := range findings {
				if text := f.Name + " " + f.Effect; f.When == "node n00 is lost" {
					ofN00 = append(ofN00, text+map[bool]string{true: " for good"}[f.Lasting && f.Effect != "noRoom"])
				}
			}
			if tc.want == "" && (len(findings) != 5 || slices.ContainsFunc(findings, func(f finding) bool { return f.Lasting })) || tc.want != "" && !slices.Contains(ofN00, tc.want) {
				t.Errorf("wanted %q among %+v", tc.want, findings)
			}
		})
	}
}
