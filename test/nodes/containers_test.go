package nodes

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const s = time.Second

// A moment is a pod's summary some time after the moment before.
type moment struct {
	after time.Duration
	want  string
}

func TestContainersLiveAsTheirAnnotationsSay(t *testing.T) {
	const (
		unready  = "Running app=running"
		creating = "Pending app=ContainerCreating"
		sidecar  = "{name: side, restartPolicy: Always"
	)
	for name, tc := range map[string]struct {
		annotations, spec string
		story             []moment
		events            []string
	}{
		"C1 a plain pod runs at once, and on": {"", "", []moment{{0, healthy}, {60 * s, healthy}}, []string{
			"Normal Scheduled: Successfully assigned default/p to node-1", `Normal Pulling: Pulling image "app:1"`, "Normal Pulled",
			"Normal Created: Created container: app", "Normal Started: Started container app",
		}},
		"C1 under Never it succeeds after a second": {"", "restartPolicy: Never", []moment{{0, healthy}, {s, "Succeeded app=Completed(0)"}}, nil},
		"C1 one failure under Never fails the pod when all have ended": {`exit-code: "2", b.run-for: 5s`, "restartPolicy: Never, containers: [{}, {name: b}]",
			[]moment{{s, "Running app=Error(2) b=running/ready"}, {4 * s, "Failed app=Error(2) b=Completed(0)"}}, nil},
		"C1 OnFailure restarts a failure": {`exit-code: "1"`, "restartPolicy: OnFailure", []moment{{s, healthy + "+1"}}, nil},
		"C1 OnFailure lets a success be":  {"", "restartPolicy: OnFailure", []moment{{s, "Succeeded app=Completed(0)"}}, nil},
		"C1 Always restarts a success":    {"run-for: 5s", "", []moment{{4 * s, healthy}, {s, healthy + "+1"}}, []string{`Normal Pulled: Container image "app:1" already present`}},
		"C3 it takes time to start and to get ready": {"start-after: 5s, ready-after: 7s", "",
			[]moment{{4 * s, creating}, {s, unready}, {6 * s, unready}, {s, healthy}}, nil},
		"C4 init containers run in turn": {"a.run-for: 5s, b.run-for: 5s", "initContainers: [{name: a}, {name: b}]", []moment{
			{0, "Pending a=running b=PodInitializing app=PodInitializing"},
			{5 * s, "Pending a=Completed(0)/ready b=running app=PodInitializing"},
			{5 * s, "Running a=Completed(0)/ready b=Completed(0)/ready app=running/ready"},
		}, nil},
		"C4 a failed init container is retried": {`a.exit-code: "1"`, "initContainers: [{name: a}]",
			[]moment{{0, "Pending a=CrashLoopBackOff+1 app=PodInitializing"}, {10 * s, "Pending a=CrashLoopBackOff+2 app=PodInitializing"}}, nil},
		"C4 under Never it fails the pod": {`a.exit-code: "1"`, "restartPolicy: Never, initContainers: [{name: a}]", []moment{{0, "Failed a=Error(1) app=PodInitializing"}}, nil},
		"C5 a sidecar starts first and does not delay the end": {"", "restartPolicy: Never, initContainers: [" + sidecar + ", startupProbe: {tcpSocket: {port: 1}, initialDelaySeconds: 5}}]",
			[]moment{{4 * s, "Pending side=running app=PodInitializing"}, {s, "Running side=running/ready app=running/ready"}, {s, "Succeeded side=Error(143) app=Completed(0)"}}, nil},
		"C5 a sidecar restarts under Never": {"run-for: 1h, side.run-for: 5s", "restartPolicy: Never, initContainers: [" + sidecar + "}]",
			[]moment{{5 * s, "Running side=running/ready+1 app=running/ready"}}, nil},
		"C6 ten good minutes reset the back-off": {"run-for: 10m", "", []moment{{30 * time.Minute, healthy + "+3"}}, nil},
		"C7 readiness waits for its delay and its successes": {"", "containers: [{readinessProbe: {tcpSocket: {port: 1}, initialDelaySeconds: 5, periodSeconds: 2, successThreshold: 3}}]",
			[]moment{{8 * s, unready}, {s, healthy}}, nil},
		"C7 failed readiness restarts nothing": {`ready: "false"`, "", []moment{{5 * time.Minute, unready}}, []string{"Warning Unhealthy: Readiness probe failed"}},
		"C7 the third liveness failure kills": {`live: "false"`, "", []moment{{19 * s, healthy}, {s, healthy + "+1"}},
			[]string{"Warning Unhealthy: Liveness probe failed", "Normal Killing: Container app failed liveness probe, will be restarted"}},
		"C7 a startup probe holds the others back": {`live: "false"`, "containers: [{startupProbe: {tcpSocket: {port: 1}, failureThreshold: 6}}]",
			[]moment{{49 * s, unready}, {s, unready + "+1"}}, []string{"Normal Killing: Container app failed startup probe"}},
		"C9 memory over the limit is OOMKilled":           {"memory: 65Mi", "restartPolicy: Never, containers: [{resources: {limits: {memory: 64Mi}}}]", []moment{{0, "Failed app=OOMKilled(137)"}}, nil},
		"C9 memory at the limit and CPU above it are not": {`memory: 64Mi, cpu: "4"`, "containers: [{resources: {limits: {memory: 64Mi, cpu: 1}}}]", []moment{{60 * s, healthy}}, nil},
		"C10 a failed pull backs off": {"image-pull: fail", "", []moment{
			{0, "Pending app=ErrImagePull"}, {9 * s, "Pending app=ImagePullBackOff"}, {s, "Pending app=ErrImagePull"},
			{19 * s, "Pending app=ImagePullBackOff"}, {s, "Pending app=ErrImagePull"},
		}, []string{"Warning Failed: Error: ErrImagePull", `Normal BackOff: Back-off pulling image "app:1"`}},
		"C10 a name that is none": {"", "containers: [{image: 'Not::Valid'}]", []moment{{0, "Pending app=InvalidImageName"}}, nil},
		"C10 policy Never":        {"image-pull: fail", "containers: [{imagePullPolicy: Never}]", []moment{{0, "Pending app=ErrImageNeverPull"}}, nil},
		"C13 too large for its node": {"", "nodeName: node-1, " + wants("9"), []moment{{0, "Failed OutOfcpu"}},
			[]string{"Warning OutOfcpu: Node didn't have enough resource: cpu, requested: 9000, used: 0, capacity: 8000"}},
		"C13 on a node that it does not select": {"", "nodeName: node-1, nodeSelector: {a: b}", []moment{{0, "Failed NodeAffinity"}}, nil},
		"C14 the active deadline fails it":      {"", "activeDeadlineSeconds: 30", []moment{{29 * s, healthy}, {s, "Failed DeadlineExceeded app=Error(143)"}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := oneNode(t)
			w.run("p", tc.annotations, tc.spec)
			for _, m := range tc.story {
				w.after(m.after, "p", m.want)
			}
			for _, event := range tc.events {
				w.said("p", event)
			}
		})
	}
}

func TestCrashLoopBacksOffUpToFiveMinutes(t *testing.T) { // C6, C16
	w := oneNode(t)
	first := w.run("p", `run-for: 0s, exit-code: "1"`, "")
	for i, wait := range []time.Duration{10 * s, 20 * s, 40 * s, 80 * s, 160 * s, 300 * s, 300 * s} {
		w.after(wait-s, "p", fmt.Sprintf("Running app=CrashLoopBackOff+%d", i+1))
		status := w.pod("p").Status.ContainerStatuses[0]
		equal(t, "message", status.State.Waiting.Message, fmt.Sprintf("back-off %s restarting failed container=app pod=p_default(%s)", wait, first.UID))
		equal(t, "last exit code", status.LastTerminationState.Terminated.ExitCode, 1)
		w.Skip(s)
	}
	equal(t, "the address stays", w.pod("p").Status.PodIP, first.Status.PodIP)
	equal(t, "repeats are counted", w.said("p", "Warning BackOff: Back-off restarting failed container app").Count > 1, true)
}

func TestConditionsTellHowFarAPodHasCome(t *testing.T) { // C2
	w := oneNode(t)
	pod := w.run("p", "a.run-for: 5s, run-for: 5s", "restartPolicy: Never, initContainers: [{name: a}], readinessGates: [{conditionType: example.com/ok}]")
	equal(t, "sandbox", condition(pod, corev1.PodReadyToStartContainers), "True")
	equal(t, "initialized", condition(pod, corev1.PodInitialized), "False ContainersNotInitialized: containers with incomplete status: [a]")
	equal(t, "ready", condition(pod, corev1.PodReady), "False ContainersNotReady: containers with unready status: [app]")
	equal(t, "host address", pod.Status.HostIP, w.node("node-1").Status.Addresses[0].Address)
	equal(t, "start and generation", fmt.Sprint(pod.Status.StartTime.Time.Equal(w.Now()), pod.Status.ObservedGeneration), "true 1")

	w.Skip(5 * s)
	equal(t, "containers", condition(w.pod("p"), corev1.ContainersReady), "True")
	mentions(t, condition(w.pod("p"), corev1.PodReady), "False ReadinessGatesNotReady")
	w.edit("p", func(p *corev1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: "example.com/ok", Status: corev1.ConditionTrue})
	}, "status")
	equal(t, "with the gate open", condition(w.pod("p"), corev1.PodReady), "True")
	w.Skip(5 * s)
	equal(t, "at the end", condition(w.pod("p"), corev1.PodReady), "False PodCompleted")
}

func TestChangesToALivePodActAtOnce(t *testing.T) { // C3, C7
	w := oneNode(t)
	before := w.run("p", "", "").Status.ContainerStatuses[0]
	w.annotate("p", "ready", "false")
	w.after(0, "p", "Running app=running")
	w.annotate("p", "ready", "")
	w.after(0, "p", healthy)
	w.edit("p", func(p *corev1.Pod) { p.Spec.Containers[0].Image = "app:2" })
	w.after(0, "p", healthy+"+1")
	after := w.pod("p").Status.ContainerStatuses[0]
	equal(t, "image and new ID", fmt.Sprint(after.Image, after.ContainerID != before.ContainerID), "app:2true")

	w.run("probed", "", "containers: [{readinessProbe: {tcpSocket: {port: 1}}}]")
	w.annotate("probed", "ready", "false")
	w.after(19*s, "probed", healthy)
	w.after(s, "probed", "Running app=running")

	w.run("stuck", "image-pull: fail", "")
	w.annotate("stuck", "image-pull", "")
	w.after(0, "stuck", healthy)

	w.edit("p", func(p *corev1.Pod) {
		p.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: "debug", Image: "debug"}}}
	}, "ephemeralcontainers")
	mentions(t, w.logs("p", "container=debug"), "started container debug")
}

func TestBadAnnotationsAreRefusedWithTheValidOnes(t *testing.T) {
	w := oneNode(t)
	for annotations, want := range map[string]string{
		"redy: x":          `supported values: "miniplane.dev/start-after"`,
		"run-for: soon":    "must be a duration",
		`exit-code: "256"`: "from 0 to 255",
		"nope.cpu: 1m":     `supported values: "app"`,
	} {
		_, err := kube.For(w.Client, kube.Pods).Create(t.Context(), newPod(t, "p", annotations, ""))
		mentions(t, err, want)
	}
	mentions(t, w.Cluster.Cluster.ApplyYAML(t.Context(), "{apiVersion: v1, kind: Node, metadata: {name: x, annotations: {miniplane.dev/fault: fire}}}"), `"partition", "down"`)
}

func TestPodWaitsForWhatItRefersTo(t *testing.T) { // C11, C12
	w := oneNode(t)
	waiting := func(name string) string { return w.pod(name).Status.ContainerStatuses[0].State.Waiting.Message }
	w.run("env", "", `containers: [{env: [{name: A, valueFrom: {configMapKeyRef: {name: c, key: k}}}, {name: B, value: "$(A)-$$(A)-$(C)"},
		{name: C, valueFrom: {secretKeyRef: {name: none, key: k, optional: true}}}]}]`)
	w.after(0, "env", "Pending app=CreateContainerConfigError")
	equal(t, "without the ConfigMap", waiting("env"), `configmap "c" not found`)
	w.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}")
	equal(t, "without the key", waiting("env"), "couldn't find key k in ConfigMap default/c")
	w.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: first}}")
	w.after(0, "env", healthy)
	w.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: second}}")
	equal(t, "variables are fixed at the start", w.sh("env", `echo "$B" ${C-unset}`), "first-$(A)-$(C) unset")

	pod := w.run("files", "", "containers: [{volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v, secret: {secretName: x}}]")
	equal(t, "no address yet", summary(pod)+pod.Status.PodIP, "Pending app=ContainerCreating")
	w.said("files", `Warning FailedMount: MountVolume.SetUp failed for volume "v" : secret "x" not found`)
	for _, content := range []string{"first", "second"} {
		w.Apply("{apiVersion: v1, kind: Secret, metadata: {name: x}, stringData: {k: " + content + "}}")
		equal(t, "files follow edits", w.sh("files", "cat /v/k"), content)
	}
}

func TestKubeletRefusesWhatItsNodeCannotHold(t *testing.T) { // C13
	w := start(t, cluster.Options{Nodes: cluster.NoNodes})
	w.Apply(`{apiVersion: v1, kind: Node, metadata: {name: tiny}, status: {capacity: {pods: "2", memory: 1Gi}}}`)
	const port = "nodeName: tiny, containers: [{ports: [{containerPort: 80, hostPort: 80}]}]"
	for i, step := range [][2]string{
		{port, healthy}, {port, "Failed NodePorts"}, {"nodeName: tiny, containers: [{resources: {requests: {memory: 2Gi}}}]", "Failed OutOfmemory"},
		{"nodeName: tiny", healthy}, {"nodeName: tiny", "Failed OutOfpods"},
	} {
		equal(t, step[0], summary(w.run(fmt.Sprint("p", i), "", step[0])), step[1])
	}
}

func TestTerminationHonoursHooksAndGrace(t *testing.T) { // C8, C15
	const hook = "containers: [{lifecycle: {preStop: {sleep: {seconds: 5}}}}]"
	for name, tc := range map[string]struct {
		annotations, spec string
		grace             int64
		story             []moment
	}{
		"at once":                          {"", "", 30, []moment{{0, "Failed app=Error(143)"}}},
		"the hook runs before SIGTERM":     {"stop-after: 3s", hook, 30, []moment{{7 * s, healthy}, {s, "Failed app=Error(143)"}}},
		"SIGKILL ends the grace":           {"stop-after: 1h", "", 30, []moment{{29 * s, healthy}, {s, "Failed app=Error(137)"}}},
		"SIGTERM gets two seconds":         {"stop-after: 1h", hook, 3, []moment{{4 * s, healthy}, {s, "Failed app=Error(137)"}}},
		"an exit of its own is not undone": {"stop-after: 1h, run-for: 5s", "", 30, []moment{{5 * s, "Succeeded app=Completed(0)"}}},
		"sidecars stop last, in reverse": {"stop-after: 1s, a.stop-after: 1s, b.stop-after: 1s", "initContainers: [{name: a, restartPolicy: Always}, {name: b, restartPolicy: Always}]", 30, []moment{
			{s, "Running a=running/ready b=running/ready app=Error(143)"}, {s, "Running a=running/ready b=Error(143) app=Error(143)"},
			{s, "Failed a=Error(143) b=Error(143) app=Error(143)"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := oneNode(t)
			w.run("p", tc.annotations, tc.spec)
			w.edit("p", func(p *corev1.Pod) { p.Finalizers = []string{"example.com/keep"} })
			testkit.Delete(w, kube.Pods, ns, "p", metav1.DeleteOptions{GracePeriodSeconds: &tc.grace})
			w.Settle()
			for _, m := range tc.story {
				w.after(m.after, "p", m.want)
			}
			w.said("p", "Normal Killing: Stopping container app")
			w.edit("p", func(p *corev1.Pod) { p.Finalizers = nil })
			w.after(0, "p", "gone")
		})
	}
}

func TestPodIsResizedInPlace(t *testing.T) { // C17, C18
	w := oneNode(t)
	w.run("other", "", wants("4"))
	w.run("p", "", "containers: [{resources: {requests: {cpu: 1, memory: 1Gi}}, resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]}]")
	resize := func(name corev1.ResourceName, to string) {
		w.edit("p", func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests[name] = resource.MustParse(to) }, "resize")
	}
	check := func(want string) {
		t.Helper()
		pod := w.pod("p")
		status := pod.Status.ContainerStatuses[0]
		pending, _, _ := strings.Cut(condition(pod, corev1.PodResizePending), ":")
		equal(t, "allocated, actual, restarts, pending", fmt.Sprintf("%s %s %d %s", amounts(status.AllocatedResources), amounts(status.Resources.Requests), status.RestartCount, pending), want)
	}
	resize("cpu", "2")
	check("2/1Gi 2/1Gi 0 ")
	resize("cpu", "9")
	check("2/1Gi 2/1Gi 0 True Infeasible")
	equal(t, "an infeasible wish takes no room", summary(w.run("small", "", wants("1"))), healthy)
	resize("cpu", "6")
	check("2/1Gi 2/1Gi 0 True Deferred")
	equal(t, "a deferred one does", summary(w.run("late", "", wants("1"))), "Pending")
	remove(w, kube.Pods, ns, "other")
	check("6/1Gi 6/1Gi 0 ")
	resize("memory", "2Gi")
	check("6/2Gi 6/2Gi 1 ")
	for _, event := range []string{"Normal ResizeCompleted", "Warning ResizeInfeasible", "Warning ResizeDeferred"} {
		w.said("p", event)
	}
}
