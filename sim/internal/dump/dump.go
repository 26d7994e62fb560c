// Package dump turns the dump of a real cluster into one that miniplane can start as, and that then stands
// still. It stands in for what the dump lacks, leaves out what would be dialled, and keeps an account of both.
// docs/your-cluster.md has the rules.
//
// Objects without a node or a running pod among them are manifests, which are applied as a user would.
package dump

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/plane"
	"github.com/miniplane/miniplane/sim/internal/dumpfile"
)

// Dump is ready to start any number of clusters.
type Dump struct {
	// Time is the latest that the dump tells of, rounded up.
	Time time.Time
	// Account says what was read, made up, changed and passed over, in lines to print.
	Account []string
	// Doubts are what the dump lacks that could change an answer.
	Doubts []string
	// Manifests, if there are any, are all that it has, in the order in which to apply them.
	Manifests []*unstructured.Unstructured
	// HasNodes says that there are Nodes or NodeGroups among them.
	HasNodes bool
	// Measured says that it tells what pods use.
	Measured bool
	// Unreplaced has the pods that are meant to keep running, and that nothing here would make again. Each has
	// only its name, its owner, and the labels that all of that owner's pods have.
	Unreplaced []*corev1.Pod

	items []apiserver.DumpItem
	// placed has the node of each pod.
	placed map[types.UID]placed
}

type placed struct {
	pod  kube.Key
	node string
}

// Progress is told what is being done, and how far that has got. It may be nil.
type Progress func(text string)

// Say tells it.
func (p Progress) Say(format string, args ...any) {
	if p != nil {
		p(fmt.Sprintf(format, args...))
	}
}

// Read reads a file, a folder or an archive.
func Read(ctx context.Context, path string, progress Progress) (*Dump, error) {
	c := newCluster()
	files := &dumpfile.Reader{Handle: c.decode, Needs: c.kinds.needs, Progress: func(read int64) { progress.Say("read %d MiB", read>>20) }}
	err := files.Read(ctx, path)
	var d *Dump
	if err == nil {
		d, err = c.prepare(files)
	}
	if err != nil {
		return nil, fmt.Errorf("the dump %s: %w", path, err)
	}
	return d, nil
}

func (c *cluster) prepare(files *dumpfile.Reader) (d *Dump, err error) {
	c.account.passOver("that can't be parsed, with nothing needed", "file", files.Unreadable...)
	c.account.passOver("being a link, or leading out of the dump", "file", files.Strays...)
	if len(c.objects) == 0 {
		return nil, errors.New("it has no Kubernetes objects: give the output of `kubectl get -o yaml` or `-o json`, of `kubectl cluster-info dump` or `miniplane dump`, a support bundle or a must-gather folder")
	}
	c.now, c.pods = c.latestTime(), all(c, kube.Pods)
	d = &Dump{Time: c.now, Measured: len(c.usage)+len(all(c, kube.Loads)) > 0, placed: map[types.UID]placed{}}
	read := c.census(files.Files)
	if c.isRunning() {
		d.Doubts = c.lacks(files)
		err = c.mend()
		if err == nil {
			d.items, err = c.encode()
		}
		d.Unreplaced = c.unreplaced()
		for _, pod := range c.pods {
			d.placed[pod.UID] = placed{kube.KeyOf(pod), pod.Spec.NodeName}
		}
	} else {
		d.Manifests, err = c.manifests()
		d.HasNodes = len(all(c, kube.Nodes))+len(all(c, kube.NodeGroups)) > 0
	}
	d.Account, d.Doubts = append([]string{read}, c.account.lines()...), append(d.Doubts, slices.Sorted(slices.Values(c.doubts))...)
	return d, err
}

// isRunning reports whether the objects are those of a running cluster.
func (c *cluster) isRunning() bool {
	return slices.ContainsFunc(c.pods, func(pod *corev1.Pod) bool { return pod.Status.Phase != "" }) ||
		slices.ContainsFunc(all(c, kube.Nodes), func(node *corev1.Node) bool { return node.UID != "" || len(node.Status.Conditions) > 0 })
}

// checkUnmixed refuses manifests among which a pod was saved from a cluster: they would have no node to run on.
func (c *cluster) checkUnmixed() error {
	if len(all(c, kube.Nodes)) > 0 {
		return nil
	}
	exported := slices.IndexFunc(c.pods, func(pod *corev1.Pod) bool { return pod.UID != "" })
	for _, w := range c.workloads() {
		if c.written[w.Object] != nil && exported >= 0 {
			return fmt.Errorf("it mixes manifests, such as %s %s, with pods of a running cluster, such as %s, and has no nodes: take out the pods, or add the cluster's nodes",
				kindOf(w).Kind, nameOf(w), nameOf(c.pods[exported]))
		}
	}
	return nil
}

// mend is the list of what is done to a dump, in order.
func (c *cluster) mend() error {
	c.vetWritten()
	if err := cmp.Or(c.checkUnmixed(), c.prepareNodes()); err != nil {
		return err
	}
	c.standInForOwners()
	c.inferNodeGroups()
	c.prepareCustomResources()
	c.settleIdentities()
	c.prepareAddresses()
	c.preparePods()
	if err := c.alignTemplates(); err != nil {
		return err
	}
	c.standInForReferences()
	c.standInForVolumes()
	c.holdWaitingPods()
	c.stillTimers()
	c.pinForeignBudgets()
	c.keepTroubles()
	c.addProfiles()
	return nil
}

func (c *cluster) encode() (items []apiserver.DumpItem, _ error) {
	for _, kind := range c.sortedKinds() {
		for _, o := range c.sorted(kind) {
			item, err := apiserver.ItemOf(c.resourceOf(kind), o)
			if err != nil {
				return nil, fmt.Errorf("%s %s: %w", kind.Kind, nameOf(o), err)
			}
			items = append(items, item)
		}
	}
	return items, nil
}

// Configure has a new cluster start as the dump.
func (d *Dump) Configure(config *plane.Config, progress Progress) {
	config.Nodes, config.DumpedAt = nil, d.Time
	config.Dump = &apiserver.Dump{Items: d.items, Progress: func(stored, total int) { progress.Say("stored %d of %d objects", stored, total) }}
}

// Release frees the objects, once no further cluster is to start as the dump.
func (d *Dump) Release() { d.items = nil }

// Changes says how the pods of a cluster that has started as the dump differ from it. They do where the dump
// caught something under way, or lacks some pods.
func (d *Dump) Changes(pods []*corev1.Pod) []string {
	var a account
	gone := maps.Clone(d.placed)
	for _, pod := range pods {
		was, dumped := d.placed[pod.UID]
		delete(gone, pod.UID)
		switch {
		case !dumped:
			a.note(atStart, "made", "pod", nameOf(pod))
		case pod.DeletionTimestamp != nil && !behaviour.Held(pod):
			a.note(atStart, "removed", "pod", nameOf(pod))
		case was.node != pod.Spec.NodeName:
			a.note(atStart, "given a node", "pod", nameOf(pod))
		}
	}
	for _, was := range gone {
		a.note(atStart, "removed", "pod", was.pod.String())
	}
	return a.lines()
}
