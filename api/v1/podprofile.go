package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// PodProfile says what the containers that it matches do, so that their manifests need no editing.
// A pod's annotations win over it. Of several that match, the last by name wins for each key of
// behavior and each port of serve, and all their creates are made.
//
// +kubebuilder:object:root=true
type PodProfile struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is which containers are meant, and what they do.
	Spec PodProfileSpec `json:"spec"`
}

// PodProfileSpec is which containers are meant, and what they do.
type PodProfileSpec struct {
	// Match picks the containers. Without it all are meant.
	Match ProfileMatch `json:"match,omitzero"`
	// Behavior has the keys of a pod's annotations, without "miniplane.dev/", and their values.
	Behavior map[string]string `json:"behavior,omitempty"`
	// Serve is the ports on which the container listens. With any, it runs until it is stopped.
	// It does not apply to an init container that is no sidecar.
	Serve []Serve `json:"serve,omitempty"`
	// Creates is objects that are made, unless they exist, once the container has started, as the
	// pod's service account and by default in its namespace. In a name, ${arg:FLAG} is the value of
	// the container's --FLAG, and ${label:KEY} that of the pod's label.
	Creates []runtime.RawExtension `json:"creates,omitempty"`
}

// ProfileMatch picks the containers that meet all of its fields. An empty field matches everything.
type ProfileMatch struct {
	// Images are patterns, in which * is any text, such as "*/shop:*". One without a tag matches every tag.
	Images []string `json:"images,omitempty"`
	// Containers are names of containers.
	Containers []string `json:"containers,omitempty"`
	// Namespaces are those of the pod.
	Namespaces []string `json:"namespaces,omitempty"`
	// Selector is on the pod's labels.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// Serve is a TCP port on which a container listens. With a body, paths or a root it speaks HTTP;
// without, it only accepts connections.
type Serve struct {
	// Port is the port's number.
	Port int32 `json:"port"`
	// Body is the answer to every request. In it, $NAME is the container's variable, such as $HOSTNAME.
	Body string `json:"body,omitempty"`
	// Root is a folder in the container, whose files are served in place of a body.
	Root string `json:"root,omitempty"`
	// Paths are bodies for single paths, such as "/healthz", and come before body and root. Without
	// either of those, any other path is not found.
	Paths map[string]string `json:"paths,omitempty"`
	// CPUPerRequest is the CPU time that a request costs.
	CPUPerRequest metav1.Duration `json:"cpuPerRequest,omitzero"`
	// FailAfter is the time from the container's start after which every answer has the status 500.
	FailAfter *metav1.Duration `json:"failAfter,omitempty"`
	// Like is "nginx" or "httpd", for that server's headers, error pages and access log.
	Like ServerStyle `json:"like,omitempty"`
}

// SpeaksHTTP reports whether the port does more than accept connections.
func (s *Serve) SpeaksHTTP() bool { return s.Body != "" || s.Root != "" || len(s.Paths) > 0 }

// ServerStyle is a web server whose manner a port has.
type ServerStyle string

// The values of Serve.Like.
const (
	LikeNginx ServerStyle = "nginx"
	LikeHTTPD ServerStyle = "httpd"
)

// PodProfileList is a list of PodProfiles.
//
// +kubebuilder:object:root=true
type PodProfileList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PodProfile `json:"items"`
}
