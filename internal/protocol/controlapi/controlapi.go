// Package controlapi is the contract of the routes that miniplane has beside those of Kubernetes.
// They speak JSON, obey RBAC as non-resource URLs, and fail with a Status.
package controlapi

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Prefix starts every path here.
const Prefix = "/miniplane/v1/"

// Paths.
const (
	// PathClock answers a GET with a Clock.
	PathClock = Prefix + "clock"
	// PathSkip takes a POST with the parameter duration, and answers with a stream of SkipProgress.
	// Closing the connection ends the skip where it has got to.
	PathSkip = Prefix + "clock/skip"
	// PathTrace answers a GET with a stream of Write. It takes resource (such as
	// deployments.apps), namespace, name and follow; without a resource it covers every object.
	// With alone it leaves out dependents, and with last=N all but the last N of the writes so far.
	// after=REVISION leaves out the writes up to that one.
	PathTrace = Prefix + "trace"
	// PathJournal answers a GET with an endless stream of JournalLine.
	PathJournal = Prefix + "journal"
	// PathPastObject answers a GET with an object as it was. It takes resource, namespace, name and revision.
	PathPastObject = Prefix + "journal/object"
	// PathServers answers a GET with the URLs of the cluster's apiservers.
	PathServers = Prefix + "servers"
	// PathMembers answers a GET with a list of Member. A DELETE of PathMembers/NAME takes a control
	// node, or a compute node that joined, out of the cluster.
	PathMembers = Prefix + "members"
	// PathTokens takes a POST with the parameters role and ttl, and answers with a Token.
	PathTokens = Prefix + "tokens"
	// PathJoin, followed by a Role, takes a POST of a JoinRequest and answers with a JoinGrant.
	PathJoin = Prefix + "join/"
	// PathSnapshot answers a GET with a snapshot file.
	PathSnapshot = Prefix + "snapshot"
	// PathSharers answers a GET with the number of pods that share a Load. It takes namespace and name.
	PathSharers = Prefix + "sharers"
	// PathDNS takes a POST of a DNS question in wire format, and answers as the cluster's DNS server does.
	PathDNS = Prefix + "dns"
	// PathWalk takes a POST of a netpath.Attempt, with the namespace and name of the pod that makes it, and
	// answers with its netpath.Outcome.
	PathWalk = Prefix + "network/walk"
	// PathCall takes a POST of a PodCall, with the namespace and name of the pod that makes it, and answers
	// with a kubeletapi.Answer.
	PathCall = Prefix + "network/call"
	// PathListener answers a GET with a kubeletapi.Answer that says who listens on a port. It takes
	// a pod's namespace and name, port, protocol, and targeted if a Service leads there.
	PathListener = Prefix + "network/listener"
	// PathSecretToken takes a POST with the namespace and name of a Secret of type service-account-token, and
	// answers with a token that is valid while that Secret holds it.
	PathSecretToken = Prefix + "sign/token"
	// PathCertificate takes a POST with the name of an approved CertificateSigningRequest to a built-in
	// signer, and answers with its certificate in PEM form.
	PathCertificate = Prefix + "sign/certificate"
)

// A webhook that names the Service OwnService in the namespace default, and PathVPA, is the vertical
// pod autoscaler's. The apiserver that would call it answers it, so the path is no route.
const (
	OwnService = "kubernetes"
	PathVPA    = Prefix + "vpa"
)

// Clock is the cluster's time.
type Clock struct {
	Now time.Time `json:"now"`
	// Offset is how far it is ahead of the wall.
	Offset metav1.Duration `json:"offset"`
}

// SkipProgress is one line of the answer to a skip. The last has Done or Error.
type SkipProgress struct {
	Clock
	Skipped metav1.Duration `json:"skipped"`
	Done    bool            `json:"done,omitempty"`
	Error   string          `json:"error,omitempty"`
}

// Write is one line of a trace.
type Write struct {
	Revision int64     `json:"revision"`
	Time     time.Time `json:"time"`
	// Writer is the part or the program, and User whom it acted as.
	Writer string `json:"writer"`
	User   string `json:"user"`
	// Verb is create, update, patch, delete or deletecollection. A delete may only mark the object.
	Verb        string `json:"verb"`
	Subresource string `json:"subresource,omitempty"`
	// Removed says that the object is gone after this write.
	Removed bool `json:"removed,omitempty"`

	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	UID        string `json:"uid"`

	// Summary says in a few words what happened, and Changes says it field by field.
	Summary string   `json:"summary"`
	Changes []Change `json:"changes,omitempty"`
}

// Change is one field that a write changed. A side is empty where the field is absent.
type Change struct {
	Path string `json:"path"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}
