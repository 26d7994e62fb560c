package envtest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
)

// harmless are the flags that change no answer: they tune upstream's insides, its logs and metrics, or
// count only beside a flag that is fixed. They are listed by type, so that a wrong value is still refused.
var harmless = map[string]string{
	"bool": `audit-log-batch-throttle-enable audit-webhook-batch-throttle-enable audit-webhook-truncate-enabled contention-profiling
		emulation-forward-compatible enable-aggregator-routing encryption-provider-config-automatic-reload log-json-split-stream
		log-text-split-stream permit-address-sharing permit-port-sharing runtime-config-emulation-forward-compatible shutdown-send-retry-after`,
	"int": `audit-log-batch-buffer-size audit-log-batch-max-size audit-log-batch-throttle-burst audit-log-truncate-max-batch-size
		audit-log-truncate-max-event-size audit-webhook-batch-buffer-size audit-webhook-batch-max-size audit-webhook-batch-throttle-burst
		audit-webhook-truncate-max-batch-size audit-webhook-truncate-max-event-size delete-collection-workers lease-reuse-duration-seconds
		apiserver-count default-watch-cache-size max-connection-bytes-per-sec`,
	"float": `audit-log-batch-throttle-qps audit-webhook-batch-throttle-qps goaway-chance`,
	"duration": `audit-log-batch-max-wait audit-webhook-batch-max-wait audit-webhook-initial-backoff authentication-token-webhook-cache-ttl
		authorization-webhook-cache-authorized-ttl authorization-webhook-cache-unauthorized-ttl coordinated-leadership-lease-duration
		coordinated-leadership-renew-deadline coordinated-leadership-retry-period etcd-count-metric-poll-period etcd-db-metric-poll-interval
		etcd-healthcheck-timeout etcd-readycheck-timeout kubelet-timeout livez-grace-period log-flush-frequency shutdown-delay-duration
		shutdown-watch-termination-grace-period storage-initialization-timeout`,
	"string": `allow-metric-labels allow-metric-labels-manifest audit-webhook-mode audit-webhook-version authentication-token-webhook-version
		authorization-webhook-version disabled-metrics kubelet-preferred-address-types log-json-info-buffer-size log-text-info-buffer-size
		logging-format oidc-ca-file oidc-client-id oidc-groups-claim oidc-groups-prefix oidc-required-claim oidc-signing-algs oidc-username-claim
		oidc-username-prefix peer-advertise-ip peer-advertise-port peer-ca-file show-hidden-metrics-for-version storage-backend
		storage-media-type vmodule watch-cache-sizes kubelet-certificate-authority kubelet-client-certificate kubelet-client-key`,
}

// choices are the values that some of those may have.
var choices = map[string][]string{
	"storage-backend":    {"etcd3"},
	"storage-media-type": {runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf},
	"logging-format":     {"text", "json"},
	"audit-webhook-mode": {"batch", "blocking", "blocking-strict"},
}

func (f *flags) checkChoices() error {
	for name, allowed := range choices {
		if value := f.set.Lookup(name).Value.String(); value != "" && !slices.Contains(allowed, value) {
			return fmt.Errorf("--%s: %q is none of %s", name, value, strings.Join(allowed, ", "))
		}
	}
	return nil
}

// fixed are the flags that we can honour only at their defaults, which follow the names unless they are zero.
var fixed = map[string]string{
	"bool": `aggregator-reject-forwarding-redirect=true audit-log-truncate-enabled enable-garbage-collector=true enable-logs-handler
		service-account-lookup=true`,
	"int": `kubelet-port=10250 kubelet-read-only-port=10255 kubernetes-service-node-port`,
	"string": `admission-control-config-file audit-webhook-config-file authentication-config authentication-token-webhook-config-file
		authorization-config authorization-policy-file authorization-webhook-config-file cors-allowed-origins debug-socket-path
		egress-selector-config-file encryption-provider-config etcd-servers-overrides oidc-issuer-url
		service-account-signing-endpoint strict-transport-security-directives tls-sni-cert-key tracing-config-file`,
}

// addListed returns the names that it has added.
func addListed(set *pflag.FlagSet, lists map[string]string) (names []string) {
	for _, kind := range []string{"bool", "int", "float", "duration", "string"} {
		for entry := range strings.FieldsSeq(lists[kind]) {
			name, value, hasDefault := strings.Cut(entry, "=")
			switch kind {
			case "bool":
				set.Bool(name, false, "")
			case "int":
				set.Int(name, 0, "")
			case "float":
				set.Float64(name, 0, "")
			case "duration":
				set.Duration(name, 0, "")
			default:
				set.String(name, "", "")
			}
			if flag := set.Lookup(name); hasDefault && flag.Value.Set(value) == nil {
				flag.DefValue = value
			}
			names = append(names, name)
		}
	}
	return names
}
