package nodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/api/cloud"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/controllers"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// A rack is a second CloudProvider, and its own only group. It has no template, so the autoscaler
// must judge it by the nodes that it has.
type rack struct {
	mu      sync.Mutex
	api     kube.Resource[*corev1.Node]
	nodes   []string
	made    int
	broken  bool
	refused []time.Time
	now     func() time.Time
	cleaned bool
}

func (*rack) Name() string                                  { return "rack" }
func (*rack) Refresh(context.Context) error                 { return nil }
func (r *rack) NodeGroups() []cloud.NodeGroup               { return []cloud.NodeGroup{r} }
func (*rack) HasInstance(*corev1.Node) bool                 { return true }
func (*rack) Limits() cloud.Limits                          { return cloud.Limits{MaxCores: 32} }
func (*rack) ID() string                                    { return "rack" }
func (*rack) MinSize() int                                  { return 1 }
func (*rack) MaxSize() int                                  { return 9 }
func (*rack) Instances() []cloud.Instance                   { return nil }
func (*rack) Template(int) *corev1.Node                     { return nil }
func (*rack) DecreaseTargetSize(context.Context, int) error { return errors.New("nothing is on order") }

// locked runs f under the lock that the test and the autoscaler share.
func locked[T any](r *rack, f func() T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return f()
}

func (r *rack) Cleanup() error  { return locked(r, func() error { r.cleaned = true; return nil }) }
func (r *rack) TargetSize() int { return locked(r, func() int { return len(r.nodes) }) }

func (r *rack) NodeGroupFor(node *corev1.Node) cloud.NodeGroup {
	if node.Labels["rack"] == "" {
		return nil
	}
	return r
}

func (r *rack) IncreaseSize(ctx context.Context, by int) error {
	return locked(r, func() (err error) {
		if r.broken {
			r.refused = append(r.refused, r.now())
			return errors.New("no power")
		}
		for ; by > 0 && err == nil; by-- {
			r.made++
			r.nodes = append(r.nodes, fmt.Sprint("blade-", r.made))
			_, err = r.api.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.nodes[len(r.nodes)-1], Labels: map[string]string{"rack": "a"}}})
		}
		return err
	})
}

func (r *rack) DeleteNodes(ctx context.Context, nodes []*corev1.Node) error {
	return locked(r, func() (err error) {
		for _, node := range nodes {
			r.nodes = slices.DeleteFunc(r.nodes, func(name string) bool { return name == node.Name })
			err = errors.Join(err, r.api.Delete(ctx, kube.KeyOf(node), metav1.DeleteOptions{}))
		}
		return err
	})
}

func startRack(t *testing.T, o tuning) (world, *rack) {
	r := &rack{}
	w := start(t, cluster.Options{Nodes: cluster.NoNodes, ControllerOptions: controllers.Options{CloudProvider: r, ClusterAutoscaler: o}})
	locked(r, func() bool { r.api, r.now = kube.For(w.Client, kube.Nodes), w.Now; return true })
	testkit.Check(t, r.IncreaseSize(t.Context(), 1))
	w.Skip(time.Minute + scan)
	return w, r
}

func TestAnotherProviderCanBePluggedIn(t *testing.T) { // CA3, CA16, CA17
	w, r := startRack(t, tuning{ScaleDownUnneededTime: scan, ScaleDownDelayAfterAdd: scan})
	w.deploy("web", 5, "", wants("5"))
	w.Skip(2 * scan)
	equal(t, "pods, within the provider's 32 cores", w.spread("web"), "map[:2 blade-1:1 blade-2:1 blade-3:1]")
	w.scale("web", 0)
	w.Skip(time.Minute)
	equal(t, "nodes, with the control node", len(testkit.List(w, kube.Nodes, "", "")), 2)
	w.Cluster.Cluster.Stop()
	equal(t, "cleaned up", locked(r, func() bool { return r.cleaned }), true)
}

func TestBackOffDoublesUpToHalfAnHour(t *testing.T) { // CA7, CC5
	w, r := startRack(t, tuning{ScanInterval: time.Minute})
	locked(r, func() bool { r.broken = true; return true })
	w.deploy("web", 2, "", wants("5"))
	w.Skip(97 * time.Minute)
	var waits []time.Duration
	refused := locked(r, func() []time.Time { return r.refused })
	for i := 1; i < len(refused); i++ {
		waits = append(waits, refused[i].Sub(refused[i-1]))
	}
	equal(t, "waits", fmt.Sprint(waits), "[5m0s 10m0s 20m0s 30m0s 30m0s]")
}
