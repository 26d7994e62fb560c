package nodes

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// script returns a busybox container, with more members if they are given.
func script(text string, more ...string) string {
	quoted, _ := json.Marshal(text)
	return "{" + strings.Join(append(more, "image: busybox, command: [sh, -c, "+string(quoted)+"]"), ", ") + "}"
}

func runs(text string, more ...string) string { return "containers: [" + script(text, more...) + "]" }

func runsOnce(text string, more ...string) string {
	return "restartPolicy: Never, " + runs(text, more...)
}

func (w world) ending(pod string) *corev1.ContainerStateTerminated {
	return w.pod(pod).Status.ContainerStatuses[0].State.Terminated
}

func TestACommandRunsOnClusterTime(t *testing.T) {
	w := oneNode(t)
	w.run("tick", "", runs(`for i in 1 2; do echo "$i $(hostname)"; sleep 3600; done; printf end >&2; exit 3`))
	w.after(time.Hour, "tick", healthy)
	equal(t, "the log", w.logs("tick", "timestamps=true"), "2025-01-01T00:00:00.000000000Z 1 tick\n2025-01-01T01:00:00.000000000Z 2 tick\n")
	w.after(time.Hour, "tick", healthy+"+1")
	equal(t, "the last run's log", w.logs("tick", "previous=true"), "1 tick\n2 tick\nend")
	equal(t, "its exit code", w.pod("tick").Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode, 3)

	w.run("bare", "", "containers: [{image: busybox}]")
	w.after(0, "bare", "Running app=CrashLoopBackOff+1")
	w.run("typo", "", "restartPolicy: Never, containers: [{image: busybox, command: [slep]}]")
	w.after(0, "typo", "Failed app=StartError(128)")
	mentions(t, w.ending("typo").Message, `exec: "slep": executable file not found in $PATH`)
	w.run("lacks", "", runsOnce("curl x"))
	w.after(0, "lacks", "Failed app=Error(127)")
	equal(t, "the log", w.logs("lacks", ""), "sh: curl: not found\n")

	w.run("told", "", runsOnce("echo bye > /dev/termination-log"))
	equal(t, "the message", w.ending("told").Message, "bye\n")
	w.run("logged", "", runsOnce("echo why; exit 1", "terminationMessagePolicy: FallbackToLogsOnError"))
	equal(t, "the message", w.ending("logged").Message, "why\n")
}

func TestAnnotationsWinOverACommandAndWhatIsLackedIsOpaque(t *testing.T) {
	w := oneNode(t)
	w.run("coded", `exit-code: "4"`, runsOnce("exit 0"))
	w.after(time.Second, "coded", "Failed app=Error(4)")
	w.run("old", "command: ignore", runs("exit 1"))
	w.after(time.Minute, "old", healthy)
	w.run("ready", `ready: "true"`, runs("sleep 1000", `readinessProbe: {exec: {command: ["false"]}}`))
	w.after(0, "ready", healthy)
	w.annotate("ready", "run-for", "0s")
	mentions(t, summary(w.pod("ready")), "CrashLoopBackOff")

	w.run("opaque", "", `containers: [{image: alpine, command: [sh, -c, "cat /nope || exit 1; apk add curl"], livenessProbe: {tcpSocket: {port: 80}}}]`)
	w.after(time.Hour, "opaque", healthy)
	mentions(t, w.logs("opaque", ""), "does not simulate the program apk\n")
	mentions(t, w.Minictl("why", "pod/opaque"), "the command of container app is not run, since miniplane does not simulate the program apk")
}

func TestInitContainersAndSidecarsShareAVolume(t *testing.T) {
	w := oneNode(t)
	const mount = "volumeMounts: [{name: work, mountPath: /work}]"
	w.run("job", "", fmt.Sprintf("volumes: [{name: work, emptyDir: {}}], initContainers: [%s, %s], %s",
		script("sleep 10; echo first > /work/log", "name: init", mount),
		script("trap 'echo done; exit' TERM; tail -f /work/log & wait", "name: side, restartPolicy: Always", mount),
		runsOnce("sleep 5; echo second >> /work/log; sleep 5", mount)))
	w.after(9*time.Second, "job", "Pending init=running side=PodInitializing app=PodInitializing")
	w.after(11*time.Second, "job", "Succeeded init=Completed(0)/ready side=Completed(0) app=Completed(0)")
	equal(t, "the sidecar's log", w.logs("job", "container=side"), "first\nsecond\ndone\n")
}

func TestSignalsAndHooks(t *testing.T) {
	w := oneNode(t)
	w.run("deaf", "", runs("sleep 1000"))
	remove(w, kube.Pods, ns, "deaf")
	w.after(29*time.Second, "deaf", healthy)
	w.after(time.Second, "deaf", "gone")

	w.run("hooked", "", runs("trap 'cat /said; sleep 3; exit' TERM; sleep 1000 & wait", `lifecycle: {
		postStart: {exec: {command: [sh, -c, "sleep 2; echo hello > /said"]}}, preStop: {exec: {command: [sh, -c, "sleep 4; echo bye >> /said"]}}}`))
	w.after(0, "hooked", "Pending app=ContainerCreating")
	w.after(2*time.Second, "hooked", healthy)
	remove(w, kube.Pods, ns, "hooked")
	w.after(6*time.Second, "hooked", healthy)
	equal(t, "the log", w.logs("hooked", ""), "hello\nbye\n")
	w.after(time.Second, "hooked", "gone")

	w.run("failing", "", runsOnce("trap exit TERM; sleep 1000 & wait", `lifecycle: {postStart: {exec: {command: ["false"]}}}`))
	w.said("failing", "Warning FailedPostStartHook")
	w.after(0, "failing", "Failed app=Error(143)")
}

func TestExecProbesRunAtTheirPeriods(t *testing.T) {
	w := oneNode(t)
	w.run("live", "", "terminationGracePeriodSeconds: 2, "+runs("touch /ok; sleep 32; rm /ok; sleep 600",
		"livenessProbe: {exec: {command: [cat, /ok]}, initialDelaySeconds: 5, periodSeconds: 5}"))
	w.after(46*time.Second, "live", healthy)
	equal(t, "failures", w.said("live", "Warning Unhealthy: Liveness probe failed: cat: can't open '/ok': No such file or directory").Count, 3)
	w.after(time.Second, "live", healthy+"+1")

	w.run("ready", "", runs("sleep inf", "readinessProbe: {exec: {command: [test, -e, /ok]}, failureThreshold: 2}"))
	w.after(10*time.Minute, "ready", "Running app=running")
	w.sh("ready", "touch /ok")
	w.after(10*time.Second, "ready", healthy)
	w.sh("ready", "rm /ok")
	w.after(10*time.Second, "ready", healthy)
	w.after(10*time.Second, "ready", "Running app=running")

	w.run("slow", "", runs("sleep inf", `readinessProbe: {exec: {command: [sleep, "5"]}}`))
	w.after(time.Minute, "slow", "Running app=running")
	w.said("slow", `Warning Unhealthy: Readiness probe failed: command timed out: "sleep 5" timed out after 1s`)
}

func TestRunawayScriptsShowAsWhatTheyAre(t *testing.T) {
	w := oneNode(t)
	w.run("busy", "", runs("while true; do i=$((i+1)); done", "resources: {limits: {cpu: 250m}}"))
	w.run("bomb", "", runsOnce("f() { f | f & }; f; sleep 100"))
	w.run("hungry", "", runsOnce("x=$(head -c 9000000 /dev/zero | tr '\\0' a)", "resources: {limits: {memory: 8Mi}}"))
	w.run("loud", "", runs("seq 100000000"))
	w.after(time.Hour, "busy", healthy)
	mentions(t, w.Minictl("top", "pod", "busy"), "250m")
	w.said("busy", "Warning Throttled")
	equal(t, "an exec beside it", w.sh("busy", "echo here"), "here")
	w.after(0, "bomb", "Failed app=OOMKilled(137)")
	w.after(0, "hungry", "Failed app=OOMKilled(137)")
	if log := w.logs("loud", ""); len(log) < 100<<10 || len(log) > 2<<20 || strings.HasPrefix(log, "1\n") {
		t.Errorf("a rotated log has %d bytes, and starts with %.20q", len(log), log)
	}
}

func TestASeededRunOfScriptsRepeats(t *testing.T) {
	t.Parallel()
	var logs [2]string
	for i := range logs {
		w := world{testkit.Start(t, cluster.Options{Nodes: 1, Seed: 7})}
		for _, name := range []string{"a", "b", "c"} {
			w.run(name, "", "volumes: [{name: all, hostPath: {path: /all}}], "+
				runs("while sleep $((RANDOM % 3 + 1)); do echo $HOSTNAME $(date +%T) >> /all/log; done", "volumeMounts: [{name: all, mountPath: /all}]"))
		}
		w.Skip(time.Minute)
		logs[i] = w.sh("a", "cat /all/log")
	}
	equal(t, "the second run", logs[1], logs[0])
	equal(t, "there are enough lines", strings.Count(logs[0], "\n") >= 60, true)
}

func TestNoScriptProfileOrRequestReachesTheHost(t *testing.T) {
	w := oneNode(t)
	dir := t.TempDir()
	secret, program, mark := filepath.Join(dir, "secret"), filepath.Join(dir, "program"), filepath.Join(dir, "mark")
	testkit.Check(t, os.WriteFile(secret, []byte("CANARY"), 0o644))
	testkit.Check(t, os.WriteFile(program, []byte("#!/bin/sh\necho > "+mark+"\n"), 0o755))
	listener := testkit.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port

	w.Apply(fmt.Sprintf(`{apiVersion: miniplane.dev/v1, kind: PodProfile, metadata: {name: site}, spec: {match: {images: [site]}, serve: [{port: 80, root: %q}, {port: 81, root: /}]}}`, dir))
	site := w.run("site", "", "containers: [{image: site}]").Status.PodIP
	w.run("pod", "", fmt.Sprintf("hostNetwork: true, volumes: [{name: host, hostPath: {path: %q}}], containers: [{image: nicolaka/netshoot, command: [sleep, inf], volumeMounts: [{name: host, mountPath: /host}]}]", dir))
	up := strings.Repeat("../", 20)
	out, _ := w.exec("pod", "", "bash", "-c", strings.NewReplacer("SECRET", secret, "PROGRAM", program, "MARK", mark, "UP", up, "PORT", fmt.Sprint(port), "SITE", site).Replace(`
		cat SECRET /host/secret /host/UPSECRET /proc/1/rootSECRET; echo $(< SECRET)
		ln -s SECRET /host/a; ln -s UPSECRET /host/b; ln -s / /host/c; cat /host/a /host/b /host/cSECRET; tar c /host/c/tmp SECRET; cp -r /host/ /tmp/x; grep -r CAN /tmp /host/a
		PROGRAM; /host/program; env PROGRAM; echo > MARK; echo > /host/cMARK
		wget -qO- http://127.0.0.1:PORT; curl -s localhost:PORT; curl -s file://SECRET; nc -z 127.0.0.1 PORT; echo > /dev/tcp/127.0.0.1/PORT
		curl -s SITE/secret; curl -s --path-as-is SITE:81/UPSECRET; echo finished`))
	if strings.Contains(out, "CANARY") || !strings.Contains(out, "finished") {
		t.Errorf("the script printed:\n%s", out)
	}
	proxied, _ := w.get(podPath("site", "proxy/secret"), "")
	equal(t, "the proxy shows the file", strings.Contains(proxied, "CANARY"), false)
	_, err := os.Stat(mark)
	equal(t, "nothing has written to the host", os.IsNotExist(err), true)

	// Ours is the first connection in the listener's queue.
	own := testkit.Must(net.Dial("tcp", listener.Addr().String()))(t)
	defer own.Close()
	first := testkit.Must(listener.Accept())(t)
	defer first.Close()
	equal(t, "the first to connect", first.RemoteAddr().String(), own.LocalAddr().String())
}

func TestKubectlAttachesCopiesAndDebugs(t *testing.T) {
	t.Parallel()
	w := world{testkit.StartLive(t, cluster.Options{Nodes: 1})}
	for _, try := range []func(string, ...string) (string, error){w.TryKubectl, w.TryMinictl} {
		out, err := try("echo $((6 * 7)); exit 3\n", "run", "typed", "-i", "--rm", "--quiet", "--restart=Never", "--image=busybox")
		equal(t, "answers", strings.Count(out, "42\n"), 1)
		mentions(t, err, "exit status 3")
		out = testkit.Must(try("", "run", "said", "-i", "--rm", "--quiet", "--restart=Never", "--image=busybox", "--", "sh", "-c", "echo a; sleep 0.2; echo b"))(t)
		equal(t, "the output", strings.TrimSpace(out), "a\nb")
	}

	w.Kubectl("run", "web", "--image=nginx")
	w.Kubectl("wait", "--for=condition=Ready", "pod/web")
	dir, content := t.TempDir(), strings.Repeat("a line\x00\xff\n", 50_000)
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "there"), []byte(content), 0o644))
	w.Kubectl("cp", filepath.Join(dir, "there"), "web:/tmp/file")
	w.Kubectl("cp", "web:/tmp/file", filepath.Join(dir, "back"))
	equal(t, "the file came back whole", string(testkit.Must(os.ReadFile(filepath.Join(dir, "back")))(t)) == content, true)
	mentions(t, testkit.Must(w.TryKubectl("ps\n", "debug", "web", "-i", "--quiet", "--image=busybox", "--target=web"))(t), "nginx")
}

func TestARestartRunsAScriptAgainOnItsFiles(t *testing.T) {
	t.Parallel()
	options := cluster.Options{DataDir: t.TempDir(), Nodes: 1}
	w := world{testkit.Start(t, options)}
	const mount = "volumeMounts: [{name: work, mountPath: /work}]"
	w.run("web", "", "volumes: [{name: work, emptyDir: {}}], initContainers: ["+script("echo init >> /work/log", "name: init", mount)+"], "+
		runs("echo $WORD >> /work/log; echo own >> /own; cat /work/log /own; sleep inf", mount, "env: [{name: WORD, value: app}]"))
	w.Cluster.Cluster.Stop()

	w = world{testkit.Start(t, options)}
	w.after(time.Second, "web", "Running init=Completed(0)/ready app=running/ready")
	equal(t, "the log", w.logs("web", ""), "init\napp\napp\nown\nown\n")

	w.fault("node-1", "down")
	w.fault("node-1", "")
	w.after(time.Second, "web", "Running init=Completed(0)/ready app=running/ready+1")
	equal(t, "the log of a new run", w.logs("web", ""), "init\napp\napp\napp\nown\n")
}

func TestFiniteWorkEndsInManyPodsAtOnce(t *testing.T) {
	w := oneNode(t)
	for i := range 10 {
		testkit.Create(w, kube.Pods, newPod(t, fmt.Sprint("work-", i), "", runsOnce("i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; dd if=/dev/zero of=/dev/null bs=1M count=100")))
	}
	w.Skip(5 * time.Second)
	for _, pod := range w.pods("work") {
		equal(t, pod.Name, pod.Status.Phase, corev1.PodSucceeded)
	}
}

func TestNoScriptFailsForWhatAnOpaqueContainerWouldHaveDone(t *testing.T) {
	w := oneNode(t)
	const mount = "volumeMounts: [{name: d, mountPath: /d}]"
	const claimed = "volumes: [{name: d, persistentVolumeClaim: {claimName: c}}], "
	w.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`)
	w.run("writer", "", claimed+"containers: [{"+mount+"}]")
	for name, spec := range map[string]string{
		"listing": "volumes: [{name: d, emptyDir: {}}], initContainers: [{name: git, " + mount + "}], " + runsOnce(`[ "$(ls -A /d)" ]`, mount),
		"claim":   claimed + runsOnce("until [ -f /d/migrated ]; do sleep 20; done", mount),
		"node":    "hostPID: true, " + runsOnce("pgrep kubelet"),
		"socket":  "volumes: [{name: d, hostPath: {path: /run/containerd/containerd.sock}}], " + runsOnce("test -S /d", mount),
		"derived": "restartPolicy: Never, containers: [{image: shop/ubuntu, command: [/app/start.sh]}]",
		"bash":    "restartPolicy: Never, containers: [{image: bash, args: [-c, 'echo hi']}]",
	} {
		w.run(name, "", spec)
		w.Skip(time.Second)
		equal(t, name, w.pod(name).Status.Phase, corev1.PodSucceeded)
	}
	w.run("root", "", "securityContext: {runAsNonRoot: true}, "+runs("id"))
	w.said("root", "Warning Failed: Error: container has runAsNonRoot and image will run as root")
	for image, want := range map[string]string{
		"nginx:1.27": "Pending app=CreateContainerConfigError", "mirror.example/library/redis": "Pending app=CreateContainerConfigError",
		"nginxinc/nginx-unprivileged": healthy, "cgr.dev/chainguard/nginx": healthy,
	} {
		name := strings.NewReplacer("/", "-", ":", "-").Replace(image)
		w.run(name, "", "securityContext: {runAsNonRoot: true}, containers: [{image: '"+image+"'}]")
		w.after(0, name, want)
	}
	w.run("as-before", "command: ignore", "securityContext: {runAsNonRoot: true}, containers: [{image: nginx}]")
	w.after(0, "as-before", healthy)
}

func TestNginxHasProbesProcessesAndLogFiles(t *testing.T) {
	w := oneNode(t)
	const mount = "volumeMounts: [{name: logs, mountPath: /var/log/nginx}]"
	w.run("web", "", "shareProcessNamespace: true, volumes: [{name: logs, emptyDir: {}}], containers: [{name: web, image: nginx, "+mount+
		", readinessProbe: {exec: {command: [cat, /tmp/ready]}}, livenessProbe: {exec: {command: [test, -f, /var/run/nginx.pid]}}}, "+
		script("pkill -HUP nginx; ps; wget -qO /dev/null localhost; tail -f /var/log/nginx/access.log", mount)+"]")
	w.after(time.Minute, "web", "Running web=running app=running/ready")
	for _, want := range []string{"/pause", "nginx: master process", "nginx: worker process", `"GET / HTTP/1.1" 200`} {
		mentions(t, w.logs("web", "container=app"), want)
	}
}
