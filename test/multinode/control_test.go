package multinode

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/fleet"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// threeControlNodes grows a cluster by two joins at once.
func threeControlNodes(t *testing.T, flags ...string) []*fleet.Node {
	first := fleet.Up(t, t.TempDir(), flags...)
	invitation := first.Invitation("--control-plane")
	second, third := fleet.Join(t, invitation, "control-2", t.TempDir()), fleet.Join(t, invitation, "control-3", t.TempDir())
	return []*fleet.Node{first, second.Await(), third.Await()}
}

func write(api *testkit.API, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(api.T.Context(), timeout)
	defer cancel()
	_, err := kube.For(api.Client, kube.ConfigMaps).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "probe-"}})
	return err
}

func TestControlNodesFailOver(t *testing.T) {
	t.Parallel()
	nodes := threeControlNodes(t, "--nodes=0")
	first, second, third := nodes[0], nodes[1], nodes[2]
	contains(t, second.Printed()+third.Printed(), "an even count of 2 control nodes")
	contains(t, fmt.Sprint(testkit.Get(first.API, kube.Nodes, "", "control-3").Spec.Taints), "node-role.kubernetes.io/control-plane")
	fleet.Join(t, first.Invitation(), "worker", t.TempDir()).Await()

	// The first node leads etcd, the scheduler and the controllers, and is the worker's apiserver.
	app := stage.App{Name: "web", Spec: "replicas: 6, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}", Simulate: "start-after=300ms"}
	apply(second.API, app.As("Deployment"))
	awaitPods(second.API, "web", 6, "a")
	app.Image = "b"
	apply(third.API, app.As("Deployment"))
	await(t, "the rollout has begun", func() bool {
		return testkit.Get(first.API, kube.Deployments, "default", "web").Status.ObservedGeneration == 2
	}, "true")
	first.Kill()
	killed := time.Now()
	testkit.Eventually(t, func() error { return write(second.API, 10*time.Second) })
	t.Logf("writes resumed after %s", time.Since(killed).Round(time.Millisecond))
	awaitPods(third.API, "web", 6, "b")
	// The dead node's own kubeconfig leads minictl to another.
	contains(t, strings.Join(strings.Fields(first.API.Minictl("members")), " "), "control-1 NotReady")
	trace := first.API.Minictl("trace", "deployment/web")
	contains(t, trace, "replicaset-controller")
	contains(t, trace, "image")
	printed, left := second.Leave()
	contains(t, fmt.Sprint(left, printed), "lose quorum")

	second.Kill()
	await(t, "a write without a quorum", func() bool {
		err := write(third.API, time.Minute)
		return apierrors.IsServiceUnavailable(err) && strings.Contains(err.Error(), "more than half of the 3 control nodes")
	}, "true")
	first.Start()
	first.Await()
	testkit.Eventually(t, func() error { return write(third.API, 10*time.Second) }) // it may hear of the quorum later
	app.Image = "c"
	apply(third.API, app.As("Deployment"))
	awaitPods(first.API, "web", 6, "c")

	contains(t, third.API.Minictl("members", "remove", "control-2"), "control-2 removed")
	contains(t, fmt.Sprint(nodeNames(first.API)), "[control-1 control-3 worker]")
}

func TestAControlNodeWhoseLogEndIsZeroedIsToldTheRemedy(t *testing.T) {
	t.Parallel()
	nodes := threeControlNodes(t, "--nodes=0")
	first, third := nodes[0], nodes[2]
	for range 30 {
		testkit.Check(t, write(third.API, time.Minute))
	}
	// A leader that is elected meanwhile, as on a busy machine, has no record of what the node had, and sends it all again.
	for attempt := 0; attempt == 0 || strings.Contains(third.Printed(), "is ready"); attempt++ {
		if attempt == 3 {
			t.Fatal("it starts as if it had lost nothing")
		}
		third.Kill()
		path := testkit.Must(filepath.Glob(filepath.Join(third.Dir, "etcd/member/wal/*.wal")))(t)[0]
		log := testkit.Must(os.ReadFile(path))(t)
		const sector = 512
		clear(log[len(bytes.TrimRight(log, "\x00"))/sector*sector-8*sector:])
		testkit.Check(t, os.WriteFile(path, log, 0o600))
		third.Start()
		third.Process.Await("\n")
	}
	if code, printed := third.Exit(), strings.TrimSpace(third.Printed()); code != 1 || strings.Contains(printed, "\n") {
		t.Errorf("it ends with %d, and prints:\n%s", code, printed)
	}
	contains(t, third.Printed(), "minictl members remove control-3")
	first.API.Minictl("members", "remove", "control-3")
	again := fleet.Join(t, first.Invitation("--control-plane"), "control-3", t.TempDir()).Await()
	contains(t, fmt.Sprint(strings.Count(again.API.Minictl("get", "configmaps"), "probe-")), "30")
}

func TestAnyControlNodeMayLeaveButTheLast(t *testing.T) {
	t.Parallel()
	nodes := threeControlNodes(t, "--nodes=1")
	apply(nodes[0].API, keeper("db", "node-1"))
	writeFile(nodes[2].API, "db-0")
	for _, node := range nodes[:2] {
		printed, _ := node.Leave()
		contains(t, printed, node.Name+" has left")
		node.Exit()
	}
	last := nodes[2]
	printed, left := last.Leave()
	contains(t, fmt.Sprint(left, printed), "it is the last control node")

	// The simulated nodes were the first node's kubelet's. Its folder has kept their volumes.
	last.API.RunPart("kubelet", "--data-dir", nodes[0].Dir)
	awaitFile(last.API, "db-0", "db-0")
	last.Kill()
	last.Start()
	last.Await()
	apply(last.API, stage.App{Name: "web"}.As("Deployment"))
	awaitPods(last.API, "web", 1, "a")
}

func TestClusterGrowsToFiveControlNodesAndShrinksToOne(t *testing.T) {
	t.Parallel()
	nodes := []*fleet.Node{fleet.Up(t, t.TempDir(), "--nodes=0")}
	invitation := nodes[0].Invitation("--control-plane")
	// note checks that the newest node counts every node as a voter, and writes through it.
	note := func(phase string) {
		newest, name := nodes[len(nodes)-1], fmt.Sprint(phase, "-", len(nodes))
		await(t, "voters", func() int {
			return stage.Count(testkit.Must(newest.Members())(t), func(m controlapi.Member) bool { return !m.Learner })
		}, fmt.Sprint(len(nodes)))
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"note": phase}}}
		testkit.Eventually(t, func() error { // an election may be under way, and leave a write's fate unknown
			if err := kube.For(newest.API.Client, kube.ConfigMaps).Submit(t.Context(), object); !apierrors.IsAlreadyExists(err) {
				return err
			}
			return nil
		})
	}
	note("grown")
	for len(nodes) < 5 {
		nodes = append(nodes, fleet.Join(t, invitation, fmt.Sprint("control-", len(nodes)+1), t.TempDir()).Await())
		note("grown")
	}
	// The oldest go first, so that the one that is left has had the early objects only from its peers.
	for len(nodes) > 1 {
		printed, _ := nodes[0].Leave()
		contains(t, printed, nodes[0].Name+" has left")
		nodes[0].Exit()
		nodes = nodes[1:]
		note("shrunk")
	}
	last := nodes[0].API
	contains(t, fmt.Sprint(nodeNames(last), stage.Names(testkit.List(last, kube.ConfigMaps, "default", "note"))),
		"[control-5] [grown-1 grown-2 grown-3 grown-4 grown-5 shrunk-1 shrunk-2 shrunk-3 shrunk-4]")
}

func freePort(t *testing.T) string {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().String()
}

func TestApiserversShareAnExistingEtcd(t *testing.T) {
	t.Parallel()
	program, dir, authority := testkit.UpstreamProgram(t, "etcd"), t.TempDir(), testkit.Must(pki.New())(t)
	pair := testkit.Must(authority.Issue(pki.Subject{Name: "etcd", Hosts: []string{"127.0.0.1"}}))(t)
	file := func(name string, data []byte) string {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		return filepath.Join(dir, name)
	}
	ca, cert, key, client, peer := file("ca", authority.CACert), file("cert", pair.Cert), file("key", pair.Key), "https://"+freePort(t), "http://"+freePort(t)
	etcd := exec.CommandContext(t.Context(), program, "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", client, "--advertise-client-urls", client,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer,
		"--cert-file", cert, "--key-file", key, "--trusted-ca-file", ca, "--client-cert-auth")
	testkit.Check(t, etcd.Start())
	t.Cleanup(func() { _ = etcd.Wait() }) // it has been killed
	testkit.Eventually(t, func() error {
		connection, err := net.Dial("tcp", strings.TrimPrefix(client, "https://"))
		if err == nil {
			err = connection.Close()
		}
		return err
	})

	var servers []*testkit.API
	var processes []*testkit.Process
	for range 2 {
		dir := t.TempDir()
		p := testkit.Spawn(t, "apiserver", "--data-dir", dir, "--listen=127.0.0.1:0", "--etcd-servers", client, "--etcd-cafile", ca, "--etcd-certfile", cert, "--etcd-keyfile", key)
		p.Await("is ready")
		servers, processes = append(servers, testkit.Connect(t, filepath.Join(dir, "kubeconfig"))), append(processes, p)
	}
	for i, part := range []string{"scheduler", "controllers", "kubelet"} {
		servers[i%2].RunPart(part)
	}
	apply(servers[0], stage.App{Name: "web", Spec: "replicas: 2"}.As("Deployment"))
	awaitPods(servers[1], "web", 2, "a")
	processes[1].End(syscall.SIGKILL)
	apply(servers[1], stage.App{Name: "web", Spec: "replicas: 3", Image: "b"}.As("Deployment"))
	awaitPods(servers[0], "web", 3, "b")
}
