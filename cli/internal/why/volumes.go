package why

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// strandedVolumes explains a pod's volumes that no node which takes pods can reach.
func (q *inquiry) strandedVolumes(pod *corev1.Pod) (causes []Finding) {
	nodes := sync.OnceValue(func() []*corev1.Node { return listIfAllowed(q, kube.Nodes, "") })
	for _, name := range placement.Claims(pod) {
		claim, ok, _ := getIfAllowed(q, kube.PersistentVolumeClaims, pod.Namespace, name)
		if !ok || claim.Spec.VolumeName == "" {
			continue
		}
		// This is only a hint, which a user who may not read volumes goes without.
		volume, err := kube.For(q.client, kube.PersistentVolumes).Get(q.ctx, kube.Key{Name: claim.Spec.VolumeName})
		if err != nil {
			continue
		}
		reaching := slices.DeleteFunc(slices.Clone(nodes()), func(node *corev1.Node) bool { return !machine.Computes(node) || !placement.Reaches(node, volume) })
		if len(reaching) == 0 || slices.ContainsFunc(reaching, func(node *corev1.Node) bool { return machine.Ready(node) && !node.Spec.Unschedulable }) {
			continue
		}
		zones := sets.New[string]()
		for _, node := range reaching {
			zones.Insert(node.Labels[corev1.LabelTopologyZone])
		}
		where := "on node " + reaching[0].Name
		if zone := sets.List(zones)[0]; len(zones) == 1 && zone != "" && (len(reaching) > 1 || placement.Reaches(neighbour(reaching[0]), volume)) {
			where = "in zone " + zone
		} else if len(reaching) > 1 {
			where = "on " + phrase.Count(len(reaching), "node")
		}
		causes = append(causes, found("the disk of persistentvolumeclaim/%s is %s, and no node that takes pods can reach that volume", name, where).
			fix("keep the data in replicas in other zones too, or use storage that spans zones"))
	}
	return causes
}

// neighbour returns another node in the same zone.
func neighbour(node *corev1.Node) *corev1.Node {
	other := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(node.Labels)}}
	maps.DeleteFunc(other.Labels, func(_, value string) bool { return value == node.Name || value == node.Labels[corev1.LabelHostname] })
	return other
}
