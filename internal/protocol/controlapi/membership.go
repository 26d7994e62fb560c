package controlapi

import (
	"errors"
	"strings"
	"time"

	"github.com/miniplane/miniplane/internal/protocol/pki"
)

// Role is what a node joins as.
type Role string

// The roles.
const (
	Compute Role = "compute"
	Control Role = "control"
)

// Member is a control node.
type Member struct {
	Name string `json:"name"`
	// ID is that of its etcd member, in hexadecimal.
	ID      string `json:"id"`
	Server  string `json:"server,omitempty"`
	PeerURL string `json:"peerURL,omitempty"`
	Leader  bool   `json:"leader,omitempty"`
	// Learner is set until a member that is joining has caught up.
	Learner bool `json:"learner,omitempty"`
	// Ready says that its apiserver answers, and reaches etcd.
	Ready bool `json:"ready"`
}

// Token lets nodes join in one role until it expires.
type Token struct {
	Server  string    `json:"server"`
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// JoinToken puts a token together: the fingerprint of the cluster's authority, by which the node
// checks the server, and the credential by which the server checks the node.
func JoinToken(fingerprint, credential string) string { return fingerprint + "." + credential }

// SplitJoinToken takes a token apart.
func SplitJoinToken(token string) (fingerprint, credential string, err error) {
	const hexSHA256 = 64
	fingerprint, credential, _ = strings.Cut(strings.TrimSpace(token), ".")
	if len(fingerprint) != hexSHA256 || credential == "" {
		return "", "", errors.New("that is not a join token: copy the whole line that `minictl token create` prints")
	}
	return fingerprint, credential, nil
}

// JoinRequest asks to join.
type JoinRequest struct {
	// Name is chosen by the cluster unless given.
	Name string `json:"name,omitempty"`
	// PublicKey is a compute node's, in PKIX DER form.
	PublicKey []byte `json:"publicKey,omitempty"`
	// PeerURL is where a control node's etcd member listens.
	PeerURL string `json:"peerURL,omitempty"`
}

// JoinGrant is what a node needs to run.
type JoinGrant struct {
	Name    string   `json:"name"`
	Servers []string `json:"servers"`
	CACert  []byte   `json:"caCert"`
	// Certificate is a compute node's.
	Certificate []byte `json:"certificate,omitempty"`
	// Authority and Peers, the peer URL of every member by name, are for a control node.
	Authority *pki.Secrets      `json:"authority,omitempty"`
	Peers     map[string]string `json:"peers,omitempty"`
}
