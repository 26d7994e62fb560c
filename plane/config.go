// Package plane composes the parts into what `miniplane` runs: a whole cluster, one part, or a node
// that joins. It owns the data folder, and the order in which things start and stop. Package cluster
// is its public face.
//
// Its Go names are not for other programs, and may change in any release.
package plane

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/controllers"
	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/runtime/seed"
	"github.com/miniplane/miniplane/kubelet"
	"github.com/miniplane/miniplane/scheduler"
	"github.com/miniplane/miniplane/store"
)

// FirstControlNode is the name of the control node that a cluster begins with.
const FirstControlNode = "control-1"

// Epoch is where a paused clock starts, unless it is told another time.
var Epoch = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// Config describes a control node.
type Config struct {
	// DataDir holds the cluster. With Ephemeral it holds only the kubeconfig, and may be empty.
	DataDir string
	// Ephemeral keeps the cluster in a temporary folder, without fsync, until it stops.
	Ephemeral bool
	// Nodes, if set, sizes the default node group.
	Nodes *int
	// APIServerOnly leaves the other parts to other processes.
	APIServerOnly bool
	// NoSync gives up durability for speed.
	NoSync bool
	// KubeconfigName replaces "kubeconfig", for a parent that announces the cluster itself.
	KubeconfigName string
	// FromSnapshot is a file to fill an empty DataDir from.
	FromSnapshot string
	// Dump is what a new cluster starts as, and DumpedAt the time before which its clock must not stand.
	Dump     *apiserver.Dump
	DumpedAt time.Time
	// Join makes this one more control node of a cluster, unless it is that already.
	Join *Invitation

	// Seed, unless 0, makes names and tie-breaks repeatable.
	Seed seed.Seed
	// PausedAt, if set, holds the clock from that time on, except while it is skipped.
	PausedAt time.Time
	// Private is for a cluster that only this process will ever look at. It is kept in memory, without etcd.
	Private bool
	// Literal has skips leave nothing out, and parts take no shortcut, so that a test can compare.
	Literal bool

	Etcd               store.ExternalOptions
	Quota              int64
	CompactionInterval time.Duration
	APIServer          apiserver.Options
	PartOptions
}

// PartOptions configures the parts that are clients of the API.
type PartOptions struct {
	Log *slog.Logger
	// Enabled is a list as --controllers takes it. Empty means all.
	Enabled     string
	Election    ElectionOptions
	Scheduler   scheduler.Options
	Controllers controllers.Options
	Kubelet     kubelet.Options
}

// Check finds the mistakes that can be found before anything starts.
func (c Config) Check() error {
	if c.Nodes != nil && (*c.Nodes < 0 || *c.Nodes > miniplanev1.MaxNodes) {
		return fmt.Errorf("cannot have %d nodes: the limit is 0 to %d", *c.Nodes, miniplanev1.MaxNodes)
	}
	if c.FromSnapshot != "" && len(c.Etcd.Servers) > 0 {
		return errors.New("--from-snapshot needs the embedded etcd, and so can't go with --etcd-servers")
	}
	if err := c.APIServer.Check(); err != nil {
		return err
	}
	_, err := ParseSelection(c.Enabled)
	return err
}

// files returns what a control node is going to write in its data folder.
func (c Config) files() []string {
	names := []string{cmp.Or(c.KubeconfigName, kubeconfig.File)}
	if c.APIServerOnly {
		names = append(names, partKubeconfigs()...)
	}
	if c.Ephemeral {
		return names
	}
	names = append(names, formatFile, nodeFile)
	if len(c.Etcd.Servers) == 0 {
		names = append(names, memberFiles...)
	}
	if !c.APIServerOnly {
		names = append(names, volumesDir)
	}
	return names
}

// Selection is the names of the parts and controllers that run.
type Selection map[string]bool

// ParseSelection reads a list such as "*,-hpa": a name switches on, -name off, and * on all that
// are not named. A list that only switches off implies the *.
func ParseSelection(list string) (Selection, error) {
	known := append(controllers.Names(), Scheduler, Kubelet)
	selection, rest, anyOn := Selection{}, false, false
	for entry := range strings.SplitSeq(list, ",") {
		name, off := strings.CutPrefix(strings.TrimSpace(entry), "-")
		switch {
		case name == "":
		case name == "*":
			rest, anyOn = !off, true
		case slices.Contains(known, name):
			selection[name], anyOn = !off, anyOn || !off
		default:
			slices.Sort(known)
			return nil, fmt.Errorf("there is no controller named %q: choose among %s", name, strings.Join(known, ", "))
		}
	}
	for _, name := range known {
		if _, named := selection[name]; !named {
			selection[name] = rest || !anyOn
		}
	}
	return selection, nil
}

// Parts returns the parts that have something to run.
func (s Selection) Parts() []string {
	return slices.DeleteFunc([]string{Scheduler, Controllers, Kubelet}, func(part string) bool {
		if part == Controllers {
			return !slices.ContainsFunc(controllers.Names(), func(name string) bool { return s[name] })
		}
		return !s[part]
	})
}
