package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func toolboxPod(name, spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: " + name + "}, spec: {" + spec + "}}\n---\n"
}

func printed(s stage.Stage, pod string) string {
	s.T.Helper()
	logs := kubernetes.NewForConfigOrDie(s.Config).CoreV1().Pods(ns).GetLogs(pod, &corev1.PodLogOptions{})
	return strings.TrimSpace(string(testkit.Must(logs.DoRaw(s.T.Context()))(s.T)))
}

func TestVolumesFromTheAPIFollowTheirSources(t *testing.T) {
	s := stage.New(t)
	s.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {color: "red\n"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: hidden, open: shown}}
---
` + toolboxPod("p", `securityContext: {runAsUser: 1000},
  containers: [{name: main, image: busybox, command: [sh, -c, "tail -qF /config/color /pod/note 2>/dev/null"], volumeMounts: [
    {name: config, mountPath: /config}, {name: config, mountPath: /etc/color, subPath: color}, {name: secret, mountPath: /secret}, {name: pod, mountPath: /pod}]}],
  volumes: [{name: config, configMap: {name: c}}, {name: pod, downwardAPI: {items: [{path: note, fieldRef: {fieldPath: "metadata.annotations['note']"}}]}},
    {name: secret, secret: {secretName: s, defaultMode: 0400, items: [{key: key, path: key}, {key: open, path: open, mode: 0444}]}}]`))
	s.Want("links", s.Run("p", "readlink /config/color; ls -A /config | wc -l"), "..data/color\n3")
	s.Want("modes", s.Run("p", "cat /secret/key /secret/open 2>&1; :"), "cat: can't open '/secret/key': Permission denied\nshown")
	s.Want("the token's parts", s.Run("p", "tr . '\\n' </var/run/secrets/kubernetes.io/serviceaccount/token | grep -c ."), "3")

	stage.Change(s, kube.ConfigMaps, "c", func(c *corev1.ConfigMap) { c.Data = map[string]string{"color": "blue\n", "size": "large"} })
	stage.Change(s, kube.Pods, "p", func(p *corev1.Pod) { stage.Annotate(&p.ObjectMeta, "note", "seen\n") })
	s.Want("the log", printed(s, "p"), "red\nblue\nseen")
	stage.Remove(s, kube.ConfigMaps, "c")
	s.Want("a subPath, and a source that has gone", s.Run("p", "cat /etc/color /config/*"), "red\nblue\nlarge")
}

func TestServicesAreInTheEnvironmentOfLaterPods(t *testing.T) {
	s := stage.New(t)
	const container = `containers: [{name: main, image: busybox, env: [{name: URL, value: "$(MY_DB_SERVICE_PORT)"}],
    command: [sh, -c, 'echo $KUBERNETES_SERVICE_PORT,$MY_DB_PORT,$URL; sleep 1d']}]`
	s.Apply(toolboxPod("early", container))
	s.Apply("{apiVersion: v1, kind: Service, metadata: {name: my-db}, spec: {clusterIP: 10.96.0.77, ports: [{port: 5432}]}}")
	s.Apply(toolboxPod("late", container) + toolboxPod("unlinked", "enableServiceLinks: false, "+container))
	s.Want("a later pod", printed(s, "late"), "443,tcp://10.96.0.77:5432,5432")
	for _, pod := range []string{"early", "unlinked"} {
		s.Want(pod, printed(s, pod), "443,,$(MY_DB_SERVICE_PORT)")
	}
}

func TestOwnersModesAndLinksOutlastARestart(t *testing.T) {
	t.Parallel()
	options := cluster.Options{DataDir: t.TempDir(), Nodes: 1}
	s := stage.Start(t, options)
	const mounts = "volumeMounts: [{name: data, mountPath: /data}]"
	s.Apply(claim("c", once) + "\n---\n" + toolboxPod("p", `securityContext: {runAsUser: 1000, runAsGroup: 3000, fsGroup: 2000},
  initContainers: [{name: prepare, image: alpine, securityContext: {runAsUser: 0}, `+mounts+`,
    command: [sh, -ec, "mkdir -m 700 /data/db /data/private; chown 1000 /data/db; ln -s /etc/hostname /data/link"]}],
  containers: [{name: main, image: busybox, command: [sleep, 1d], resources: {limits: {cpu: 500m}}, `+mounts+`}],
  volumes: [{name: data, persistentVolumeClaim: {claimName: c}}]`))
	s.Want("limits", s.Run("p", "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/memory.max"), "50000 100000\nmax")
	s.Run("p", "touch /data/file /data/db/file; echo kept > /tmp/own")
	const look = "cd /data; stat -c '%n %u:%g %a' . file db/file; cat link /tmp/own; ls private 2>&1; :"
	const want = ". 0:2000 2777\nfile 1000:2000 644\ndb/file 1000:3000 644\np\nkept\nls: can't open 'private': Permission denied"
	s.Want("before", s.Run("p", look), want)
	s.Cluster.Cluster.Stop()
	s = stage.Start(t, options)
	s.Want("after", s.Run("p", look), want)

	links := testkit.Must(filepath.Glob(filepath.Join(options.DataDir, "volumes/volumes/*/link")))(t)
	if _, err := os.Stat(links[0]); !os.IsNotExist(err) {
		t.Errorf("on the host the link gives %v, want it to lead nowhere", err)
	}
}

func TestAScriptDoesNotFailForAFileThatWasNeverWritten(t *testing.T) {
	s := stage.New(t)
	reader := func(init string) string {
		return `restartPolicy: Never, volumes: [{name: work}], initContainers: [{name: fetch, volumeMounts: [{name: work, mountPath: /work}], ` + init + `}],
  containers: [{name: main, image: busybox, command: [cp, /work/page, /tmp], volumeMounts: [{name: work, mountPath: /work}]}]`
	}
	s.Apply(toolboxPod("opaque", reader("image: git")) + toolboxPod("idle", reader("image: busybox, command: ['true']")))
	s.Skip(10 * time.Second)
	s.Want("after an opaque container", s.Pod("opaque").Status.Phase, "Succeeded")
	s.Want("after one that has run", s.Pod("idle").Status.Phase, "Failed")
}

func TestAPodThatWritesPastItsLimitIsEvicted(t *testing.T) {
	w := oneNode(t)
	const mount, limit = "volumeMounts: [{name: d, mountPath: /d}]", "resources: {limits: {ephemeral-storage: 2Mi}}"
	writes := func(file string, mebibytes int) string {
		return fmt.Sprintf("sleep 60; echo >%[1]s; sleep 60; dd if=/dev/zero of=%[1]s bs=1M count=%d; sleep 1d", file, mebibytes)
	}
	cases := map[string]struct{ spec, message string }{
		"volume":    {"volumes: [{name: d, emptyDir: {sizeLimit: 2Mi}}], " + runs(writes("/d/f", 3), mount), `Usage of EmptyDir volume "d" exceeds the limit "2Mi". `},
		"pod":       {"volumes: [{name: d, emptyDir: {}}], " + runs(writes("/d/f", 3), mount, limit), "Pod ephemeral local storage usage exceeds the total limit of containers 2Mi. "},
		"container": {"containers: [" + script(writes("/f", 3), limit) + ", {name: other, " + limit + "}]", `Container app exceeded its local ephemeral storage limit "2Mi". `},
		"within":    {"volumes: [{name: d, emptyDir: {sizeLimit: 2Mi}}], " + runs(writes("/d/f", 2), mount, limit), ""},
		"memory":    {"volumes: [{name: d, emptyDir: {medium: Memory}}], " + runs(writes("/d/f", 3), mount, limit), ""},
		"critical":  {"priorityClassName: system-node-critical, " + runs(writes("/f", 3), limit), ""},
	}
	for name, c := range cases {
		w.run(name, "", c.spec)
	}
	w.Skip(2 * time.Minute)
	for name := range cases {
		equal(t, name, w.pod(name).Status.Phase, corev1.PodRunning)
	}
	w.Skip(12 * time.Second)
	for name, c := range cases {
		status := w.pod(name).Status
		equal(t, name, status.Message, c.message)
		equal(t, name+" is evicted", status.Phase == corev1.PodFailed && status.Reason == "Evicted", c.message != "")
	}
	w.said("volume", "Warning Evicted: Usage of EmptyDir")
}

func TestAnEmptyDirInMemoryIsFullAtItsSizeLimit(t *testing.T) {
	w := oneNode(t)
	w.run("full", "", "volumes: [{name: d, emptyDir: {medium: Memory, sizeLimit: 2Mi}}], "+runsOnce(
		`fill() { head -c $2 /dev/zero >$1 2>/dev/null; echo $?; }; fill /d/a 2097152; fill /d/b 1; fill /tmp/b 1; rm /d/a; fill /d/b 1048576; df /d`,
		"volumeMounts: [{name: d, mountPath: /d}]"))
	equal(t, "the log", strings.Join(strings.Fields(w.logs("full", "")), " "),
		"0 1 0 0 Filesystem 1K-blocks Used Available Use% Mounted on tmpfs 2048 1024 1024 50% /d")
}
