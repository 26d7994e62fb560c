package apiserver

import (
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/access/auth"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/admission"
	"github.com/miniplane/miniplane/apiserver/internal/audit"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/servicerange"
)

// The types that a StandIn's fields have.
type (
	// Authentication says whom to believe.
	Authentication = auth.Options
	// FrontProxy is a client that may name a request's user.
	FrontProxy = auth.FrontProxy
	// User is who a request is made as.
	User = request.User
)

// StandIn has a server pass for a bare kube-apiserver: it starts with that one's objects and none of a
// miniplane cluster's, and has the settings that only that one's flags give.
type StandIn struct {
	// TLS has the certificates that clients are shown.
	TLS *tls.Config
	// NoHTTP2 leaves clients HTTP/1.1. MaxStreams, if set, bounds the requests on one connection of HTTP/2.
	NoHTTP2    bool
	MaxStreams int
	// Insecure, if set, is a port for plain HTTP on which everyone is an administrator.
	Insecure net.Listener
	// ProxyCertificate is shown to the servers of APIServices.
	ProxyCertificate tls.Certificate

	Authentication Authentication
	// RBAC gives the cluster its default roles. AllowAll has no need of them.
	RBAC, AllowAll bool

	// Serves picks among the built-in resources, by the name in their paths.
	Serves   func(schema.GroupVersionResource) bool
	Services servicerange.Ranges
	// Address is what the Endpoints of the Service kubernetes show. The zero value has none made.
	Address netip.AddrPort
	// WithNodes gives the cluster its default node group and storage class, for a kubelet.
	WithNodes bool
	// QuotaByStatus has a ResourceQuota judged by its status alone, where no controller keeps that.
	QuotaByStatus bool
	// WatchCache has a list at resourceVersion 0 come whole, whatever its limit.
	WatchCache bool
	// NoPrivileged refuses privileged containers.
	NoPrivileged bool
	// ToleratedSeconds is how long a pod stays on a node that is not ready or unreachable, by the taint's key.
	ToleratedSeconds map[string]int64
	// Audit, if set, records requests.
	Audit *audit.Log

	// RequestTimeout bounds a request that is no stream, and WatchTimeout is the least that a watch lasts
	// unless it asks otherwise. Zero leaves each as it is.
	RequestTimeout, WatchTimeout time.Duration
}

// serves reports whether a built-in resource is part of the API.
func (s *Server) serves(name schema.GroupVersionResource) bool {
	return s.setup.StandIn == nil || s.setup.StandIn.Serves(name)
}

func (s *Server) servedKinds() []*resource.Resource {
	return slices.DeleteFunc(kinds.All(), func(res *resource.Resource) bool { return !s.serves(res.GVR()) })
}

func (s *Server) addEndpoints(endpoints ...rest.Endpoint) {
	s.catalog.AddEndpoints(slices.DeleteFunc(endpoints, func(e rest.Endpoint) bool { return !s.serves(e.GVR()) })...)
}

func (s *Server) serviceRanges() servicerange.Ranges {
	if s.setup.StandIn == nil {
		return servicerange.Defaults()
	}
	return s.setup.StandIn.Services
}

// NewAuditLog returns a log with the policy in a file. The format is json or legacy.
func NewAuditLog(policyFile, format string, out io.Writer) (*audit.Log, error) {
	return audit.New(policyFile, format, out)
}

// UpstreamPlugins names the admission plugins of Kubernetes.
func UpstreamPlugins() []string { return admission.Upstream() }

// HasPlugin reports whether an admission plugin can be enabled.
func HasPlugin(name string) bool { return admission.Selection{Enable: []string{name}}.Check() == nil }
