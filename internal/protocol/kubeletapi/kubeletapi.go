// Package kubeletapi is the contract of a kubelet's HTTPS port, which only the apiserver may call.
//
// A kubelet makes its own certificate, and registers its real address and that certificate's
// fingerprint on each of its nodes. The caller shows a certificate from the cluster's authority.
// Failures are Status objects.
package kubeletapi

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

// Annotations that a kubelet puts on its nodes.
const (
	AnnotationAddress     = miniplanev1.GroupName + "/kubelet-address"
	AnnotationFingerprint = miniplanev1.GroupName + "/kubelet-fingerprint"
)

// Paths. Logs, Exec and Attach go on with NAMESPACE/POD/CONTAINER, and take the query of the subresource.
const (
	PathLogs   = "/containerLogs/"
	PathExec   = "/exec/"
	PathAttach = "/attach/"
	// PathPodUsage answers with a Usage. It takes namespace, name and labelSelector.
	PathPodUsage = "/usage/pods"
	// PathNodeUsage answers with a Usage. It takes name and labelSelector.
	PathNodeUsage = "/usage/nodes"
	// PathVolumes answers with a tar of the folder that holds the volumes.
	PathVolumes = "/volumes"
)

// NotRun starts the line of a container's log that says what has kept its command from being run.
const NotRun = "miniplane does not run this command, since it does not simulate "

// Started begins the log of a container, unless its command is run.
const Started = "started container "

// ReasonThrottled is that of the Event about a script that has used up its share of CPU.
const ReasonThrottled = "Throttled"

// Endpoint is where a kubelet really listens.
type Endpoint struct{ Address, Fingerprint string }

// EndpointOf returns the endpoint that is registered on a node, if there is one.
func EndpointOf(node *corev1.Node) (Endpoint, bool) {
	e := Endpoint{Address: node.Annotations[AnnotationAddress], Fingerprint: node.Annotations[AnnotationFingerprint]}
	return e, e.Address != "" && e.Fingerprint != ""
}

// TLS returns the settings that trust this endpoint's certificate alone, and show it the given one.
func (e Endpoint) TLS(client tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &client, nil },
		InsecureSkipVerify:   true, // the fingerprint stands in for a chain
		VerifyConnection: func(state tls.ConnectionState) error {
			if Fingerprint(state.PeerCertificates[0].Raw) != e.Fingerprint {
				return errors.New("its certificate is not the one that the kubelet registered")
			}
			return nil
		},
	}
}

// Fingerprint names a DER certificate.
func Fingerprint(certificate []byte) string {
	sum := sha256.Sum256(certificate)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// Usage is what a host's pods or nodes use at one moment.
type Usage struct {
	Time  time.Time  `json:"time"`
	Pods  []PodUsage `json:"pods,omitempty"`
	Nodes []Consumer `json:"nodes,omitempty"`
	// SteadyUntil is how long time alone leaves the pods' usage as it is. Only a Meter tells.
	SteadyUntil time.Time `json:"-"`
}

// PodUsage is what a pod's running containers use.
type PodUsage struct {
	Namespace  string            `json:"namespace"`
	Name       string            `json:"name"`
	Labels     map[string]string `json:"labels,omitempty"`
	Containers []Consumer        `json:"containers"`
	// Metrics holds the pod's share of the named metrics of its Loads.
	Metrics map[string]float64 `json:"metrics,omitempty"`
	// Served is the part, from 0 to 1, of its share of the Loads' CPU that its limit and its node have room for.
	Served float64 `json:"served,omitempty"`
}

// Consumer is a container or a node, with what it uses.
type Consumer struct {
	Name     string `json:"name"`
	MilliCPU int64  `json:"milliCPU"`
	Memory   int64  `json:"memory"`
}
