package kubeletapi

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Paths that lead to a pod's ports. Each goes on with NAMESPACE/POD.
const (
	// PathPortForward takes the query and the upgrade of the subresource.
	PathPortForward = "/portForward/"
	// PathProxy passes a request to the pod. It takes port, and in uri the path and query that the pod is to see.
	PathProxy = "/proxy/"
	// PathCall takes a POST of a Call, and answers with an Answer.
	PathCall = "/call/"
)

// Call is a connection to a pod from beyond its kubelet.
type Call struct {
	Port     int32           `json:"port"`
	Protocol corev1.Protocol `json:"protocol"`
	Source   netip.Addr      `json:"source,omitzero"`
	// Targeted says that a Service has led to the port.
	Targeted bool `json:"targeted,omitempty"`
	// Head is the start of what the client sends. Without it the call only finds out who listens.
	Head []byte `json:"head,omitempty"`
}

// Manner is how a port is listened on.
type Manner string

// The manners.
const (
	Closed Manner = ""
	// Opaque is taken to listen, and gives HTTP an answer that stands in for the real one.
	Opaque Manner = "opaque"
	// Mute only accepts connections.
	Mute Manner = "mute"
	// HTTP answers as a profile says, and PlainHTTP is also known not to speak TLS.
	HTTP      Manner = "http"
	PlainHTTP Manner = "plain-http"
	// Script accepts connections itself, and takes no Call with a head.
	Script Manner = "script"
)

// Answer is what has become of a Call.
type Answer struct {
	Manner    Manner `json:"manner,omitempty"`
	Container string `json:"container,omitempty"`
	// Open has, for a port that is closed, those on which the pod does listen. For one that an opaque
	// container is only taken to have, it has those that the pod declares or serves.
	Open []int32 `json:"open,omitempty"`
	// Loopback says that a closed port is open to the pod itself, and OtherProtocol that it is open for that.
	Loopback      bool            `json:"loopback,omitempty"`
	OtherProtocol corev1.Protocol `json:"otherProtocol,omitempty"`
	// Response is empty if the server's can't be simulated.
	Response []byte        `json:"response,omitempty"`
	Takes    time.Duration `json:"takes,omitempty"`
	// Invented says that the response only stands in for the real one.
	Invented bool `json:"invented,omitempty"`
}
