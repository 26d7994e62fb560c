package envtest

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/plane"
)

// The variables that stand for flags, since a suite passes only kube-apiserver's.
const (
	controllersVariable = "MINIPLANE_ENVTEST_CONTROLLERS"
	ignoreVariable      = "MINIPLANE_ENVTEST_IGNORE"
)

// flags are those of kube-apiserver that we honour. Most are read straight into node.
type flags struct {
	set  *pflag.FlagSet
	node plane.StandIn
	// ignored are the flags, gates and plugins that the user has told us to pass over.
	ignored []string

	bindAddress, insecureAddress, advertiseAddress net.IP
	securePort, insecurePort                       int
	externalHostname, reconciler                   string

	certDir, certFile, keyFile, tlsVersion string
	cipherSuites                           []string
	proxyCertFile, proxyKeyFile            string

	anonymous                             bool
	clientCAFile, tokenFile, proxyCAFile  string
	proxy                                 apiserver.FrontProxy
	issuers, accountKeyFiles, authorizers []string
	signingKeyFile                        string

	audit auditFlags

	admissionControl, featureGates, emulated []string
	runtimeConfig                            cliflag.ConfigurationMap
	privileged, fairness                     bool
	serviceRanges                            string
	nodePorts                                utilnet.PortRange
	notReadySeconds, unreachableSeconds      int64
	watchSeconds, verbosity                  int
	version                                  string
}

// parseFlags returns what it could read, even with an error.
func parseFlags(args []string, getenv func(string) string) (*flags, error) {
	f := &flags{set: pflag.NewFlagSet("", pflag.ContinueOnError), ignored: strings.FieldsFunc(getenv(ignoreVariable), func(r rune) bool { return r == ',' || r == ' ' })}
	f.node.Enabled = strings.TrimSpace(getenv(controllersVariable))
	f.set.SetOutput(io.Discard)
	f.set.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	f.addServing()
	f.addAccess()
	f.addAPI()
	f.addAudit()
	addListed(f.set, harmless)
	held := addListed(f.set, fixed)
	if err := f.set.Parse(args); err != nil {
		for _, arg := range args { // it may come after the fault
			if dir, ok := strings.CutPrefix(arg, "--cert-dir="); ok {
				f.certDir = dir
			}
		}
		return f, err
	}
	if i := slices.IndexFunc(f.set.Args(), func(arg string) bool { return arg != "" }); i >= 0 {
		return f, fmt.Errorf("it takes no arguments, but got %q", f.set.Arg(i))
	}
	for _, name := range held {
		if flag := f.set.Lookup(name); flag.Value.String() != flag.DefValue {
			if err := f.refuse(name, "--"+name+"="+flag.Value.String()); err != nil {
				return f, err
			}
		}
	}
	return f, nil
}

func (f *flags) ignores(name string) bool {
	return slices.Contains(f.ignored, name) || slices.Contains(f.ignored, "--"+name)
}

// refuse returns the error for a setting that we can't honour, unless the user has us pass over its name.
func (f *flags) refuse(name, setting string) error {
	if f.ignores(name) {
		return nil
	}
	return fmt.Errorf("cannot honour %s, which would change answers: leave it out, or set %s=%s to run without it", setting, ignoreVariable, name)
}

func (f *flags) addServing() {
	set, config, server := f.set, &f.node.Config, &f.node.Server
	loopback := net.IPv4(127, 0, 0, 1)
	set.IPVar(&f.bindAddress, "bind-address", loopback, "")
	set.IntVar(&f.securePort, "secure-port", 6443, "")
	set.IPVar(&f.advertiseAddress, "advertise-address", nil, "")
	set.StringVar(&f.externalHostname, "external-hostname", "", "")
	set.StringVar(&f.reconciler, "endpoint-reconciler-type", "lease", "")
	// Kubernetes has dropped these two, but envtest before 0.9 knows no other way in.
	set.IPVar(&f.insecureAddress, "insecure-bind-address", loopback, "")
	set.IntVar(&f.insecurePort, "insecure-port", 0, "")

	set.StringVar(&f.certDir, "cert-dir", "", "")
	set.StringVar(&f.certFile, "tls-cert-file", "", "")
	set.StringVar(&f.keyFile, "tls-private-key-file", "", "")
	set.StringVar(&f.tlsVersion, "tls-min-version", "", "")
	set.StringSliceVar(&f.cipherSuites, "tls-cipher-suites", nil, "")
	set.BoolVar(&server.NoHTTP2, "disable-http2-serving", false, "")
	set.IntVar(&server.MaxStreams, "http2-max-streams-per-connection", 0, "")
	set.StringVar(&f.proxyCertFile, "proxy-client-cert-file", "", "")
	set.StringVar(&f.proxyKeyFile, "proxy-client-key-file", "", "")

	set.BoolVar(&f.fairness, "enable-priority-and-fairness", true, "")
	set.IntVar(&config.APIServer.MaxRequestsInflight, "max-requests-inflight", 400, "")
	set.IntVar(&config.APIServer.MaxMutatingRequestsInflight, "max-mutating-requests-inflight", 200, "")
	set.DurationVar(&server.RequestTimeout, "request-timeout", time.Minute, "")
	set.IntVar(&f.watchSeconds, "min-request-timeout", 1800, "")
	set.BoolVar(&config.APIServer.Pprof, "profiling", true, "")

	set.StringSliceVar(&config.Etcd.Servers, "etcd-servers", nil, "")
	set.StringVar(&f.node.EtcdPrefix, "etcd-prefix", "/registry", "")
	set.StringVar(&config.Etcd.CAFile, "etcd-cafile", "", "")
	set.StringVar(&config.Etcd.CertFile, "etcd-certfile", "", "")
	set.StringVar(&config.Etcd.KeyFile, "etcd-keyfile", "", "")
	set.DurationVar(&config.CompactionInterval, "etcd-compaction-interval", 5*time.Minute, "")

	set.IntVarP(&f.verbosity, "v", "v", 0, "")
	set.StringVar(&f.version, "version", "false", "")
	set.Lookup("version").NoOptDefVal = "true"
}

func (f *flags) addAccess() {
	set, options := f.set, &f.node.Server.Authentication
	set.BoolVar(&f.anonymous, "anonymous-auth", true, "")
	set.StringVar(&f.clientCAFile, "client-ca-file", "", "")
	set.StringVar(&f.tokenFile, "token-auth-file", "", "")
	set.BoolVar(&options.BootstrapTokens, "enable-bootstrap-token-auth", false, "")
	set.StringSliceVar(&f.authorizers, "authorization-mode", nil, "")

	set.StringVar(&f.proxyCAFile, "requestheader-client-ca-file", "", "")
	set.StringSliceVar(&f.proxy.Names, "requestheader-allowed-names", nil, "")
	set.StringSliceVar(&f.proxy.UserHeaders, "requestheader-username-headers", nil, "")
	set.StringSliceVar(&f.proxy.UIDHeaders, "requestheader-uid-headers", nil, "")
	set.StringSliceVar(&f.proxy.GroupHeaders, "requestheader-group-headers", nil, "")
	set.StringSliceVar(&f.proxy.ExtraPrefixes, "requestheader-extra-headers-prefix", nil, "")

	set.StringArrayVar(&f.issuers, "service-account-issuer", nil, "")
	set.StringArrayVar(&f.accountKeyFiles, "service-account-key-file", nil, "")
	set.StringVar(&f.signingKeyFile, "service-account-signing-key-file", "", "")
	set.StringSliceVar(&options.Audiences, "api-audiences", nil, "")
	set.StringVar(&options.KeysURL, "service-account-jwks-uri", "", "")
	set.DurationVar(&options.LongestToken, "service-account-max-token-expiration", 0, "")
	set.BoolVar(&options.ExtendTokens, "service-account-extend-token-expiration", true, "")
}

func (f *flags) addAPI() {
	set, options := f.set, &f.node.APIServer
	set.StringSliceVar(&options.EnableAdmissionPlugins, "enable-admission-plugins", nil, "")
	set.StringSliceVar(&options.DisableAdmissionPlugins, "disable-admission-plugins", nil, "")
	set.StringSliceVar(&f.admissionControl, "admission-control", nil, "")
	set.Int64Var(&f.notReadySeconds, "default-not-ready-toleration-seconds", 300, "")
	set.Int64Var(&f.unreachableSeconds, "default-unreachable-toleration-seconds", 300, "")
	set.BoolVar(&f.privileged, "allow-privileged", false, "")
	set.BoolVar(&f.node.Server.WatchCache, "watch-cache", true, "")
	set.DurationVar(&options.EventTTL, "event-ttl", time.Hour, "")

	set.StringVar(&f.serviceRanges, "service-cluster-ip-range", "", "")
	f.nodePorts = utilnet.PortRange{Base: 30000, Size: 2768}
	set.Var(&f.nodePorts, "service-node-port-range", "")

	f.runtimeConfig = cliflag.ConfigurationMap{}
	set.Var(&f.runtimeConfig, "runtime-config", "")
	set.StringSliceVar(&f.featureGates, "feature-gates", nil, "")
	set.StringSliceVar(&f.emulated, "emulated-version", nil, "")
}
