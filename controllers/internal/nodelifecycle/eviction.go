package nodelifecycle

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/miniplane/miniplane/controllers/internal/syncmap"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

type evictor struct {
	*runner.Runner
	nodes kube.CachedClient[*corev1.Node]
	pods  kube.CachedClient[*corev1.Pod]
	// countdowns holds a countdown for the key of each pod whose toleration is running out.
	countdowns syncmap.Map[kube.Key, countdown]
}

type countdown struct {
	pod   types.UID
	start time.Time
}

// RegisterEviction adds the controller that deletes pods from nodes with a NoExecute taint.
func RegisterEviction(r *runner.Runner) {
	e := &evictor{Runner: r, nodes: runner.CachedClient(r, kube.Nodes), pods: runner.CachedClient(r, kube.Pods)}
	queue := r.Queue(workers, e.reconcile)
	e.nodes.OnChange(func(old, node *corev1.Node) {
		if node != nil && !slices.EqualFunc(noExecute(old), noExecute(node), func(a, b corev1.Taint) bool { return a.Key == b.Key && a.Value == b.Value }) {
			for _, pod := range e.pods.By(kube.PodsByNode, node.Name) {
				queue.AddObject(pod)
			}
		}
	})
	e.pods.OnChange(func(old, pod *corev1.Pod) {
		if pod == nil {
			pod = old
		}
		if node, _ := e.nodes.Named(pod.Spec.NodeName); len(noExecute(node)) > 0 {
			queue.AddObject(pod)
		}
	})
}

func noExecute(node *corev1.Node) (taints []corev1.Taint) {
	if node != nil {
		for _, taint := range node.Spec.Taints {
			if taint.Effect == corev1.TaintEffectNoExecute {
				taints = append(taints, taint)
			}
		}
	}
	return taints
}

func (e *evictor) reconcile(ctx context.Context, key kube.Key) (_ time.Duration, err error) {
	pod, ok := e.pods.Get(key)
	if !ok || podstate.Terminating(pod) {
		e.countdowns.Delete(key)
		return 0, nil
	}
	about := runner.Reference(kube.Pods, pod)
	node, _ := e.nodes.Named(pod.Spec.NodeName)
	tolerated, limited := tolerance(pod, noExecute(node))
	if !limited {
		if counting := e.countdowns.Delete(key); counting {
			e.Normal(about, "TaintManagerEviction", "Cancelling deletion of Pod "+key.String())
		}
		return 0, nil
	}

	now := e.Clock.Now()
	timer, _ := e.countdowns.Load(key)
	if timer.pod != pod.UID {
		timer = countdown{pod: pod.UID, start: now}
		e.countdowns.Store(key, timer)
	}
	if left := tolerated - now.Sub(timer.start); left > 0 {
		return left, nil
	}
	_, err = e.pods.UpdateStatus(ctx, podstate.WithCondition(pod, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue,
		Reason: "DeletionByTaintManager", Message: "Taint manager: deleting due to NoExecute taint",
	}, now))
	if err != nil {
		return 0, err
	}
	e.Normal(about, "TaintManagerEviction", "Marking for deletion Pod "+key.String())
	return 0, e.pods.Delete(ctx, pod, metav1.DeleteOptions{})
}

// tolerance returns how long a pod tolerates the taints, unless that is for ever.
func tolerance(pod *corev1.Pod, taints []corev1.Taint) (tolerated time.Duration, limited bool) {
	const century = 100 * 365 * 24 * 60 * 60 // longer would overflow
	for _, taint := range taints {
		i := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), &taint, false) })
		if i < 0 {
			return 0, true
		}
		if seconds := pod.Spec.Tolerations[i].TolerationSeconds; seconds != nil {
			if d := time.Duration(min(max(*seconds, 0), century)) * time.Second; !limited || d < tolerated {
				tolerated, limited = d, true
			}
		}
	}
	return tolerated, limited
}
