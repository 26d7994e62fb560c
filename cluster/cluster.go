// Package cluster runs a whole Kubernetes control plane inside the calling process: etcd, the
// apiserver, the scheduler, the controllers and a simulated kubelet. Nothing is downloaded, and any
// number of clusters can run side by side. In a test, use package clustertest.
//
// It is part of the Go API that releases keep.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/api/cloud"
	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/cluster/internal/guest"
	"github.com/miniplane/miniplane/cluster/internal/scaffold"
	"github.com/miniplane/miniplane/controllers"
	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/runtime/seed"
	"github.com/miniplane/miniplane/plane"
	"github.com/miniplane/miniplane/scheduler"
)

// NoNodes as Options.Nodes asks for a cluster without compute nodes.
const NoNodes = -1

// Options describes a cluster. The zero value is a throwaway cluster of three nodes on free ports.
type Options struct {
	// Nodes is the number of compute nodes, or NoNodes. With 0 a new cluster has three, and one in
	// an existing DataDir keeps those that it has.
	Nodes int
	// Controllers is a list as `miniplane up --controllers` takes it, such as "*,-hpa". Empty means all.
	Controllers string
	// DataDir keeps the cluster on disk, to be started again. Without it the cluster lives in a
	// temporary folder, without fsync, until Stop.
	DataDir string

	// CRDs and Webhooks are manifests that are in force by the time Start returns: files, or folders such
	// as kubebuilder's config/crd, config/crd/bases and config/webhook. Each webhook in them that names a
	// Service is pointed at Cluster.WebhookServer.
	CRDs, Webhooks []string
	// CloudProvider, if set, is what the cluster autoscaler grows and shrinks, in place of NodeGroups.
	CloudProvider cloud.CloudProvider

	// Paused holds the clock still, except while Skip runs. Nothing then depends on how fast the
	// machine is. A paused clock starts at StartTime, by default midnight UTC on 1 January 2025.
	Paused    bool
	StartTime time.Time
	// Seed, unless 0, makes tie-breaks, and the names generated for objects other than Events, the same in every run.
	Seed uint64
	// Logger gets the parts' logs. Without one, errors go to standard error and the rest is dropped.
	Logger *slog.Logger

	// The parts' own settings. Addresses that are left empty get a free port on loopback.
	APIServer         apiserver.Options
	Scheduler         scheduler.Options
	ControllerOptions controllers.Options
}

// Cluster is a running cluster. Its methods are safe for concurrent use.
type Cluster struct {
	control  *plane.Control
	guests   *guest.Guests
	webhooks WebhookServer
	// releasePort gives up the webhooks' port.
	releasePort func()
}

// Start runs a cluster, and returns once it is ready to run pods. ctx bounds only the start: the
// cluster runs until Stop.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	objects, err := scaffold.Load(slices.Concat(options.CRDs, options.Webhooks)...)
	if err != nil {
		return nil, err
	}
	config := options.config()
	control, err := plane.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{control: control, guests: guest.New(control.Clock, control.Idle, config.Log), releasePort: func() {}}
	if err = c.install(ctx, objects); err == nil && options.DataDir != "" {
		err = control.Announce()
	}
	if err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) install(ctx context.Context, objects []*unstructured.Unstructured) error {
	if len(objects) == 0 {
		return nil
	}
	if err := c.redirectWebhooks(objects); err != nil {
		return err
	}
	// A scaffold's Service is in a namespace that only a deployment makes, and no call goes through it here.
	var services, others []*unstructured.Unstructured
	for _, o := range objects {
		if o.GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Service") {
			services = append(services, o)
		} else {
			others = append(others, o)
		}
	}
	if err := c.apply(ctx, others); err != nil {
		return err
	}
	for n := range services {
		if err := c.apply(ctx, services[n:n+1]); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return c.Settle(ctx)
}

// check refuses the options that would otherwise be passed over.
func (o Options) check() error {
	switch {
	case !o.StartTime.IsZero() && !o.Paused:
		return errors.New("Options.StartTime needs Options.Paused: a clock that runs starts at the wall's time")
	case o.CloudProvider != nil && o.ControllerOptions.CloudProvider != nil:
		return errors.New("Options.CloudProvider and Options.ControllerOptions.CloudProvider are both set: keep one")
	}
	return nil
}

func (o Options) config() plane.Config {
	const anyPort = "127.0.0.1:0"
	o.APIServer.Listen = cmp.Or(o.APIServer.Listen, anyPort)
	o.ControllerOptions.DNSListen = cmp.Or(o.ControllerOptions.DNSListen, anyPort)
	if o.Logger == nil {
		o.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	}
	if o.CloudProvider != nil {
		o.ControllerOptions.CloudProvider = o.CloudProvider
	}
	config := plane.Config{
		DataDir: o.DataDir, Seed: seed.Seed(o.Seed), APIServer: o.APIServer,
		PartOptions: plane.PartOptions{Log: o.Logger, Enabled: o.Controllers, Scheduler: o.Scheduler, Controllers: o.ControllerOptions},
	}
	if o.Nodes == NoNodes {
		config.Nodes = new(0)
	} else if o.Nodes != 0 {
		config.Nodes = &o.Nodes
	}
	if o.Paused {
		config.PausedAt = cmp.Or(o.StartTime, plane.Epoch)
	}
	return config
}

// Stop ends the cluster, and returns once its ports are closed and its temporary files are gone.
// It may be called more than once.
func (c *Cluster) Stop() {
	c.control.Stop()
	c.releasePort()
	if c.webhooks.CertDir != "" {
		_ = os.RemoveAll(c.webhooks.CertDir) // it is the system's to sweep up otherwise
	}
}

// RESTConfig returns an administrator's settings for client-go or controller-runtime, without a
// rate limit. The caller may change them.
func (c *Cluster) RESTConfig() *rest.Config { return rest.CopyConfig(c.control.Admin) }

// AddUser returns the settings of a user who may do only what RBAC grants to that name and those groups.
func (c *Cluster) AddUser(name string, groups ...string) (*rest.Config, error) {
	if name == "" {
		return nil, errors.New("a user needs a name")
	}
	return c.control.Server.Config(name, groups...)
}

// Kubeconfig returns an administrator's kubeconfig, for kubectl or helm.
func (c *Cluster) Kubeconfig() ([]byte, error) { return kubeconfig.Marshal(c.control.Admin, nil) }

// Settle waits until every part is idle: each has seen every write so far, and has nothing left to
// do until more time passes. It also waits for the controllers that use NewQueue and NewInformer, and
// has them make at once the retries that they want within a moment.
//
// If one of those blocks, never comes to rest or keeps failing, the error names it.
func (c *Cluster) Settle(ctx context.Context) error {
	defer c.guests.Hurry()()
	if err := c.whileRunning(ctx, c.control.Idle.Wait); err != nil {
		return err
	}
	return c.guests.Failing()
}

// Skip moves the clock on by d. It runs every timer on the way in order, and lets the cluster
// settle after each, so the outcome is the one that waiting would give. Its errors are those of Settle.
func (c *Cluster) Skip(ctx context.Context, d time.Duration) error {
	if err := c.whileRunning(ctx, func(ctx context.Context) error { return c.control.Server.Skip(ctx, d) }); err != nil {
		return err
	}
	return c.guests.Failing()
}

// whileRunning calls f, and ends it, with the reason, if the cluster stops.
func (c *Cluster) whileRunning(ctx context.Context, f func(context.Context) error) (err error) {
	ctx, cancel := c.control.Bound(ctx)
	defer cancel()
	if ctx.Err() == nil {
		err = f(ctx)
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
		return cause
	}
	return err
}
