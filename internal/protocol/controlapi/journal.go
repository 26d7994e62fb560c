package controlapi

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// JournalLine is one line of the answer to PathJournal, and has one of its fields.
//
// The answer comes in rounds. A round has a Start, the Kinds, a Version of each object as it stood at
// the journal's floor, and then one for each write since, without end. A new round begins if the reader's
// rights change, or it falls behind the floor.
type JournalLine struct {
	Start *Extent `json:"start,omitempty"`
	// Kinds are all that are stored, or that the journal still has writes of. They come again when there is a new one.
	Kinds   []StoredKind `json:"kinds,omitempty"`
	Version *Version     `json:"version,omitempty"`
	// Reached says that the lines so far add up to the cluster at its Revision.
	Reached *Extent `json:"reached,omitempty"`
}

// Extent is the part of the past that the journal holds: each write after Floor, up to Revision.
type Extent struct {
	Floor    int64 `json:"floor"`
	Revision int64 `json:"revision"`
	// Full says that older writes were dropped for want of room. Otherwise the apiserver started at Floor.
	Full bool `json:"full,omitempty"`
}

// StoredKind is a kind, and where the reader may list it.
type StoredKind struct {
	metav1.GroupVersionResource
	Kind       string   `json:"kind"`
	ShortNames []string `json:"shortNames,omitempty"`
	Namespaced bool     `json:"namespaced,omitempty"`
	Custom     bool     `json:"custom,omitempty"`
	Scalable   bool     `json:"scalable,omitempty"`
	// Journaled is false for Events and Leases, of which no Version comes.
	Journaled bool `json:"journaled,omitempty"`

	Everywhere bool `json:"everywhere,omitempty"`
	// Namespaces are sorted. For the kind Namespace, they are those that the reader may get.
	Namespaces []string `json:"namespaces,omitempty"`
}

// OpenIn reports whether the reader may list the kind in a namespace or, with "", in the whole cluster.
func (k StoredKind) OpenIn(namespace string) bool {
	_, named := slices.BinarySearch(k.Namespaces, namespace)
	return k.Everywhere || named
}

// Open reports whether the reader may list the kind anywhere.
func (k StoredKind) Open() bool { return k.Everywhere || len(k.Namespaces) > 0 }

// Version is an object as one write left it.
type Version struct {
	// Resource is a plural with its group, such as deployments.apps.
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Revision  int64  `json:"revision"`

	Time        time.Time `json:"time,omitzero"`
	Writer      string    `json:"writer,omitempty"`
	Subresource string    `json:"subresource,omitempty"`
	Removed     bool      `json:"removed,omitempty"`
	// Known says that the object is as the last round left it, and is not sent again.
	Known bool `json:"known,omitempty"`
	// Object is as stored: JSON, or protobuf without an envelope. Of a Secret or a ConfigMap it has only
	// the metadata, and of a damaged object nothing.
	Object []byte `json:"object,omitempty"`
}

// FollowJournal calls each with the lines of PathJournal, until it fails or the answer is cut off.
func FollowJournal(ctx context.Context, client *kube.Client, each func(JournalLine)) error {
	response, err := client.Stream(ctx, kube.Request{Path: PathJournal})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for decoder := json.NewDecoder(response.Body); ; {
		var line JournalLine
		if err := decoder.Decode(&line); err != nil {
			return err
		}
		each(line)
	}
}
