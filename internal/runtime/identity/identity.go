// Package identity names the users and groups that miniplane's own parts act as.
package identity

// Prefix starts the names of the users and groups below, but for Admin and Masters.
const Prefix = "system:miniplane:"

// The users of a cluster's own parts, and of its administrator.
const (
	Admin       = "admin"
	APIServer   = "system:miniplane:apiserver"
	Scheduler   = "system:miniplane:scheduler"
	Controllers = "system:miniplane:controllers"
	// Kubelet is the kubelet that `miniplane up` starts. One that joined is HostPrefix + its name.
	Kubelet    = "system:miniplane:kubelet"
	HostPrefix = "system:miniplane:host:"
	// JoinerPrefix, followed by a role, is whoever holds a join token.
	JoinerPrefix = "system:miniplane:joiner:"
	// Peer is an etcd member, to the other members. It has no rights in the API.
	Peer = "system:miniplane:peer"
	// Caches reads, and only reads, for the parts that share a process.
	Caches = "system:miniplane:caches"
)

// Groups.
const (
	// Masters may do anything.
	Masters = "system:masters"
	// Parts holds the users above that are parts.
	Parts = "system:miniplane:parts"
	// Hosts holds the kubelets that joined.
	Hosts = "system:miniplane:hosts"
)

// AgentPrefix starts the User-Agent of every part. What follows, up to a slash, is the name of the
// controller or part, as the trace shows it. It proves nothing: the group Parts does.
const AgentPrefix = "miniplane-"
