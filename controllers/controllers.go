// Package controllers runs the loops that turn wishes into pods: the workload controllers, garbage
// collection, node lifecycle, volume binding, DNS and the autoscalers. Each is a client of the API,
// and works against upstream's apiserver too.
//
// Releases keep the fields of Options, which cluster.Options holds, and of the types within it. The
// other names are for package plane, and may change in any release.
package controllers

import (
	"fmt"
	"sync"

	"github.com/miniplane/miniplane/controllers/internal/aggregation"
	"github.com/miniplane/miniplane/controllers/internal/certificates"
	"github.com/miniplane/miniplane/controllers/internal/clusterautoscaler"
	"github.com/miniplane/miniplane/controllers/internal/cronjob"
	"github.com/miniplane/miniplane/controllers/internal/daemonset"
	"github.com/miniplane/miniplane/controllers/internal/deployment"
	"github.com/miniplane/miniplane/controllers/internal/disruption"
	"github.com/miniplane/miniplane/controllers/internal/dns"
	"github.com/miniplane/miniplane/controllers/internal/endpoints"
	"github.com/miniplane/miniplane/controllers/internal/garbagecollector"
	"github.com/miniplane/miniplane/controllers/internal/hpa"
	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/controllers/internal/job"
	"github.com/miniplane/miniplane/controllers/internal/metrics"
	"github.com/miniplane/miniplane/controllers/internal/namespace"
	"github.com/miniplane/miniplane/controllers/internal/nodelifecycle"
	"github.com/miniplane/miniplane/controllers/internal/podgc"
	"github.com/miniplane/miniplane/controllers/internal/policystatus"
	"github.com/miniplane/miniplane/controllers/internal/replicaset"
	"github.com/miniplane/miniplane/controllers/internal/resourceclaim"
	"github.com/miniplane/miniplane/controllers/internal/resourcequota"
	"github.com/miniplane/miniplane/controllers/internal/serviceaccount"
	"github.com/miniplane/miniplane/controllers/internal/servicecidr"
	"github.com/miniplane/miniplane/controllers/internal/statefulset"
	"github.com/miniplane/miniplane/controllers/internal/volume"
	"github.com/miniplane/miniplane/controllers/internal/vpa"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// controller is one entry of the list.
type controller struct {
	name     string // switches it on and off
	signer   string // signs its Events and its writes
	register func(*runner.Runner) error
}

// list returns every controller. kinds gives the one inventory that they share.
func list(o Options, nearby *kubeletapi.Nearby, kinds func() (*inventory.Inventory, error)) []controller {
	withKinds := func(register func(*runner.Runner, *inventory.Inventory)) func(*runner.Runner) error {
		return func(r *runner.Runner) error {
			shared, err := kinds()
			if err == nil {
				register(r, shared)
			}
			return err
		}
	}
	return []controller{
		{"deployment", "deployment-controller", always(deployment.Register)},
		{"replicaset", "replicaset-controller", always(replicaset.Register)},
		{"replicationcontroller", "replication-controller", always(replicaset.RegisterReplicationControllers)},
		{"statefulset", "statefulset-controller", always(statefulset.Register)},
		{"daemonset", "daemonset-controller", always(daemonset.Register)},
		{"job", "job-controller", always(job.Register)},
		{"ttl-after-finished", "ttl-after-finished-controller", always(job.RegisterTTL)},
		{"cronjob", "cronjob-controller", always(cronjob.Register)},
		{"disruption", "disruption-controller", withKinds(disruption.Register)},
		{"podgc", "pod-garbage-collector", always(func(r *runner.Runner) { podgc.Register(r, o.TerminatedPodGCThreshold) })},
		{"garbagecollector", "garbage-collector", withKinds(garbagecollector.Register)},
		{"namespace", "namespace-controller", withKinds(namespace.Register)},
		{"resourcequota", "resourcequota-controller", withKinds(resourcequota.Register)},
		{"serviceaccount", "serviceaccount-controller", always(serviceaccount.Register)},
		{"serviceaccount-token", "tokens-controller", serviceaccount.RegisterTokens},
		{"csrapproving", "certificate-approver", always(certificates.RegisterApproving)},
		{"csrsigning", "certificate-signer", always(certificates.RegisterSigning)},
		{"csrcleaner", "certificate-cleaner", always(certificates.RegisterCleaner)},
		{"root-ca-cert-publisher", "root-ca-cert-publisher", serviceaccount.RegisterRootCA},
		{"clusterrole-aggregation", "clusterrole-aggregation-controller", always(aggregation.Register)},
		{"validatingadmissionpolicy-status", "validatingadmissionpolicy-status-controller", withKinds(policystatus.Register)},
		{"endpoint", "endpoint-controller", always(endpoints.RegisterEndpoints)},
		{"endpointslice", "endpointslice-controller", always(endpoints.RegisterSlices)},
		{"endpointslicemirroring", "endpointslice-mirroring-controller", always(endpoints.RegisterMirroring)},
		{"service-cidr", "service-cidr-controller", always(servicecidr.Register)},
		{"nodelifecycle", "node-controller", always(func(r *runner.Runner) { nodelifecycle.Register(r, o.NodeMonitorGracePeriod, o.NodeEvictionRate) })},
		{"taint-eviction", "taint-eviction-controller", always(nodelifecycle.RegisterEviction)},
		{"persistentvolume-binder", "persistentvolume-controller", always(volume.RegisterBinder)},
		{"pv-protection", "pv-protection-controller", always(volume.RegisterVolumeProtection)},
		{"pvc-protection", "pvc-protection-controller", always(volume.RegisterClaimProtection)},
		{"ephemeral-volume", "ephemeral-volume-controller", always(volume.RegisterEphemeral)},
		{"resourceclaim", "resourceclaim-controller", always(resourceclaim.Register)},
		{"hpa", "horizontal-pod-autoscaler", withKinds(func(r *runner.Runner, kinds *inventory.Inventory) {
			hpa.Register(r, kinds, metrics.Client{API: r.Client, Nearby: nearby}, hpa.Settings(o.HPA))
		})},
		{"vpa", "vpa", withKinds(func(r *runner.Runner, kinds *inventory.Inventory) {
			vpa.Register(r, kinds, nearby, vpa.Settings(o.VPA))
		})},
		{"cluster-autoscaler", "cluster-autoscaler", func(r *runner.Runner) error {
			return clusterautoscaler.Register(r, o.ClusterAutoscaler, o.CloudProvider)
		}},
		{"dns", "dns", always(func(r *runner.Runner) { dns.Register(r, o.DNSListen) })},
	}
}

// always adapts a registration that cannot fail.
func always(register func(*runner.Runner)) func(*runner.Runner) error {
	return func(r *runner.Runner) error {
		register(r)
		return nil
	}
}

// Names lists the controllers, as --controllers knows them.
func Names() (names []string) {
	for _, c := range list(Options{}, nil, nil) {
		names = append(names, c.name)
	}
	return names
}

// Register adds the enabled controllers to a runner.
func Register(r *runner.Runner, o Options, nearby *kubeletapi.Nearby, enabled func(name string) bool) error {
	if err := o.complete(); err != nil {
		return err
	}
	kinds := sync.OnceValues(func() (*inventory.Inventory, error) { return inventory.New(r.Named("discovery")) })
	for _, c := range list(o, nearby, kinds) {
		if !enabled(c.name) {
			continue
		}
		if err := c.register(r.Named(c.signer)); err != nil {
			return fmt.Errorf("starting the %s controller: %w", c.name, err)
		}
	}
	return nil
}
