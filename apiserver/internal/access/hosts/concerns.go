package hosts

import (
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// host is one joined kubelet.
type host struct {
	objects *registry.Registry
	name    string
}

// decoded returns a record's object, unless there is none or it is damaged.
func decoded[T resource.Object](res *resource.Resource, record *store.Record) (o T, ok bool) {
	if record == nil {
		return o, false
	}
	o, err := registry.Shared[T](context.Background(), res, record)
	return o, err == nil
}

func selectable(res *resource.Resource, record *store.Record) (*store.Selectable, bool) {
	if record == nil {
		return nil, false
	}
	s, err := registry.Selectable(context.Background(), res, record)
	return s, err == nil
}

func hostOf(node *store.Record) string {
	if s, ok := selectable(kinds.Nodes, node); ok {
		return s.Labels[miniplanev1.LabelHost]
	}
	return ""
}

func nodeOf(pod *store.Record) string {
	if s, ok := selectable(kinds.Pods, pod); ok {
		return s.Fields[slices.Index(kinds.Pods.FieldNames, "spec.nodeName")]
	}
	return ""
}

func (h host) is(name string) bool { return name != "" && name == h.name }

func (h host) runs(node string) bool { return h.is(hostOf(h.objects.Table(kinds.Nodes).Get(node))) }

// anyPod reports whether one of the host's pods in a namespace passes a test.
func (h host) anyPod(namespace string, such func(*corev1.Pod) bool) (found bool) {
	if namespace == "" {
		return false
	}
	h.objects.Table(kinds.Pods).Now().Range(namespace, "", func(record *store.Record) bool {
		if h.runs(nodeOf(record)) {
			pod, ok := decoded[*corev1.Pod](kinds.Pods, record)
			found = ok && such(pod)
		}
		return !found
	})
	return found
}

func (h host) hasNode(key kube.Key, record *store.Record) bool {
	return record == nil && h.is(key.Name) || h.is(hostOf(record))
}

func (h host) hasPod(_ kube.Key, record *store.Record) bool { return h.runs(nodeOf(record)) }

// What a pod needs may not exist yet, so in these the name alone decides.

func (h host) usesSecret(key kube.Key, _ *store.Record) bool {
	return h.anyPod(key.Namespace, func(pod *corev1.Pod) bool { return slices.Contains(podstate.ReferencesOf(pod).Secrets, key.Name) })
}

func (h host) usesConfigMap(key kube.Key, _ *store.Record) bool {
	return h.anyPod(key.Namespace, func(pod *corev1.Pod) bool { return slices.Contains(podstate.ReferencesOf(pod).ConfigMaps, key.Name) })
}

func (h host) usesAccount(key kube.Key, _ *store.Record) bool {
	return h.anyPod(key.Namespace, func(pod *corev1.Pod) bool { return pod.Spec.ServiceAccountName == key.Name })
}

func (h host) usesDeviceClaim(key kube.Key, _ *store.Record) bool {
	return h.anyPod(key.Namespace, func(pod *corev1.Pod) bool { return slices.Contains(placement.DeviceClaims(pod), key) })
}

func (h host) mountsClaim(key kube.Key) bool {
	return h.anyPod(key.Namespace, func(pod *corev1.Pod) bool { return slices.Contains(podstate.ReferencesOf(pod).Claims, key.Name) })
}

func (h host) usesClaim(key kube.Key, record *store.Record) bool {
	claim, ok := decoded[*corev1.PersistentVolumeClaim](kinds.PersistentVolumeClaims, record)
	return ok && h.provisions(claim) || h.mountsClaim(key)
}

func (h host) provisions(claim *corev1.PersistentVolumeClaim) bool {
	return h.runs(claim.Annotations[volumehelper.AnnSelectedNode])
}

func (h host) usesVolume(_ kube.Key, record *store.Record) bool {
	volume, ok := decoded[*corev1.PersistentVolume](kinds.PersistentVolumes, record)
	if !ok {
		return record == nil // a host asks whether its volume is gone before it removes the files
	}
	claim := volume.Spec.ClaimRef
	return h.keeps(volume) || claim != nil && h.mountsClaim(kube.Key{Namespace: claim.Namespace, Name: claim.Name}) || h.sharesFolder(volume)
}

// keeps reports whether a volume is pinned to the host, which then reclaims it.
func (h host) keeps(volume *corev1.PersistentVolume) bool {
	affinity := volume.Spec.NodeAffinity
	return affinity != nil && affinity.Required != nil && slices.ContainsFunc(affinity.Required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == miniplanev1.LabelHost && r.Operator == corev1.NodeSelectorOpIn && slices.Contains(r.Values, h.name)
		})
	})
}

// sharesFolder reports whether a volume lies within one that the host keeps, or around it. The host
// must know of it, to spare its files when it reclaims the other.
func (h host) sharesFolder(volume *corev1.PersistentVolume) bool {
	folder := chosenFolder(volume)
	if folder == "" {
		return false
	}
	return slices.ContainsFunc(registry.List[*corev1.PersistentVolume](h.objects, kinds.PersistentVolumes, ""), func(own *corev1.PersistentVolume) bool {
		other := chosenFolder(own)
		return other != "" && h.keeps(own) && (strings.HasPrefix(folder, other) || strings.HasPrefix(other, folder))
	})
}

// chosenFolder returns the path that a user gave a volume, with a slash at its end, or "".
func chosenFolder(volume *corev1.PersistentVolume) string {
	var folder string
	switch source := volume.Spec; {
	case volume.Annotations[volumehelper.AnnDynamicallyProvisioned] != "":
		return ""
	case source.HostPath != nil:
		folder = source.HostPath.Path
	case source.Local != nil:
		folder = source.Local.Path
	default:
		return ""
	}
	return strings.TrimSuffix(path.Clean("/"+folder), "/") + "/"
}

// usesLease holds for its nodes' heartbeats, and for all claims on addresses, which it must avoid.
func (h host) usesLease(key kube.Key, _ *store.Record) bool {
	if key.Namespace == corev1.NamespaceNodeLease {
		return h.runs(key.Name)
	}
	return key.Namespace == metav1.NamespaceSystem && (strings.HasPrefix(key.Name, machine.AddressBlockLease) || strings.HasPrefix(key.Name, machine.FixedAddressLease))
}

func (h host) sharesLoad(key kube.Key, record *store.Record) bool {
	load, ok := decoded[*miniplanev1.Load](kinds.Loads, record)
	if !ok {
		return false
	}
	selector := selectorOf(load)
	return h.anyPod(key.Namespace, func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) })
}

func selectorOf(load *miniplanev1.Load) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(load.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}
