package dump

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/model/quota"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// prepareNodes has each node go on as it was, well or not, and makes up those that pods name and the dump lacks.
func (c *cluster) prepareNodes() error {
	c.standInForNodes()
	computing := 0
	for _, node := range all(c, kube.Nodes) {
		if problems := validation.IsDNS1123Subdomain(node.Name); len(problems) > 0 {
			return fmt.Errorf("%q cannot name a node. If it is redacted, nothing tells which pod ran where: take the dump without redacting names", node.Name)
		}
		if !machine.IsControl(node) {
			computing++
		}
		// Those of a dump of miniplane say where its kubelet listened.
		delete(node.Annotations, kubeletapi.AnnotationAddress)
		delete(node.Annotations, kubeletapi.AnnotationFingerprint)
		delete(node.Labels, miniplanev1.LabelHost)
		annotate(node, miniplanev1.AnnotationDumped, "true")
		if node.Labels["eks.amazonaws.com/compute-type"] == "fargate" || node.Labels["type"] == "virtual-kubelet" {
			c.doubt("Some nodes are Fargate's or virtual. A real new pod gets room of its own there, and here it has to find some.")
		}
		machine.FillLabels(node)
		machine.FillNewerLabels(node)
		if len(node.Status.Allocatable)+len(node.Status.Capacity) == 0 {
			c.account.change("given miniplane's usual size, for want of one", node)
			c.doubt("Some nodes have no size in the dump, so the room on them is a guess.")
		}
		machine.FillResources(&node.Status)
		if fault := faultOf(node); fault != "" {
			annotate(node, miniplanev1.AnnotationFault, string(fault))
			c.account.change("kept unwell by the fault "+string(fault), node)
		}
	}
	if computing > miniplanev1.MaxNodes {
		return fmt.Errorf("it has %d compute nodes, and the limit is %d", computing, miniplanev1.MaxNodes)
	}
	return nil
}

// faultOf returns the worst of what a node's conditions say.
func faultOf(node *corev1.Node) miniplanev1.NodeFault {
	for _, sign := range []struct {
		condition corev1.NodeConditionType
		status    corev1.ConditionStatus
		fault     miniplanev1.NodeFault
	}{
		{corev1.NodeReady, corev1.ConditionUnknown, miniplanev1.FaultDown},
		{corev1.NodeReady, corev1.ConditionFalse, miniplanev1.FaultNotReady},
		{corev1.NodeNetworkUnavailable, corev1.ConditionTrue, miniplanev1.FaultNetworkUnavailable},
		{corev1.NodeDiskPressure, corev1.ConditionTrue, miniplanev1.FaultDiskPressure},
		{corev1.NodeMemoryPressure, corev1.ConditionTrue, miniplanev1.FaultMemoryPressure},
		{corev1.NodePIDPressure, corev1.ConditionTrue, miniplanev1.FaultPIDPressure},
	} {
		if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == sign.condition && c.Status == sign.status }) {
			return sign.fault
		}
	}
	return ""
}

// standInForNodes makes each node that is missing with room for its own pods alone, so that no answer counts on
// room that nothing tells of.
func (c *cluster) standInForNodes() {
	missing := map[string][]*corev1.Pod{}
	for _, pod := range c.pods {
		if _, ok := get(c, kube.Nodes, "", pod.Spec.NodeName); !ok && pod.Spec.NodeName != "" {
			missing[pod.Spec.NodeName] = append(missing[pod.Spec.NodeName], pod)
		}
	}
	for name, pods := range missing {
		pods = slices.DeleteFunc(pods, podstate.Terminal)
		size := corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}, corev1.ResourcePods: *resource.NewQuantity(int64(len(pods)), resource.DecimalSI)}
		node := &corev1.Node{ObjectMeta: named("", name), Status: corev1.NodeStatus{Allocatable: size}}
		for _, pod := range pods {
			node.Labels = labels.Merge(node.Labels, labelsAskedBy(pod))
			quota.Add(size, resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
		}
		// The number of pods is what leaves no room. Less memory than is usual could have them evicted.
		usual := corev1.NodeStatus{}
		machine.FillResources(&usual)
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if amount := size[name]; amount.Cmp(usual.Allocatable[name]) < 0 {
				size[name] = usual.Allocatable[name]
			}
		}
		makeUp(c, kube.Nodes, "that pods run on, with room for no other", node)
		c.doubt("The dump lacks nodes that pods run on. Their zones and spare room are not known, so they have none here.")
	}
}

// labelsAskedBy returns labels that the node of a running pod may well have.
func labelsAskedBy(pod *corev1.Pod) labels.Set {
	asked, affinity := labels.Set{}, ptr.Deref(ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{})
	if terms := ptr.Deref(affinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms; len(terms) > 0 {
		for _, r := range terms[0].MatchExpressions {
			if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) > 0 {
				asked[r.Key] = r.Values[0]
			} else if r.Operator == corev1.NodeSelectorOpExists {
				asked[r.Key] = ""
			}
		}
	}
	return labels.Merge(asked, pod.Spec.NodeSelector)
}
