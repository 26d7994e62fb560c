package stateful

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// identitiesAreUnique checks the pods that there are against those that run on unseen: the pods
// that were on a node when it was cut off.
func identitiesAreUnique(pods, unseen []*corev1.Pod) error {
	for _, pod := range pods {
		for _, ghost := range unseen {
			if pod.Name == ghost.Name && pod.UID != ghost.UID {
				return fmt.Errorf("%s was made again while it still runs on %s", pod.Name, ghost.Spec.NodeName)
			}
		}
	}
	return nil
}

func TestTwinsAreFound(t *testing.T) {
	twin := func(uid types.UID) []*corev1.Pod {
		return []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "web-0", UID: uid}}}
	}
	if identitiesAreUnique(twin("a"), twin("b")) == nil {
		t.Error("two pods of one name pass")
	}
}

// ordeal is a StatefulSet under random mishaps, and what must be true of it.
type ordeal struct {
	stage.Stage
	options  cluster.Options
	dice     *rand.Rand
	policy   string
	replicas int
	image    string
	faults   map[string]miniplanev1.NodeFault
	unseen   []*corev1.Pod
	files    map[string]string
}

func (o *ordeal) fail(node string, fault miniplanev1.NodeFault) {
	if o.faults[node] == fault {
		return
	}
	o.unseen = slices.DeleteFunc(o.unseen, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
	for _, pod := range o.Pods("web") {
		if fault == miniplanev1.FaultPartition && o.faults[node] == "" && pod.Spec.NodeName == node && pod.Status.Phase == corev1.PodRunning {
			o.unseen = append(o.unseen, pod)
		}
	}
	o.faults[node] = fault
	o.Fail(fault, node)
}

func (o *ordeal) mishap(step int) {
	node, pods := fmt.Sprint("node-", 1+o.dice.IntN(3)), o.Pods("web")
	switch roll := o.dice.IntN(12); {
	case roll == 0:
		o.replicas = 1 + o.dice.IntN(4)
	case roll == 1:
		o.image = fmt.Sprint("v", step)
	case roll == 2:
		o.fail(node, miniplanev1.FaultPartition)
	case roll == 3:
		o.fail(node, miniplanev1.FaultDown)
	case roll <= 6:
		o.fail(node, "")
	case roll == 7:
		o.Stage = restart(o.Stage, o.options)
	case roll == 8 && len(pods) > 0:
		stage.Remove(o.Stage, kube.Pods, pods[o.dice.IntN(len(pods))].Name)
	case roll == 9 && len(pods) > 0:
		forced := pods[o.dice.IntN(len(pods))]
		o.unseen = slices.DeleteFunc(o.unseen, func(pod *corev1.Pod) bool { return pod.UID == forced.UID })
		o.ForceDelete(forced.Name)
	default:
		o.Skip(7 * time.Minute)
	}
	apply(o.Stage, web(o.replicas, o.image, o.policy))
}

func (o *ordeal) check(step int) {
	pods := o.Pods("web")
	testkit.Check(o.T, identitiesAreUnique(pods, o.unseen))
	for _, pod := range pods {
		if stage.Ready(pod) && o.faults[pod.Spec.NodeName] == "" {
			o.files[pod.Name] += fmt.Sprint("/", step)
			o.Want("the file of "+pod.Name, o.Run(pod.Name, fmt.Sprintf("echo -n /%d >> /data/log; cat /data/log", step)), o.files[pod.Name])
		}
	}
}

func TestMishapsNeverDoubleAnIdentityNorLoseAFile(t *testing.T) {
	for seed := uint64(1); seed <= 4; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			o := &ordeal{
				options: cluster.Options{Seed: seed, DataDir: t.TempDir()}, dice: rand.New(rand.NewPCG(seed, 0)),
				policy: []string{parallel, "podManagementPolicy: OrderedReady"}[seed%2], replicas: 3, image: "first",
				faults: map[string]miniplanev1.NodeFault{}, files: map[string]string{},
			}
			o.Stage = stage.With(t, o.options)
			const steps = 40
			for step := range steps {
				o.mishap(step)
				o.check(step)
			}
			for _, node := range slices.Sorted(maps.Keys(o.faults)) {
				o.fail(node, "")
			}
			apply(o.Stage, web(4, "last", o.policy))
			o.Skip(time.Minute)
			o.Want("in the end", []any{images(o.Stage), stage.Count(o.Pods("web"), stage.Ready)}, "[[last last last last] 4]")
			o.check(steps)
		})
	}
}
