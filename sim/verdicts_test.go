package sim_test

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/sim"
)

// judged runs a scenario, and returns its table. Each of the lines must be in that, and no other FAIL.
func judged(t *testing.T, o sim.Options, lines ...string) string {
	t.Helper()
	out, err := run(t, o)
	failures := 0
	for _, line := range lines {
		failures += strings.Count(line, "FAIL")
		if !regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*")).MatchString(out) {
			t.Errorf("it lacks %q", line)
		}
	}
	if strings.Count(out, "FAIL") != failures || (err != nil) != (failures > 0) || out == "" {
		t.Errorf("want %d failures, and got the error %v", failures, err)
	}
	if t.Failed() {
		t.Log(out)
	}
	return out
}

// withShop saves a scenario whose first step applies three pods of one CPU each.
func withShop(t *testing.T, spec, steps, expect string) sim.Options {
	shop, err := filepath.Abs("testdata/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	list := func(lines string) string { return "[" + strings.ReplaceAll(strings.TrimSpace(lines), "\n", ",") + "]" }
	return sim.Options{Files: write(t, "s", "  {"+spec+", steps: "+list("{apply: "+shop+"}\n"+strings.TrimSpace(steps))+", expect: "+list(expect)+"}")}
}

func object(kind, name, spec string) string {
	version := map[string]string{"PodDisruptionBudget": "policy/v1", "HorizontalPodAutoscaler": "autoscaling/v2"}[kind]
	return "{apiVersion: " + cmp.Or(version, "miniplane.dev/v1") + ", kind: " + kind + ", metadata: {name: " + name + "}, spec: {" + spec + "}}"
}

const ofShop = "selector: {matchLabels: {app: shop}}, "

func applyLoad(points string) string {
	return "{apply: " + object("Load", "shop", ofShop+"points: ["+points+"]") + "}\n"
}

func applyBudget(spec string) string {
	return "{apply: " + object("PodDisruptionBudget", "shop", ofShop+spec) + "}\n"
}

func TestScenariosThatOnceGaveAFalseYes(t *testing.T) {
	for name, lines := range map[string][]string{
		"disk-keeps-its-zone":     {"ok    readyPods is always at most 0"},
		"zone-stays-down":         {"ok    readyPods is always at least 18"},
		"load-selects-nothing":    {"FAIL  the Load shop has pods: it never selected a pod: app=shpo"},
		"misspelt-selector":       {"FAIL…app=shpo matched nothing at any time"},
		"more-memory-than-a-node": {"FAIL  readyPods is always at least 3"},
		"recreate-has-downtime":   {"FAIL…at 5m readyPods was 0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			judged(t, sim.Options{Files: []string{"testdata/" + name + ".yaml"}}, lines...)
		})
	}
}

func TestNothingPassesByMatchingNothing(t *testing.T) {
	t.Parallel()
	judged(t, withShop(t, "duration: 3m", `
		{patch: {object: deployment/shop, with: {spec: {template: {metadata: {annotations: {miniplane.dev/cpu: 100m}}}}}}}
		{at: 1m, fail: {selector: zone=nowhere}}
		{at: 2m, apply: {apiVersion: v1, kind: Pod, metadata: {name: late, labels: {app: late}}, spec: {containers: [{name: a, image: a}]}}}
		{at: 2m, delete: {object: deployment/shop}}`, `
		{name: a, of: restarts, namespace: prod, atMost: 0}
		{name: b, of: readyNodes, selector: app=shop, atMost: 9}
		{name: c, of: servingPods, workload: sts/shop, atMost: 9}
		{name: d, of: cost, atMost: 1}
		{name: e, of: unmetCPU, atMost: 0}
		{name: f, of: timeAtMaxReplicas, atMost: 1m}
		{name: g, of: unavailableReplicas, selector: app=late, atMost: 0}
		{name: h, of: pendingPods, selector: app=late, atMost: 0, until: 1m}
		{name: i, of: cpuUtilization, atMost: 50, from: 150s}
		{name: j, of: readyPods, selector: app=late, atMost: 0, sometime: true, from: 130s}
		{name: gone, of: pods, workload: deploy/shop, atMost: 0, from: 2m}`),
		"FAIL  a: namespace prod matched nothing at any time", "FAIL  b: app=shop matched nothing at any time: no node",
		"FAIL  c: statefulset/shop matched nothing", "FAIL  d: …pricePerHour", "FAIL  e: …no Load", "FAIL  f: …no HorizontalPodAutoscaler",
		"FAIL  g: …no workload", "FAIL  h: app=late matched nothing until 1m", "FAIL  i: it matched nothing from 2m30s on", "FAIL  j: ",
		"ok    gone", "FAIL  a step finds its nodes: no node matches zone=nowhere")
}

func TestADeadNodeStopsServingAtOnce(t *testing.T) {
	t.Parallel()
	judged(t, withShop(t, "duration: 9m", applyLoad(`{at: 0s, cpu: 1500m}`)+`{at: 1m, fail: {node: node-1, as: down}}`, `
		{of: servingPods, atLeast: 3, until: 59s}
		{of: servingPods, atLeast: 2, atMost: 2, from: 1m, until: 6m}
		{of: readyPods, atLeast: 3, until: 100s}
		{of: unavailableReplicas, workload: deployment/shop, atLeast: 1, atMost: 1, from: 1m, until: 6m}
		{of: unavailableReplicas, atMost: 0, from: 8m}
		{of: unmetCPU, atLeast: 0.5, atMost: 0.5, from: 1m, until: 100s}
		{of: unmetCPU, selector: app=shop, atMost: 0, from: 130s}
		{name: whole, of: servingPods, atLeast: 3}`),
		"FAIL  whole: at 1m servingPods was 2; pod shop-… is lost with node node-1")
}

func TestTheSummaryTellsOfUnmetDemandEvenBetweenSamples(t *testing.T) {
	t.Parallel()
	judged(t, withShop(t, "duration: 10m, sampleEvery: 5m", applyLoad(`{at: 0s, cpu: 1500m}, {at: 61s, cpu: 1500m}, {at: 62s, cpu: "100"}, {at: 63s, cpu: 1500m}`), `
		{of: cpuUtilization, atLeast: 50%, atMost: 51, from: 2m}`), "Unmet CPU demand …up to 97 cores")
}

func TestAFieldIsComparedAndAnAutoscalersTimeAtItsMaximumIsMeasured(t *testing.T) {
	t.Parallel()
	hpa := object("HorizontalPodAutoscaler", "shop", `scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}, maxReplicas: 6,`+
		` metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 10}}}]`)
	o := withShop(t, `duration: 5m, compare: {object: hpa/shop, field: "spec.metrics[0].resource.target.averageUtilization", values: [30, 70]}`,
		applyLoad(`{at: 0s, cpu: "2"}`)+"{apply: "+hpa+"}", `{name: roomy, of: timeAtMaxReplicas, selector: app=shop, atMost: 1m}`)
	judged(t, o, "averageUtilization=30)\n  FAIL  roomy: at 1m… went above 1m; deployment/shop is at its maximum", "averageUtilization=70)\n  ok    roomy")

	o = withShop(t, "duration: 1h, nodes: 0, sampleEvery: 1h", "{apply: "+object("NodeGroup", "pool", `replicas: 1, pricePerHour: "9"`)+"}", "")
	o.Compare = []string{"nodegroup/pool:spec.pricePerHour=0.40", "nodegroup/pool:spec.pricePerHour=2"}
	judged(t, o, "Cost … 0.40 … 2.00")
	for compare, want := range map[string]string{
		"deployment/shpo:spec.replicas=1":                         "no step applies deployment/shpo",
		"deployment/shop:spec.replica=1":                          "replica",
		"deployment/shop:spec.template.spec.containers[1].name=a": "a list of 1 item has no item",
	} {
		o.Compare = []string{compare}
		if _, err := run(t, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", compare, err, want)
		}
	}
}

func TestAFaultBySelectorHoldsForLaterNodesUntilItIsRecovered(t *testing.T) {
	t.Parallel()
	const zone = "selector: topology.kubernetes.io/zone=zone-a"
	judged(t, withShop(t, "duration: 6m", `
		{at: 1m, fail: {`+zone+`, as: down}}
		{at: 2m, patch: {object: nodegroup/node, with: {spec: {replicas: 4}}}}
		{at: 4m, recover: {`+zone+`}}
		{at: 5m, patch: {object: nodegroup/node, with: {spec: {replicas: 7}}}}`, `
		{of: nodes, `+zone+`, atLeast: 2, from: 2m}
		{of: readyNodes, `+zone+`, atMost: 0, from: 2m, until: 239s}
		{of: readyNodes, `+zone+`, atLeast: 3, from: 5m}`))
}

const slowStart = `{patch: {object: deployment/shop, with: {spec: {template: {metadata: {annotations: {miniplane.dev/start-after: 20s}}}}}}}` + "\n"

func TestADrainKeepsToBudgets(t *testing.T) {
	t.Parallel()
	const all, up = `{at: 2m, drain: {selector: miniplane.dev/node-group, uncordonAfter: 0s}}`, `{name: up, of: servingPods, atLeast: 2, from: 100s}`
	judged(t, withShop(t, "duration: 6m", slowStart+all, up), "FAIL  up: at 2m5s servingPods was 1")
	judged(t, withShop(t, "duration: 6m", slowStart+applyBudget("maxUnavailable: 1")+all, up), "ok    up")
	judged(t, withShop(t, "duration: 2m", applyBudget("maxUnavailable: 0")+`{at: 1m, drain: {node: node-2}}`, ""),
		"FAIL  the drain of node-2 finishes: at 2m pod shop-… stays on node node-2: The disruption budget shop needs 3")
	judged(t, withShop(t, "duration: 2m", applyBudget("maxUnavailable: 0")+`{at: 1m, drain: {node: node-2, mayBlock: true}}`, `{of: servingPods, atLeast: 3}`))
	judged(t, withShop(t, "duration: 2m", `{at: 1m, drain: {selector: miniplane.dev/node-group}}`, `{of: pendingPods, atLeast: 3, from: 90s}`))
}

func TestAnUpgradeReplacesEachNodeInItsZone(t *testing.T) {
	t.Parallel()
	for settings, bounds := range map[string]string{"maxSurge: 1": "atLeast: 4, atMost: 5", "maxSurge: 50%, maxUnavailable: 1": "atLeast: 3, atMost: 6", "maxSurge: 0, maxUnavailable: 2": "atLeast: 2, atMost: 4"} {
		_, most, _ := strings.Cut(bounds, "atMost")
		judged(t, withShop(t, "duration: 8m, nodes: 4", applyBudget("maxUnavailable: 1")+`
			{patch: {object: nodegroup/node, with: {spec: {provisioningTime: 30s, template: {labels: {image: new}}}}}}
			{at: 1m, upgrade: {nodeGroup: node, `[1:]+settings+`}}`, `
			{of: servingPods, atLeast: 2}
			{of: nodes, `+bounds+`}
			{of: nodes, sometime: true, atLeast`+most+`}
			{of: nodes, selector: image!=new, atMost: 0, from: 7m}
			{of: nodes, selector: "image=new,topology.kubernetes.io/zone=zone-a", atLeast: 2, atMost: 2, from: 7m}
			{of: nodes, atLeast: 4, atMost: 4, from: 7m}`))
	}
	judged(t, withShop(t, "duration: 2m", `
		{patch: {object: nodegroup/node, with: {spec: {outOfStock: true}}}}
		{at: 1m, upgrade: {nodeGroup: node}}`, ""), "FAIL  the upgrade of node finishes: at 2m a new node has not arrived")
}

func TestTheReportSaysHowAHistoryWasRead(t *testing.T) {
	t.Parallel()
	history, _ := filepath.Abs(examples + "shop-traffic.csv")
	judged(t, withShop(t, "duration: 1m", "{load: {name: shop, selector: app=shop, history: "+history+"}}", ""), `cpu: "CPU usage"…cores`)
}

func TestAChangeWhoseTimeIsLeftOutStillShowsItsGap(t *testing.T) {
	t.Parallel()
	judged(t, withShop(t, "duration: 1m", `{patch: {object: deployment/shop, with: {spec: {strategy: {type: Recreate, rollingUpdate: null}, template: {metadata: {labels: {v: b}}}}}}}`,
		`{name: up, of: servingPods, atLeast: 1}`), "FAIL  up: at 0s")
}

func TestPodsThatAreCutOffOrGoneMeetNothing(t *testing.T) {
	t.Parallel()
	judged(t, withShop(t, "duration: 3m", applyLoad(`{at: 0s, cpu: 1500m}`)+`{at: 1m, fail: {node: node-1}}
		{at: 90s, delete: {object: deployment/shop}}`, `
		{name: a, of: servingPods, atLeast: 3, until: 1m}
		{name: b, of: unavailableReplicas, atMost: 0, from: 2m}
		{name: c, of: cpuUtilization, atLeast: 10}`), "FAIL  a: at 1m", "FAIL  b: it matched nothing from 2m on", "FAIL  c: at 1m30s cpuUtilization was 0%")
}

func TestAUseThatNothingTellsIsNoUtilization(t *testing.T) {
	t.Parallel()
	judged(t, withShop(t, "duration: 1m", "", `{name: a, of: cpuUtilization, atMost: 80}`), "FAIL  a: …matched nothing")
}

func TestAPeakOfMemoryBetweenTwoChecksKills(t *testing.T) {
	t.Parallel()
	judged(t, withShop(t, "duration: 1m", applyLoad(`{at: 0s, memory: 1Gi}, {at: 32s, memory: 1Gi}, {at: 33s, memory: 9Gi}, {at: 34s, memory: 1Gi}`)+
		`{patch: {object: deployment/shop, with: {spec: {template: {spec: {containers: [{name: shop, resources: {limits: {memory: 2Gi}}}]}}}}}}`,
		`{of: restarts, atLeast: 3, from: 50s}`))
}

func TestAPeakThatRequestsMakeBetweenTwoSamplesIsSeen(t *testing.T) {
	const server = "{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}, spec: {containers: [{name: c, image: registry.k8s.io/hpa-example, resources: {requests: {cpu: 200m}}}]}}"
	const service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}"
	const client = `{apiVersion: v1, kind: Pod, metadata: {name: client}, spec: {containers: [{name: c, image: busybox,
		command: [sh, -c, "sleep 600; timeout 35 sh -c 'while sleep 0.05; do wget -qO- web; done'; sleep 9999"]}]}}`
	spec := "  {duration: 1h, sampleEvery: 1h, steps: [{apply: [" + strings.ReplaceAll(server+","+service+","+client, "\n\t\t", " ") + "]}], expect: [{of: cpuUtilization, selector: app=web, atMost: 80}]}"
	judged(t, sim.Options{Files: write(t, "s", spec)}, "FAIL…at 10m…cpuUtilization was")
}

func TestAnAutoscalerThatNeverWorkedIsNotWellTuned(t *testing.T) {
	t.Parallel()
	hpa := object("HorizontalPodAutoscaler", "shop", `scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shpo}, maxReplicas: 6`)
	judged(t, withShop(t, "duration: 1m", "{apply: "+hpa+"}", `{name: a, of: timeAtMaxReplicas, atMost: 0s}`), `FAIL  a: the HorizontalPodAutoscaler shop never worked: …"shpo" not found`)
}

func TestAComparedValueTakesEffectOrSaysThatItHasNot(t *testing.T) {
	t.Parallel()
	const sized = `{patch: {object: nodegroup/node, with: {spec: {pricePerHour: "1", template: {capacity: {cpu: 8}, allocatable: {cpu: 7}}}}}}` + "\n"
	const compare, all = `duration: 5m, compare: {object: nodegroup/node, field: spec, values: [{pricePerHour: "12", template: {capacity: {cpu: 1500m}}}]}`, `{name: all, of: readyPods, atLeast: 3, from: 4m}`
	judged(t, withShop(t, compare, sized, all), "Cost … 3.00", "FAIL  the compared template is used")
	judged(t, withShop(t, compare, sized+`{at: 1m, upgrade: {nodeGroup: node}}`, all), "FAIL  all: …Insufficient cpu")
}

func TestANodeKeepsItsPriceUntilItIsReplaced(t *testing.T) {
	t.Parallel()
	judged(t, withShop(t, "duration: 1h, sampleEvery: 1h", "{apply: "+object("NodeGroup", "pool", `replicas: 1, pricePerHour: "1"`)+`}
		{at: 30m, patch: {object: nodegroup/pool, with: {spec: {pricePerHour: "9", template: {capacity: {cpu: 64}}}}}}`, ""), "Cost … 1.00", "Free, without a price … node")
}

func TestTheAutoscalerLeavesAnUpgradesSurgeAlone(t *testing.T) {
	t.Parallel()
	judged(t, withShop(t, "duration: 20m, settings: {scale-down-unneeded-time: 30s, scale-down-delay-after-add: 0s}", `
		{patch: {object: nodegroup/node, with: {spec: {autoscaling: {min: 3, max: 6}}}}}
		{patch: {object: deployment/shop, with: {spec: {template: {metadata: {annotations: {miniplane.dev/stop-after: 2m}}, spec: {terminationGracePeriodSeconds: 300}}}}}}
		{at: 1m, upgrade: {nodeGroup: node}}
		{at: 15m, patch: {object: nodegroup/node, with: {spec: {autoscaling: {min: 1}}}}}`, `
		{of: nodes, atLeast: 3, until: 15m}
		{of: nodes, atMost: 2, from: 20m}`))
}
