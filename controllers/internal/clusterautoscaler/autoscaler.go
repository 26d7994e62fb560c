// Package clusterautoscaler adds nodes for pods that fit nowhere, and removes nodes that are not
// needed. It reads requests, never usage, and asks the scheduler's own engine whether a pod fits.
//
// Each scan takes a snapshot, simulates on it without writing anything (orders.go, scaleup.go,
// expander.go, balance.go, scaledown.go, blockers.go), and then acts through a cloud.CloudProvider.
// With the built-in provider a scan that could find nothing new is left out.
package clusterautoscaler

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/api/cloud"
	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// scanPhase keeps a scan off the ticks on which the HPA makes pods.
const scanPhase = 3 * time.Second

type autoscaler struct {
	settings
	r          *runner.Runner
	failures   *runner.Failures
	provider   cloud.CloudProvider
	objects    placement.Objects
	nodes      kube.CachedClient[*corev1.Node]
	pods       kube.CachedClient[*corev1.Pod]
	daemonSets kube.CachedClient[*appsv1.DaemonSet]
	configMaps kube.CachedClient[*corev1.ConfigMap]
	workloads  workloads

	// asleep says that no scan is due until something changes.
	asleep atomic.Bool
	// polls says that the provider can change without an object changing.
	polls bool

	// scanning keeps Cleanup from overlapping a scan.
	scanning  sync.Mutex
	histories map[string]*history
	// roster is nil while no group autoscales.
	roster   *roster
	unfollow func()
	shrinking
	// lastRefusal holds the message of the last Event that said why nothing is done for a pod or node.
	lastRefusal map[types.UID]string
	reported    status
}

// Register adds the autoscaler. Without a provider it scales the NodeGroups.
func Register(r *runner.Runner, o Options, provider cloud.CloudProvider) error {
	settings, err := o.settings()
	if err != nil {
		return err
	}
	a := &autoscaler{
		settings: settings, r: r, failures: r.NewFailures(), provider: provider, polls: provider != nil, objects: placement.Cached(r.Caches),
		nodes: runner.CachedClient(r, kube.Nodes), pods: runner.CachedClient(r, kube.Pods),
		daemonSets: runner.CachedClient(r, kube.DaemonSets), configMaps: runner.CachedClient(r, kube.ConfigMaps),
		workloads: newWorkloads(r), histories: map[string]*history{},
		shrinking: shrinking{removals: map[string]*removal{}, cordoned: map[string]bool{}},
	}
	groups := runner.CachedClient(r, kube.NodeGroups)
	if provider == nil {
		a.provider = &nodeGroups{groups: groups, nodes: a.nodes, leases: runner.CachedClient(r, kube.Leases)}
	}
	if _, prices := a.provider.(cloud.Pricer); !prices && strings.Contains(settings.Expander, "price") {
		return fmt.Errorf("the price expander needs prices, and provider %s is no cloud.Pricer", a.provider.Name())
	}

	task := r.Sampling().Task(a.scan)
	wake := func() {
		if a.asleep.CompareAndSwap(true, false) {
			task.WakeAfter(a.untilScan())
		}
	}
	groups.OnEach(func(group *miniplanev1.NodeGroup) {
		if group.Spec.Autoscaling != nil {
			a.asleep.Store(true)
			wake()
		}
	})
	for _, cache := range []kube.Metadata{
		a.nodes, a.pods, a.daemonSets, runner.CachedClient(r, kube.PodDisruptionBudgets),
		runner.CachedClient(r, kube.ResourceClaims), runner.CachedClient(r, kube.ResourceSlices), runner.CachedClient(r, kube.DeviceClasses),
	} {
		cache.Observe(func(_, _ metav1.Object) { wake() })
	}
	r.Serve(func(ctx context.Context) error {
		<-ctx.Done()
		a.scanning.Lock()
		defer a.scanning.Unlock()
		a.dropRoster()
		if err := a.provider.Cleanup(); err != nil {
			r.Log.Warn("the cloud provider could not clean up", "error", err)
		}
		return nil
	})
	return nil
}

func (a *autoscaler) untilScan() time.Duration { return a.r.UntilTick(a.ScanInterval, scanPhase) }

func (a *autoscaler) scan(ctx context.Context) (time.Duration, error) {
	a.scanning.Lock()
	defer a.scanning.Unlock()
	if ctx.Err() != nil {
		return 0, nil
	}
	a.asleep.Store(true)
	if err := a.provider.Refresh(ctx); err != nil {
		a.r.Log.Warn("the cloud provider could not refresh", "error", err)
		return a.untilScan(), nil
	}
	if len(a.provider.NodeGroups()) == 0 && !a.polls && len(a.histories)+len(a.unneeded)+len(a.removals) == 0 {
		a.asleep.Store(false) // only a NodeGroup can give it work
		a.dropRoster()
		more, err := a.syncTaints(ctx)
		if more {
			return a.untilScan(), err
		}
		return 0, err
	}
	s := newSnapshot(&a.settings, a.read(), a.provider, a.histories)
	a.advanceRemovals(ctx, s)
	err := a.checkScaleUps(ctx, s)
	if why := s.halted(); why == "" {
		err = errors.Join(err, a.rescale(ctx, s))
	} else {
		a.unneeded = nil // nothing is known of the time in which no node is judged
		a.r.Warning(statusReference, "ClusterUnhealthy", why)
	}
	a.lastRefusal = s.lastRefusal
	more, taintErr := a.syncTaints(ctx)
	err = errors.Join(err, taintErr, a.report(ctx, s))
	a.failures.Note(kube.Key{}, err) // the next scan tries again
	switch {
	case err != nil || more || a.polls || s.waiting || len(a.unneeded)+len(a.removals) > 0:
		return a.untilScan(), nil
	case s.next.IsZero():
		return 0, nil
	}
	return a.r.UntilTickFrom(s.next, a.ScanInterval, scanPhase), nil
}

func (a *autoscaler) read() inputs {
	if a.roster == nil {
		a.roster = newRoster(&a.settings, a.objects)
		a.unfollow = a.pods.OnChange(a.roster.note)
	}
	a.roster.refresh(func(node string) []*corev1.Pod { return a.pods.By(kube.PodsByNode, node) })
	return inputs{
		now: a.r.Clock.Now(), objects: a.objects, nodes: a.nodes.List(), roster: a.roster, daemonSets: a.daemonSets.List(), replicasOf: a.workloads.replicasOf,
	}
}

func (a *autoscaler) dropRoster() {
	if a.roster != nil {
		a.unfollow()
		a.roster = nil
	}
}

// rescale grows a group if one needs to, and looks for nodes to remove.
func (a *autoscaler) rescale(ctx context.Context, s *snapshot) (err error) {
	options, refusals := s.options(s.stillPending())
	for pod, why := range refusals {
		a.refuse(s, runner.Reference(kube.Pods, pod.Pod), "NotTriggerScaleUp", "pod didn't trigger scale-up: "+why.String())
	}
	if s.atNodeLimit {
		a.refuse(s, statusReference, "MaxNodesTotalReached", fmt.Sprintf("Max total nodes in cluster reached: %d", s.totals.nodes().most))
	}
	if len(options) > 0 {
		err = a.grow(ctx, s, a.choose(s, options))
	} else if a.EnforceNodeGroupMinSize {
		if o, short := s.toMinimum(); short {
			err = a.grow(ctx, s, o)
		}
	}
	if !a.ScaleDownDisabled {
		a.shrink(s)
	}
	return err
}

// choose lets the expanders pick an option.
func (a *autoscaler) choose(s *snapshot, options []option) option {
	m := &expanderInput{clusterSize: len(s.nodes), draw: func(group string) uint64 { return a.r.Seed.Draw("expander", s.now.String(), group) }}
	m.pricer, _ = a.provider.(cloud.Pricer)
	if config, ok := a.configMaps.Get(prioritiesKey); ok {
		var err error
		m.priorities, err = parsePriorities(config.Data["priorities"])
		if err != nil {
			a.r.Warning(runner.Reference(kube.ConfigMaps, config), "PriorityConfigMapInvalid", "Wrong configuration for priority expander: "+err.Error())
		}
	}
	return pick(a.chain, m, options)
}

func (a *autoscaler) grow(ctx context.Context, s *snapshot, o option) (err error) {
	s.waiting = true
	var done []string
	for _, one := range o.increases() {
		g := one.group
		if refused := g.IncreaseSize(ctx, one.by); apierrors.IsConflict(refused) {
			err = refused
			break
		} else if refused != nil {
			s.backOff(g, cloud.Failure{Message: refused.Error()})
			a.r.Warning(statusReference, "FailedToScaleUpGroup", fmt.Sprintf("Scale-up failed for group %s: %v", g.ID(), refused))
			break
		}
		g.orderedAt = s.now
		g.ordered += one.by
		a.pause(g, s.now.Add(a.ScaleDownDelayAfterAdd))
		a.r.Normal(statusReference, "ScaledUpGroup", fmt.Sprintf("Scale-up: group %s size set to %d instead of %d (max: %d)", g.ID(), one.from+one.by, one.from, g.MaxSize()))
		done = append(done, fmt.Sprintf("{%s %d->%d (max: %d)}", g.ID(), one.from, one.from+one.by, g.MaxSize()))
	}
	if len(done) > 0 {
		for _, pod := range o.pods {
			a.r.Normal(runner.Reference(kube.Pods, pod.Pod), "TriggeredScaleUp", fmt.Sprint("pod triggered scale-up: ", done))
		}
	}
	return err
}

// checkScaleUps gives up on the machines that will not come.
func (a *autoscaler) checkScaleUps(ctx context.Context, s *snapshot) (err error) {
	for _, g := range s.groups {
		giveUp, news := s.reviewOrders(g)
		if news != nil {
			a.r.Warning(statusReference, news.reason, news.message)
		}
		if giveUp == 0 {
			continue
		}
		if refused := g.DecreaseTargetSize(ctx, giveUp); refused != nil {
			err = errors.Join(err, refused)
			continue
		}
		g.gaveUp(giveUp)
		a.r.Normal(statusReference, "DeleteUnregistered", fmt.Sprintf("Removed %d unregistered nodes of group %s", giveUp, g.ID()))
	}
	return err
}

// refuse records why nothing is done, unless the last scan has said the same.
func (a *autoscaler) refuse(s *snapshot, about corev1.ObjectReference, reason, message string) {
	s.lastRefusal[about.UID] = message
	if a.lastRefusal[about.UID] != message {
		a.r.Normal(about, reason, message)
	}
}
