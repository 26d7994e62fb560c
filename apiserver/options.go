package apiserver

import (
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/miniplane/miniplane/apiserver/internal/admission"
)

// Options configures an apiserver. The zero value works.
type Options struct {
	// Listen is the address of the API. Empty means 127.0.0.1:6443, or a free port if that is taken.
	Listen string
	// Advertise is the name or address by which other hosts reach this one. It defaults to that of
	// Listen, or to the host's name where Listen is on every interface.
	Advertise string
	// AllowHosts are the hosts beside loopback that a manifest or a kubelet may have us call.
	AllowHosts []string
	// MaxRequestsInflight and MaxMutatingRequestsInflight bound the reads and the writes that are
	// served at once; more get 429. They default to 400 and 200.
	MaxRequestsInflight, MaxMutatingRequestsInflight int
	// EventTTL is how long an Event is kept after its last change, an hour by default.
	EventTTL time.Duration
	// PrometheusURL makes a Prometheus server the source of custom and external metrics, in place of
	// the Loads. PrometheusRules is a file that maps their names to queries, in prometheus-adapter's form.
	PrometheusURL, PrometheusRules string
	// PrometheusTokenFile holds a bearer token for that server, and PrometheusCAFile the authority that signed its certificate.
	PrometheusTokenFile, PrometheusCAFile string
	// EnableAdmissionPlugins and DisableAdmissionPlugins name plugins as upstream's flags do. To enable
	// one that miniplane lacks is an error.
	EnableAdmissionPlugins, DisableAdmissionPlugins []string
	// Pprof serves profiles under /debug/pprof/ to administrators.
	Pprof bool
}

// Defaults.
const (
	defaultListen   = "127.0.0.1:6443"
	defaultReads    = 400
	defaultWrites   = 200
	defaultEventTTL = time.Hour
)

// AddFlags adds a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Listen, "listen", "", "address of the API; port 0 is any free one (default "+defaultListen+", or a free port if that is taken)")
	flags.StringVar(&o.Advertise, "advertise-address", "", "name or address by which other hosts reach this one")
	flags.StringSliceVar(&o.AllowHosts, "allow-hosts", nil, "hosts beside loopback at which webhooks, APIServices and kubelets may be called")
	flags.IntVar(&o.MaxRequestsInflight, "max-requests-inflight", defaultReads, "reads served at once; more get 429")
	flags.IntVar(&o.MaxMutatingRequestsInflight, "max-mutating-requests-inflight", defaultWrites, "writes served at once; more get 429")
	flags.DurationVar(&o.EventTTL, "event-ttl", defaultEventTTL, "how long an Event is kept after its last change")
	flags.StringVar(&o.PrometheusURL, "prometheus-url", "", "Prometheus server that custom and external metrics come from, in place of Loads")
	flags.StringVar(&o.PrometheusRules, "prometheus-rules", "", "file of rules, as prometheus-adapter takes them (default: every series that has a namespace label)")
	flags.StringVar(&o.PrometheusTokenFile, "prometheus-token-file", "", "file with a bearer token for Prometheus")
	flags.StringVar(&o.PrometheusCAFile, "prometheus-ca-file", "", "file with the authority that signed Prometheus's certificate (default: the host's authorities)")
	flags.StringSliceVar(&o.EnableAdmissionPlugins, "enable-admission-plugins", nil,
		"admission plugins to run beside those that are on by default: "+strings.Join(admission.OffByDefault(), ", "))
	flags.StringSliceVar(&o.DisableAdmissionPlugins, "disable-admission-plugins", nil,
		"admission plugins to leave out, of "+strings.Join(admission.OnByDefault(), ", "))
	flags.BoolVar(&o.Pprof, "pprof", false, "serve profiles under /debug/pprof/ to administrators")
}

// Check finds the mistakes that can be found before anything starts.
func (o *Options) Check() error { return o.admission().Check() }

func (o *Options) admission() admission.Selection {
	return admission.Selection{Enable: o.EnableAdmissionPlugins, Disable: o.DisableAdmissionPlugins}
}
