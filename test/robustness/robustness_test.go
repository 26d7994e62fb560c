package robustness

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/fleet"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

var (
	faultCount = flag.Int("faults", 6, "how many faults to inject")
	seed       = flag.Uint64("seed", 1, "chooses the faults and the traffic")
)

// run is three control nodes under traffic.
type run struct {
	*testing.T
	traffic
	network network
	dice    *rand.Rand
	nodes   []*fleet.Node
	joined  int
}

var nodeFlags = []string{"--advertise-address=" + relayHost, "--etcd-compaction-interval=5s"}

// faults each end with the cause of the trouble gone. Replacing a member is slow, and so comes rarely.
var faults = []struct {
	name   string
	weight int
	inject func(*run)
}{
	{"kill the leader", 4, func(r *run) { r.crash(r.leader()) }},
	{"kill any member", 6, func(r *run) { r.crash(r.anyNode()) }},
	{"kill all members", 2, func(r *run) { r.crash(r.nodes...) }},
	{"pause any member", 5, (*run).freeze},
	{"cut the leader off", 3, (*run).isolateLeader},
	{"replace any member", 1, (*run).replace},
}

func (r *run) anyNode() *fleet.Node { return r.nodes[r.dice.IntN(len(r.nodes))] }

// leaderAs returns the leader as one node sees it, or nil.
func (r *run) leaderAs(witness *fleet.Node) *fleet.Node {
	members, _ := witness.Members() // without an answer there is none
	for _, node := range r.nodes {
		if slices.ContainsFunc(members, func(m controlapi.Member) bool { return m.Leader && m.Name == node.Name }) {
			return node
		}
	}
	return nil
}

func (r *run) leader() (leader *fleet.Node) {
	testkit.Eventually(r, func() error {
		leader = r.leaderAs(r.nodes[0])
		if leader == nil {
			return errors.New("there is no leader")
		}
		return nil
	})
	return leader
}

func (r *run) crash(nodes ...*fleet.Node) {
	for _, node := range nodes {
		node.Kill()
	}
	for _, node := range nodes {
		node.Start()
	}
	for _, node := range nodes {
		node.Await()
	}
}

func (r *run) freeze() {
	node := r.anyNode()
	testkit.Check(r, node.Process.Process.Signal(syscall.SIGSTOP))
	pause(r.Context(), time.Duration(200+r.dice.IntN(2000))*time.Millisecond)
	testkit.Check(r, node.Process.Process.Signal(syscall.SIGCONT))
}

func (r *run) isolateLeader() {
	old := r.leader()
	other := r.nodes[(slices.Index(r.nodes, old)+1)%len(r.nodes)]
	r.network.cut(old.Dir, old.Process.Process.Pid)
	defer r.network.cut("", 0)
	testkit.Eventually(r, func() error {
		if leader := r.leaderAs(other); leader == nil || leader == old {
			return errors.New("the others have no leader of their own")
		}
		return nil
	})
	pause(r.Context(), 300*time.Millisecond)
}

func (r *run) replace() {
	leaving := r.anyNode()
	if printed, ok := leaving.Leave(); !ok {
		r.Fatal(printed)
	}
	r.nodes = slices.DeleteFunc(r.nodes, func(node *fleet.Node) bool { return node == leaving })
	r.awaitHealth()
	r.join()
}

func (r *run) folder() string {
	dir := r.TempDir()
	go r.network.relay(r.Context(), dir)
	return dir
}

func (r *run) join() {
	r.joined++
	r.add(fleet.Join(r, r.nodes[0].Invitation("--control-plane"), fmt.Sprint("joined-", r.joined), r.folder(), nodeFlags...).Await())
}

// add counts a node in once it answers through its relay, which may open after the node is ready.
func (r *run) add(node *fleet.Node) {
	testkit.Eventually(r, func() error {
		_, err := node.Members()
		return err
	})
	r.nodes = append(r.nodes, node)
}

// awaitHealth waits until every node takes a write, and points the traffic at them, past the relays.
func (r *run) awaitHealth() {
	var servers []api
	for _, node := range r.nodes {
		config := rest.CopyConfig(node.API.Config)
		config.Host = strings.Replace(config.Host, relayHost, "127.0.0.1", 1)
		server := kube.For(testkit.Must(kube.NewClient(config))(r), kube.ConfigMaps)
		servers = append(servers, server)
		testkit.Eventually(r, func() error {
			_, err := server.Update(r.Context(), object(version{Key: "marker", Value: fmt.Sprint("health-", time.Since(r.start))}))
			return err
		})
	}
	r.servers.Store(&servers)
}

func TestRobustness(t *testing.T) {
	if _, err := os.Stat("/proc/net/tcp"); err != nil {
		t.Skip("skipped: cutting a node off needs Linux")
	}
	r := &run{T: t, dice: rand.New(rand.NewPCG(*seed, 0)), network: network{links: map[net.Conn]string{}}}
	r.start = time.Now()
	r.add(fleet.Up(t, r.folder(), nodeFlags...))
	first := r.nodes[0].API
	testkit.Create(first, kube.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	for i := range registers {
		testkit.Create(first, kube.ConfigMaps, object(version{Key: fmt.Sprint("register-", i)}))
	}
	from := versionOf(testkit.Create(first, kube.ConfigMaps, object(version{Key: "marker"}))).Revision
	r.join()
	r.join()
	r.awaitHealth()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var running sync.WaitGroup
	for id := range clients + watchers {
		if dice := rand.New(rand.NewPCG(*seed, uint64(id)+1)); id < clients {
			running.Go(func() { r.client(ctx, id, dice) })
		} else {
			running.Go(func() { r.watcher(ctx, dice, from) })
		}
	}
	// Each kind of fault comes once, and then by its weight.
	var urn []int
	for i, fault := range faults {
		urn = append(urn, slices.Repeat([]int{i}, fault.weight)...)
	}
	injected := map[string]int{}
	for i := range *faultCount {
		fault := faults[urn[r.dice.IntN(len(urn))]]
		if i < len(faults) {
			fault = faults[i]
		}
		t.Logf("%4.0f s: fault %d: %s", time.Since(r.start).Seconds(), i+1, fault.name)
		fault.inject(r)
		r.awaitHealth()
		injected[fault.name]++
		pause(ctx, 200*time.Millisecond)
	}
	stop()
	running.Wait()

	for _, o := range testkit.List(r.nodes[0].API, kube.ConfigMaps, namespace, ours.LabelSelector) {
		r.Final = append(r.Final, versionOf(o))
	}
	r.judge(injected)
}

func (r *run) judge(injected map[string]int) {
	var acknowledged, events int
	for _, op := range r.Operations {
		acknowledged += int(min(op.Result.Revision, 1))
	}
	for _, s := range r.Stretches {
		events += len(s.Events)
	}
	r.Logf("faults %v; %d answered reads and writes, %d writes of unknown fate, %d creations, %d events in %d stretches of watching",
		injected, acknowledged, len(r.Operations)-acknowledged, len(r.Created), events, len(r.Stretches))
	if acknowledged == 0 || len(r.Created) == 0 || events == 0 {
		r.Error("there was no traffic to judge")
	}
	if err := errors.Join(readsAndWritesAreLinearizable(r.record), ackedWritesSurvive(r.record), watchesHaveNoGapNorRepeat(r.record)); err != nil {
		file := testkit.Must(os.CreateTemp("", "miniplane-history-*.json"))(r)
		testkit.Check(r, errors.Join(json.NewEncoder(file).Encode(r.record), file.Close()))
		r.Fatalf("%v\nThe history is in %s.", err, file.Name())
	}
}
