package dump

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// poolLabels name a node's pool, in the order in which they are believed.
var poolLabels = []string{
	miniplanev1.LabelNodeGroup,
	"karpenter.sh/nodepool", "karpenter.sh/provisioner-name",
	"eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name",
	"cloud.google.com/gke-nodepool",
	"kubernetes.azure.com/agentpool", "agentpool",
	"kops.k8s.io/instancegroup", "worker.gardener.cloud/pool", "doks.digitalocean.com/node-pool", "lke.linode.com/pool-id", "k8s.scaleway.com/pool-name",
	"ibm-cloud.kubernetes.io/worker-pool-name", "alibabacloud.com/nodepool-id", "hcloud/node-group", "magnum.openstack.org/nodegroup",
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

// poolOf returns the name of a node's group: its pool, its MachineSet, its instance type, or else the default one.
func poolOf(node *corev1.Node) string {
	const longest = 56
	machineName := path.Base(node.Annotations["machine.openshift.io/machine"])
	pool := cmp.Or(node.Annotations["cluster.x-k8s.io/owner-name"], machineName[:max(strings.LastIndexByte(machineName, '-'), 0)], node.Labels[corev1.LabelInstanceTypeStable])
	for _, label := range slices.Backward(poolLabels) {
		pool = cmp.Or(node.Labels[label], pool)
	}
	pool = notInAName.ReplaceAllString(strings.ToLower(pool), "-")
	return cmp.Or(strings.Trim(pool[max(len(pool)-longest, 0):], "-"), miniplanev1.DefaultNodeGroup)
}

// inferNodeGroups puts each compute node in a NodeGroup, which makes further ones like it.
func (c *cluster) inferNodeGroups() {
	pools := map[string][]*corev1.Node{}
	for _, node := range all(c, kube.Nodes) {
		if !machine.HasControlRole(node) {
			pools[poolOf(node)] = append(pools[poolOf(node)], node)
		}
	}
	for name, nodes := range pools {
		group, dumped := get(c, kube.NodeGroups, "", name)
		if !dumped {
			group = makeUp(c, kube.NodeGroups, "from the nodes' labels, without a price or autoscaling", &miniplanev1.NodeGroup{ObjectMeta: named("", name), Spec: specOf(nodes)})
		}
		group.Spec.Replicas, group.Status.Replicas = int32(len(nodes)), int32(len(nodes))
		for _, node := range nodes {
			node.Labels[miniplanev1.LabelNodeGroup] = name
			node.OwnerReferences = slices.DeleteFunc(node.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == kube.NodeGroups.Name })
			for i := range node.OwnerReferences {
				node.OwnerReferences[i].Controller = nil
			}
			node.OwnerReferences = append(node.OwnerReferences, kube.NodeGroups.ControllerRef(group))
		}
	}
}

// specOf describes the nodes of a pool by those of its commonest instance type.
func specOf(nodes []*corev1.Node) (spec miniplanev1.NodeGroupSpec) {
	zones, byType := sets.New[string](), map[string][]*corev1.Node{}
	var alike []*corev1.Node
	for _, node := range nodes {
		zones.Insert(node.Labels[corev1.LabelTopologyZone])
		size := node.Labels[corev1.LabelInstanceTypeStable] + " " + node.Status.Capacity.Cpu().String()
		byType[size] = append(byType[size], node)
		if len(byType[size]) > len(alike) {
			alike = byType[size]
		}
	}
	spec.Zones = sets.List(zones.Delete(""))
	model := alike[0]
	spec.Template = miniplanev1.NodeTemplate{
		Labels: common(alike, (*corev1.Node).GetLabels), Capacity: model.Status.Capacity.DeepCopy(), Allocatable: model.Status.Allocatable.DeepCopy(),
	}
	maps.DeleteFunc(spec.Template.Labels, func(_, value string) bool { return value == model.Name || value == model.Labels[corev1.LabelHostname] })
	for key, value := range model.Labels {
		if len(spec.Zones) > 0 && strings.Contains(key, "zone") && value == model.Labels[corev1.LabelTopologyZone] {
			spec.Template.Labels[key] = spec.Zones[0]
		}
	}
	for _, taint := range model.Spec.Taints {
		lacking := slices.ContainsFunc(alike, func(node *corev1.Node) bool {
			return !slices.ContainsFunc(node.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
		})
		if !lacking && !passingTaint.MatchString(taint.Key) {
			spec.Template.Taints = append(spec.Template.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return spec
}

// passingTaint matches those that tell of a node's state, and not of what it is for.
var passingTaint = regexp.MustCompile(`^(node\.(cloudprovider\.)?kubernetes\.io/|karpenter\.sh/(disrupt|unregistered))|ClusterAutoscaler$`)
