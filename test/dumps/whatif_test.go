package dumps

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

type finding struct {
	Kind, Name, Effect, When, Scenario string
	Seconds                            float64
	Lasting                            bool
	Pods                               []string
	Causes                             []struct{ Text, Fix string }
}

type answers struct {
	Findings  []finding
	Questions []struct {
		Topic, Name  string
		Alike, Short []string
	}
	Headroom []struct {
		Name, Limit string
		More        int
	}
	SpareNodes []string
}

func whatIf(t *testing.T, wantCode int, args ...string) (a answers) {
	t.Helper()
	out, code := miniplane(t, append([]string{"whatif", "-o", "json"}, args...)...)
	if err := json.Unmarshal([]byte(out), &a); err != nil || code != wantCode {
		t.Fatalf("exit code %d, %v:\n%s", code, err, out)
	}
	return a
}

func spread(name string, replicas int, podSpec string) stage.App {
	return stage.App{Name: name, Spec: fmt.Sprint("replicas: ", replicas), PodSpec: podSpec + `topologySpreadConstraints: [{maxSkew: 1,
		topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: ` + name + `}}}]`}
}

func withDisks(app stage.App) string {
	app.Spec += `, volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: gp3, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`
	return app.As("StatefulSet")
}

var zonalClass = stage.Object("storage.k8s.io/v1", "StorageClass", "gp3", "provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer")

const inZoneA = "nodeSelector: {topology.kubernetes.io/zone: zone-a}"

func sound() string {
	web, db := spread("web", 6, ""), spread("db", 3, "")
	web.Container = `resources: {requests: {cpu: "1"}}`
	return zonalClass + web.As("Deployment") + web.Budget("maxUnavailable: 2") + withDisks(db) + db.Budget("minAvailable: 2") +
		stage.App{Name: "agent"}.As("DaemonSet") + stage.App{Name: "batch", Simulate: "run-for=24h"}.Job()
}

func TestNothingIsFoundInASoundCluster(t *testing.T) {
	s := stage.With(t, cluster.Options{Nodes: 6})
	s.Apply(sound() + stage.Object("v1", "ResourceQuota", "pods", `spec: {hard: {requests.cpu: "9"}, scopes: [NotBestEffort]}`))
	a := whatIf(t, 0, dumpOf(t, s.Kubeconfig()))
	s.Want("findings", a.Findings, "[]")
	s.Want("headroom", a.Headroom, "[{web resourcequota/pods 3} {db  100}]")
	// Each zone needs a node for its disk, and the Job's pod would not be made again.
	if len(a.SpareNodes) < 2 || len(a.SpareNodes) > 3 {
		t.Errorf("these could go: %v", a.SpareNodes)
	}
}

func TestManifestsAreAskedAndAlikeNodesOnce(t *testing.T) {
	t.Parallel()
	a := whatIf(t, 0, saved(t, "sound.yaml", sound()), "--nodes=30", "--ask=node")
	covered := 0
	for _, q := range a.Questions[1:] {
		covered += 1 + len(q.Alike)
	}
	if len(a.Findings) > 0 || covered != 30 || len(a.Questions) > 15 {
		t.Errorf("%+v", a)
	}
	refused := strings.Replace(sound(), "maxSkew: 1", "maxSkew: 0", 1)
	if out, code := miniplane(t, "whatif", saved(t, "refused.yaml", refused)); code != 1 || !strings.Contains(out, "maxSkew: Invalid value") {
		t.Error(out)
	}
}

func TestEachPlantedWeaknessIsFoundAsByHand(t *testing.T) {
	s := stage.With(t, cluster.Options{Nodes: 6})
	zero, twice, thin := spread("zero", 3, ""), spread("twice", 3, ""), spread("thin", 6, "")
	tight := stage.App{
		Name: "tight", Spec: "replicas: 3", Container: `resources: {requests: {cpu: "5"}}`,
		PodSpec: "nodeSelector: {miniplane.dev/node-group: tight}, tolerations: [{key: tight}]",
	}
	s.Apply(sound() + stage.Object("miniplane.dev/v1", "NodeGroup", "tight", "spec: {replicas: 3, template: {taints: [{key: tight, effect: NoSchedule}]}}"))
	s.Apply(stage.App{Name: "single"}.As("Deployment") +
		stage.App{Name: "zoned", Spec: "replicas: 2", PodSpec: inZoneA}.As("Deployment") +
		stage.App{Name: "huddled", Spec: "replicas: 2", PodSpec: `affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
			[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: huddled}}}]}}`}.As("Deployment") +
		withDisks(stage.App{Name: "disk", Spec: "replicas: 1"}) +
		zero.As("Deployment") + zero.Budget("maxUnavailable: 0") +
		twice.As("Deployment") + twice.Budget("minAvailable: 1") + strings.Replace(twice.Budget("minAvailable: 1"), "name: twice", "name: again", 1) +
		thin.As("Deployment") + thin.Budget("maxUnavailable: 1") + tight.As("Deployment") +
		stage.App{Name: "bare"}.Pod("bare") + stage.App{Name: "broken", Simulate: "image-pull=fail"}.As("Deployment"))
	s.Skip(time.Minute)
	folder, page := t.TempDir(), filepath.Join(t.TempDir(), "answers.html")
	a := whatIf(t, 1, dumpOf(t, s.Kubeconfig()), "--scenarios", folder, "--html", page)

	planted := map[string]string{
		"single down": "one replica", "zoned down": "in one zone", "huddled down": "on one node", "disk down": "the disk of persistentvolumeclaim/data-disk-0 is in zone",
		"zero blocksDrain": "needs 3 healthy pods", "zero belowBudget": "than its budget", "twice blocksDrain": "several budgets", "thin belowBudget": "than its budget",
		"tight noRoom": "5 cpu free", "bare down": "without a controller", "broken down": "were not Ready",
	}
	var scenarios []string
	for _, f := range a.Findings {
		key := f.Name + " " + f.Effect
		cause, expected := planted[key]
		switch {
		case !expected:
			t.Errorf("this was not planted: %+v", f)
		case cause != "" && strings.Contains(fmt.Sprint(f.Causes), cause) && f.Causes[0].Fix != "":
			planted[key], scenarios = "", append(scenarios, f.Scenario)
		}
	}
	maps.DeleteFunc(planted, func(_, cause string) bool { return cause == "" })
	s.Want("not found", planted, "map[]")
	if out, _ := miniplane(t, append([]string{"sim"}, scenarios...)...); strings.Count(out, "  FAIL  ") != len(scenarios) || strings.Contains(out, "matched nothing") {
		t.Errorf("not each scenario shows its finding:\n%s", out)
	}
	if html := string(testkit.Must(os.ReadFile(page))(t)); !strings.Contains(html, "statefulset/disk") || strings.Contains(html, "<script") {
		t.Error(html)
	}
	checkByHand(s, a.Findings)
}

// checkByHand does to the cluster that was dumped what the questions did to copies of it.
func checkByHand(s stage.Stage, findings []finding) {
	named := func(when string, holds func(finding) bool) (names []string) {
		for _, f := range findings {
			if f.When == when && holds(f) {
				names = append(names, f.Name)
			}
		}
		return slices.Sorted(slices.Values(names))
	}
	apps := func(holds func(pods []*corev1.Pod) bool) []string {
		return slices.DeleteFunc(strings.Fields("bare db disk huddled single thin tight twice web zero zoned"), func(app string) bool { return !holds(s.Pods(app)) })
	}
	is := func(effect string) func(finding) bool { return func(f finding) bool { return f.Effect == effect } }
	agree := func(what string, got, byHand []string) {
		s.T.Helper()
		if !slices.Equal(got, byHand) || len(got) == 0 {
			s.T.Errorf("%s: whatif says %v, and by hand it is %v", what, got, byHand)
		}
	}
	agree("refused evictions", named("all nodes are drained in turn", is("blocksDrain")), apps(func(pods []*corev1.Pod) bool {
		_, err := s.TryMinictl(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "`+pods[0].Name+`"}}`,
			"create", "--raw", "/api/v1/namespaces/default/pods/"+pods[0].Name+"/eviction?dryRun=All", "-f", "-")
		return err != nil
	}))

	const when = "zone zone-a is lost"
	s.Fail(miniplanev1.FaultDown, stage.Names(testkit.List(s, kube.Nodes, "", "topology.kubernetes.io/zone=zone-a"))...)
	down := func(pods []*corev1.Pod) bool { return stage.Count(pods, stage.Ready) == 0 }
	passed := time.Duration(0)
	for _, at := range []time.Duration{2 * time.Minute, 5 * time.Minute, 8 * time.Minute} {
		s.Skip(at - passed)
		passed = at
		agree("down after "+at.String(), named(when, func(f finding) bool { return f.Effect == "down" && f.Seconds > at.Seconds() }), apps(down))
	}
	agree("without room", named(when, is("noRoom")), apps(func(pods []*corev1.Pod) bool {
		return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return strings.Contains(podstate.Condition(pod, corev1.PodScheduled).Message, "Insufficient")
		})
	}))
}

func TestTheAnswersSayThatNothingReplacesAnOperatorsPods(t *testing.T) {
	t.Parallel()
	out, code := miniplane(t, "whatif", fixture(t))
	for _, want := range []string{`shop/postgres/pg +down until its operator acts`, `nothing here would replace its pods`, `shop/pod/crashing +down already`} {
		if code != 1 || !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("exit code %d, without %q:\n%s", code, want, out)
		}
	}
}

func TestWhatHidesBehindALabelOrAnOwnerIsFound(t *testing.T) {
	s := stage.New(t)
	pg, ingress, slow := spread("pg", 3, ""), stage.App{Name: "ingress", PodSpec: inZoneA}, spread("slow", 3, "")
	slow.Container = "readinessProbe: {exec: {command: [a]}, initialDelaySeconds: 420}"
	s.Apply(pg.As("StatefulSet") + ingress.As("DaemonSet") + ingress.Service("ports: [{port: 80}]") + slow.As("Deployment") + slow.Budget("maxUnavailable: 1") +
		stage.Object("v1", "Service", "primary", "spec: {selector: {role: primary}, ports: [{port: 80}]}") +
		stage.Object("policy/v1", "PodDisruptionBudget", "leader", "spec: {selector: {matchLabels: {role: leader}}, maxUnavailable: 0}"))
	s.Minictl("label", "pod", "pg-2", "role=primary")
	s.Apply(stage.Object("v1", "ConfigMap", "broker", ""))
	for i, role := range []string{"follower", "follower", "leader"} {
		pod := s.Pod("pg-0").DeepCopy()
		pod.ObjectMeta = metav1.ObjectMeta{Namespace: pod.Namespace, Name: fmt.Sprint("broker-", i), Labels: map[string]string{"role": role}}
		pod.OwnerReferences = []metav1.OwnerReference{kube.ConfigMaps.ControllerRef(stage.Get(s, kube.ConfigMaps, "broker"))}
		pod.Spec.NodeName = fmt.Sprint("node-", i+1)
		testkit.Create(s, kube.Pods, pod)
	}
	s.Skip(8 * time.Minute)
	dump, found := dumpOf(t, s.Kubeconfig()), sets.New[string]()
	for _, f := range whatIf(t, 1, dump, "--ask=node,drain").Findings {
		if f.Effect == "blocksDrain" || f.Effect == "down" && f.Lasting {
			found.Insert(f.Kind + "/" + f.Name + " " + f.Effect)
		}
	}
	s.Want("lasting findings", sets.List(found), "[configmap/broker blocksDrain daemonset/ingress down service/primary down]")
}

func TestNodesThatAreLostInCompanyGetTheAnswersThatEachGetsAlone(t *testing.T) {
	s := stage.With(t, cluster.Options{Nodes: 20})
	sized := func(name string, replicas int) stage.App {
		return stage.App{Name: name, Spec: fmt.Sprint("replicas: ", replicas)}
	}
	strict, db, agent, slow := sized("strict", 9), sized("db", 5), stage.App{Name: "agent", PodSpec: "tolerations: [{operator: Exists}]"}, sized("slow", 1)
	slow.Simulate = "ready-after=40s"
	// One node of three may be lost, and two may not.
	roomy := stage.App{Name: "roomy", Spec: "replicas: 3", Container: `resources: {requests: {cpu: "5"}}`, PodSpec: "nodeSelector: {miniplane.dev/node-group: roomy}, tolerations: [{key: own}]"}
	tight := stage.App{Name: "tight", Spec: "replicas: 2", Container: roomy.Container, PodSpec: strings.Replace(roomy.PodSpec, "roomy", "tight", 1)}
	group := func(name string, size int) string {
		return stage.Object("miniplane.dev/v1", "NodeGroup", name, fmt.Sprintf("spec: {replicas: %d, template: {taints: [{key: own, effect: NoSchedule}]}}", size))
	}
	s.Apply(zonalClass + group("roomy", 4) + group("tight", 2))
	s.Apply(strict.As("Deployment") + strict.Budget("minAvailable: 9") + withDisks(db) + db.Budget("minAvailable: 5") + agent.As("DaemonSet") + agent.Service("ports: [{port: 80}]") +
		slow.As("Deployment") + roomy.As("Deployment") + tight.As("Deployment") + sized("pair", 2).As("Deployment") + stage.App{Name: "bare"}.Pod("bare"))
	for i := range 8 {
		s.Apply(sized(fmt.Sprint("app", i), 2+i).As("Deployment"))
	}
	s.Skip(time.Minute)
	dump := dumpOf(t, s.Kubeconfig())
	together, alone := whatIf(t, 1, dump, "--ask=node"), whatIf(t, 1, dump, "--ask=node", "--one-by-one")
	effects := sets.New(stage.Each(alone.Findings, func(f finding) string { return f.Name + " " + f.Effect })...)
	s.Want("findings", sets.List(effects), "[bare down db belowBudget slow down strict belowBudget tight noRoom]")
	if len(alone.Questions) < 19 {
		t.Errorf("%d questions are too few for a company", len(alone.Questions))
	}
	s.Want("findings in company", together.Findings, fmt.Sprint(alone.Findings))
	s.Want("questions in company", together.Questions, fmt.Sprint(alone.Questions))
}

func TestAskingNothingIsNoAnswer(t *testing.T) {
	t.Parallel()
	nodes := stage.Object("v1", "Node", "one", "") + stage.App{Name: "a"}.As("Deployment")
	if out, code := miniplane(t, "whatif", saved(t, "zoneless.yaml", nodes), "--ask=zone"); code != 1 || !strings.Contains(out, "nothing to ask") {
		t.Error(out)
	}
}
