package envtest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/servicerange"
	"github.com/miniplane/miniplane/plane"
)

// standIn turns the flags into the node that they describe, or names the first that it can't.
func (f *flags) standIn(stdout io.Writer) (plane.StandIn, error) {
	for _, step := range []func() error{
		f.checkChoices, f.checkGates, f.pickAPIs, f.pickPlugins, f.pickAuthorizers, f.setRanges, f.setAddress, f.setLimits, f.loadTLS, f.loadCredentials, f.loadAccountKeys,
		func() error { return f.openAudit(stdout) },
	} {
		if err := step(); err != nil {
			return plane.StandIn{}, err
		}
	}
	if len(f.node.Etcd.Servers) == 0 {
		return plane.StandIn{}, errors.New("--etcd-servers must be specified")
	}
	f.node.Server.NoPrivileged = !f.privileged
	f.node.Server.ToleratedSeconds = map[string]int64{corev1.TaintNodeNotReady: f.notReadySeconds, corev1.TaintNodeUnreachable: f.unreachableSeconds}
	return f.node, f.node.Check()
}

func (f *flags) pickAuthorizers() error {
	server := &f.node.Server
	for _, mode := range f.authorizers {
		switch mode {
		case "RBAC":
			server.RBAC = true
		case "AlwaysAllow":
			server.AllowAll = true
		case "Node", "ABAC", "Webhook", "AlwaysDeny":
			if err := f.refuse(mode, "--authorization-mode="+mode); err != nil {
				return err
			}
		default:
			return fmt.Errorf("--authorization-mode: %q is not a valid mode", mode)
		}
	}
	server.AllowAll = server.AllowAll || len(f.authorizers) == 0
	server.Authentication.NoAnonymous = !f.anonymous || server.AllowAll // upstream won't allow everything to everyone
	return nil
}

func (f *flags) setRanges() error {
	ranges := servicerange.Ranges{FirstPort: f.nodePorts.Base, LastPort: f.nodePorts.Base + f.nodePorts.Size - 1}
	if f.nodePorts.Size == 0 {
		ranges.FirstPort, ranges.LastPort = servicerange.Defaults().FirstPort, servicerange.Defaults().LastPort
	}
	for text := range strings.SplitSeq(cmp.Or(f.serviceRanges, "10.0.0.0/24"), ",") {
		prefix, err := netip.ParsePrefix(text)
		switch {
		case err != nil:
			return fmt.Errorf("--service-cluster-ip-range: %q is no range such as 10.0.0.0/24", text)
		case prefix.Addr().BitLen()-prefix.Bits() < 3:
			return fmt.Errorf("--service-cluster-ip-range: %s must have at least 8 addresses", text)
		case slices.Contains(ranges.Families(), servicerange.FamilyOf(prefix.Addr())):
			return fmt.Errorf("--service-cluster-ip-range: %s may have one range of each IP family", f.serviceRanges)
		}
		ranges.Addresses = append(ranges.Addresses, prefix.Masked())
	}
	f.node.Server.Services = ranges
	return nil
}

// setAddress says where others are told to find the API. Upstream's default is an address of the host's,
// though it listens on loopback alone. Ours is as unreachable, and the same on every host.
func (f *flags) setAddress() error {
	if f.securePort < 1 || f.securePort > 65535 {
		return fmt.Errorf("--secure-port %d must be between 1 and 65535", f.securePort)
	}
	if f.insecurePort != 0 && !f.insecureAddress.IsLoopback() {
		return fmt.Errorf("--insecure-bind-address=%s would let anyone do anything: give a loopback address", f.insecureAddress)
	}
	bound, _ := netip.AddrFromSlice(f.bindAddress) // the flag has parsed it
	address, given := netip.AddrFromSlice(f.advertiseAddress)
	address, bound = address.Unmap(), bound.Unmap()
	f.node.Host = address.String()
	if !given || address.IsUnspecified() {
		address, f.node.Host = bound, bound.String()
		if bound.IsUnspecified() {
			f.node.Host = "localhost"
		}
		if !bound.IsGlobalUnicast() {
			address = netip.MustParseAddr("10.0.255.1")
			if f.node.Server.Services.APIAddress().Is6() {
				address = netip.MustParseAddr("fd00:10:0:255::1")
			}
		}
	}
	f.node.Host = cmp.Or(f.externalHostname, f.node.Host)
	if !slices.Contains([]string{"lease", "master-count", "none", ""}, f.reconciler) {
		return fmt.Errorf("--endpoint-reconciler-type: %q is none of lease, master-count and none", f.reconciler)
	}
	if f.reconciler == "none" || !address.IsGlobalUnicast() { // which Endpoints may not hold
		address = netip.Addr{}
	}
	f.node.Server.Address = netip.AddrPortFrom(address, uint16(f.securePort))
	return nil
}

// setLimits turns no request away under priority and fairness, which has them wait, nor where a limit is 0.
func (f *flags) setLimits() error {
	const unlimited, forever = 1 << 30, 100 * 365 * 24 * time.Hour
	options := &f.node.APIServer
	for name, limit := range map[string]*int{"max-requests-inflight": &options.MaxRequestsInflight, "max-mutating-requests-inflight": &options.MaxMutatingRequestsInflight} {
		if *limit < 0 {
			return fmt.Errorf("--%s can not be negative", name)
		}
		if f.fairness || *limit == 0 {
			*limit = unlimited
		}
	}
	for name, value := range map[string]time.Duration{
		"request-timeout": f.node.Server.RequestTimeout, "min-request-timeout": time.Duration(f.watchSeconds),
		"event-ttl": options.EventTTL, "etcd-compaction-interval": f.node.CompactionInterval,
	} {
		if value < 0 {
			return fmt.Errorf("--%s can not be negative", name)
		}
	}
	options.EventTTL, f.node.CompactionInterval = cmp.Or(options.EventTTL, forever), cmp.Or(f.node.CompactionInterval, forever)
	f.node.Server.WatchTimeout = time.Duration(f.watchSeconds) * time.Second
	return nil
}
