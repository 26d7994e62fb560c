package plane

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/idle"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/seed"
	"github.com/miniplane/miniplane/kubelet"
)

// RemoteOptions describes parts that reach their apiserver, ours or upstream's, over the network.
type RemoteOptions struct {
	PartOptions
	Kubeconfig string
	Parts      []string
	Seed       seed.Seed
	// MetricsListen, if set, serves /metrics and /healthz there, over plain HTTP.
	MetricsListen string

	// remember is told when the cluster's apiservers change.
	remember func(*rest.Config, []string) error
}

// remoteCluster is a remote process's tie to its cluster.
type remoteCluster struct {
	options  RemoteOptions
	config   *rest.Config
	client   *kube.Client
	failover *kubeconfig.Failover
	servers  []string
}

// RunRemote runs parts until ctx ends. It calls ready once they have done the work that was
// waiting, or stand by.
func RunRemote(ctx context.Context, options RemoteOptions, ready func()) error {
	l := &remoteCluster{options: options}
	var err error
	if l.config, l.servers, err = kubeconfig.Load(options.Kubeconfig); err != nil {
		return err
	}
	l.config.Wrap(kube.PoolConnections(l.config))
	l.failover = kubeconfig.NewFailover(l.config.Host, l.servers)
	l.config.Wrap(l.failover.Wrap)
	if l.client, err = kube.NewClient(l.config); err != nil {
		return err
	}
	if slices.Contains(options.Parts, Kubelet) {
		lock, err := lockHost(options.Kubelet)
		if err != nil {
			return err
		}
		defer lock.Close()
	}
	clusterClock, ours, err := l.firstContact(ctx)
	if err != nil || ctx.Err() != nil {
		return err
	}

	if ours {
		l.impersonatePart(ctx)
	}

	life, fail := context.WithCancelCause(ctx)
	env, registry := newEnv(clusterClock, options.Seed, options.Log)
	s := &supervisor{
		nearby: &kubeletapi.Nearby{},
		env:    env, options: options.PartOptions, node: "part", fail: fail, kubelets: []kubelet.Options{options.Kubelet},
		config: func(string) (*rest.Config, error) { return l.config, nil },
	}
	if err := s.start(life, options.Parts); err != nil {
		fail(err)
	}
	if ours {
		s.running.Go(func() { fail(l.followCluster(life, clusterClock)) })
	}
	if idle.AtStart(life, options.Log, env.Idle.Wait) == nil {
		s.running.Go(func() { fail(serveMetrics(life, options.MetricsListen, registry)) })
		ready()
	}
	<-life.Done()
	s.running.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(life)
}

// firstContact waits for the apiserver, and returns its clock. Upstream's has none but the wall.
func (l *remoteCluster) firstContact(ctx context.Context) (_ *clock.Clock, ours bool, err error) {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		reading, err := l.clock(ctx)
		switch {
		case err == nil:
			return clock.New(reading.Offset.Duration), true, nil
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
			return clock.New(0), false, nil
		case isRemoval(err):
			return nil, false, ErrRemoved
		case apierrors.IsUnauthorized(err):
			return nil, false, fmt.Errorf("%s does not accept the credentials in %s", l.config.Host, l.options.Kubeconfig)
		case attempt == 5:
			l.options.Log.Warn("waiting for the apiserver", "server", l.config.Host, "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil, false, nil
}

func isRemoval(err error) bool {
	return apierrors.IsUnauthorized(err) && strings.Contains(err.Error(), "has been removed")
}

const askTimeout = 5 * time.Second

func (l *remoteCluster) clock(ctx context.Context) (controlapi.Clock, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return kube.JSON[controlapi.Clock](ctx, l.client, kube.Request{Path: controlapi.PathClock})
}

// followCluster follows the list of apiservers, and the clock, which may have been skipped while this
// process was cut off. It returns when the node has been removed.
func (l *remoteCluster) followCluster(ctx context.Context, clusterClock *clock.Clock) error {
	for {
		asking, cancel := context.WithTimeout(ctx, askTimeout)
		servers, err := kube.JSON[[]string](asking, l.client, kube.Request{Path: controlapi.PathServers})
		cancel()
		if isRemoval(err) {
			return ErrRemoved
		}
		if err == nil && !slices.Equal(servers, l.servers) {
			l.servers = servers
			l.failover.SetServers(servers)
			if l.options.remember != nil {
				if err := l.options.remember(l.config, servers); err != nil {
					l.options.Log.Warn("the list of apiservers could not be saved", "error", err)
				}
			}
		}
		if reading, err := l.clock(ctx); err == nil && reading.Now.Sub(clusterClock.Now()) > time.Second {
			clusterClock.AdvanceTo(reading.Now)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Second):
		}
	}
}
