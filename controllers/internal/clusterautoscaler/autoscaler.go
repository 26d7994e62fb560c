// Package clusterautoscaler adds nodes for pods that fit nowhere, and removes nodes that are not
// needed. It reads requests, never usage, and asks the scheduler's own engine whether a pod fits.
//
// Each scan takes a snapshot, simulates on it without writing anything (scaleup.go, expander.go,
// scaledown.go), and then acts through a cloud.CloudProvider. With the built-in provider a scan that
// could find nothing new is left out.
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

	// asleep says that no scan is due until something changes.
	asleep atomic.Bool
	// polls says that the provider can change without an object changing.
	polls bool

	// scanning keeps Cleanup from overlapping a scan.
	scanning  sync.Mutex
	histories map[string]*history
	prepared  map[*corev1.Pod]*placement.Pod
	unneeded  map[string]time.Time
	removals  map[string]*removal
	// pausedUntil is when nodes may be removed again.
	pausedUntil time.Time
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
		histories: map[string]*history{}, removals: map[string]*removal{},
	}
	groups := runner.CachedClient(r, kube.NodeGroups)
	if provider == nil {
		a.provider = &nodeGroups{groups: groups, nodes: a.nodes, leases: runner.CachedClient(r, kube.Leases)}
	}
	if _, prices := a.provider.(cloud.Pricer); !prices && strings.Contains(settings.Expander, "price") {
		return fmt.Errorf("the price expander needs prices, and provider %s is no cloud.Pricer", a.provider.Name())
	}

	task := r.Task(a.scan)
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
	groups := a.provider.NodeGroups()
	if len(groups) == 0 && !a.polls && len(a.histories)+len(a.unneeded)+len(a.removals) == 0 {
		a.asleep.Store(false) // only a NodeGroup can give it work
		return 0, a.syncAllTaints(ctx, a.nodes.List())
	}
	s := a.snapshot(groups)
	err := errors.Join(a.checkScaleUps(ctx, s), a.advanceRemovals(ctx, s))
	if s.healthy() {
		err = errors.Join(err, a.rescale(ctx, s))
	} else {
		a.r.Warning(statusReference, "ClusterUnhealthy", "Cluster is unhealthy")
	}
	a.lastRefusal = s.lastRefusal
	err = errors.Join(err, a.syncAllTaints(ctx, s.nodes), a.report(ctx, s))
	a.failures.Note(kube.Key{}, err) // the next scan tries again
	if err != nil || a.polls || s.waiting || len(a.unneeded)+len(a.removals) > 0 {
		return a.untilScan(), nil
	}
	return 0, nil
}

// rescale grows a group or, if none needs to grow, looks for nodes to remove.
func (a *autoscaler) rescale(ctx context.Context, s *snapshot) error {
	options, refusals := s.options(s.stillPending())
	for pod, why := range refusals {
		a.refuse(s, runner.Reference(kube.Pods, pod.Pod), "NotTriggerScaleUp", "pod didn't trigger scale-up: "+why.String())
	}
	if s.atNodeLimit {
		a.refuse(s, statusReference, "MaxNodesTotalReached", fmt.Sprintf("Max total nodes in cluster reached: %d", s.maxNodes()))
	}
	if len(options) > 0 {
		return a.grow(ctx, s, a.choose(s, options))
	}
	for _, g := range s.groups {
		if room, _ := s.headroom(g); a.EnforceNodeGroupMinSize && g.TargetSize() < g.MinSize() && room > 0 {
			return a.grow(ctx, s, option{group: g, nodes: min(g.MinSize()-g.TargetSize(), room)})
		}
	}
	if a.ScaleDownDisabled {
		return nil
	}
	a.shrink(s)
	return nil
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

func (a *autoscaler) grow(ctx context.Context, s *snapshot, o option) error {
	g := o.group
	from := o.group.TargetSize()
	s.waiting = true
	if err := g.IncreaseSize(ctx, o.nodes); apierrors.IsConflict(err) {
		return err
	} else if err != nil {
		g.backOff(s.now, cloud.Failure{Message: err.Error()})
		a.r.Warning(statusReference, "FailedToScaleUpGroup", fmt.Sprintf("Scale-up failed for group %s: %v", g.ID(), err))
		return nil
	}
	g.scaledUpAt = s.now
	a.pause(s.now.Add(a.ScaleDownDelayAfterAdd))
	a.r.Normal(statusReference, "ScaledUpGroup", fmt.Sprintf("Scale-up: group %s size set to %d instead of %d (max: %d)", g.ID(), from+o.nodes, from, g.MaxSize()))
	for _, pod := range o.pods {
		a.r.Normal(runner.Reference(kube.Pods, pod.Pod), "TriggeredScaleUp",
			fmt.Sprintf("pod triggered scale-up: [{%s %d->%d (max: %d)}]", g.ID(), from, from+o.nodes, g.MaxSize()))
	}
	return nil
}

// checkScaleUps gives up on the machines that will not come, so that they stop counting as upcoming
// in this very scan.
func (a *autoscaler) checkScaleUps(ctx context.Context, s *snapshot) (err error) {
	for _, g := range s.groups {
		missing := g.TargetSize() - len(g.nodes)
		s.waiting = s.waiting || missing > 0 || g.starting > 0 || s.now.Before(g.backoffUntil)
		if missing <= 0 {
			g.scaledUpAt = time.Time{}
			continue
		}
		if g.scaledUpAt.IsZero() {
			g.scaledUpAt = s.now
		}
		failed := 0
		failure := cloud.Failure{}
		for _, instance := range g.Instances() {
			if instance.State == cloud.InstanceCreating && instance.Failure != nil {
				failed++
				failure = *instance.Failure
			}
		}
		switch waited := s.now.Sub(g.scaledUpAt); {
		case failed > 0:
			a.r.Warning(statusReference, "FailedToScaleUpGroup", fmt.Sprintf("Failed adding %d nodes to group %s: %s", failed, g.ID(), failure.Message))
		case waited > a.MaxNodeProvisionTime:
			failed = missing
			failure.Message = fmt.Sprintf("Nodes added to group %s failed to register within %s", g.ID(), waited)
			a.r.Warning(statusReference, "ScaleUpTimedOut", failure.Message)
		default:
			continue
		}
		g.backOff(s.now, failure)
		g.failedInstances = min(failed, missing)
		if refused := g.DecreaseTargetSize(ctx, g.failedInstances); refused != nil {
			err = errors.Join(err, refused)
			continue
		}
		a.r.Normal(statusReference, "DeleteUnregistered", fmt.Sprintf("Removed %d unregistered nodes of group %s", g.failedInstances, g.ID()))
		g.failedInstances = 0
	}
	return err
}

func (a *autoscaler) pause(until time.Time) {
	if until.After(a.pausedUntil) {
		a.pausedUntil = until
	}
}

// refuse records why nothing is done, unless the last scan has said the same.
func (a *autoscaler) refuse(s *snapshot, about corev1.ObjectReference, reason, message string) {
	s.lastRefusal[about.UID] = message
	if a.lastRefusal[about.UID] != message {
		a.r.Normal(about, reason, message)
	}
}
