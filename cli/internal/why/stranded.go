package why

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// mayNotReadNodes is true once a read of nodes has been refused.
func (q *inquiry) mayNotReadNodes() bool { return slices.Contains(q.unread, kube.Nodes.Resource) }

// hasFailed reports whether a node is known to have failed or gone.
func (q *inquiry) hasFailed(name string) bool {
	if _, read := q.nodes[name]; !read && name != "" && !q.mayNotReadNodes() {
		if node, ok, allowed := getIfAllowed(q, kube.Nodes, "", name); ok {
			q.nodes[name] = node
		} else if allowed {
			q.nodes[name] = nil
		}
	}
	node, read := q.nodes[name]
	return read && (node == nil || failed(node))
}

// failure explains a node that has failed, or strands its pods.
func (q *inquiry) failure(name string) Finding {
	if node := q.nodes[name]; node != nil && !failed(node) {
		return q.node(node)
	} else if node != nil {
		return failedNode(node)
	}
	return found("its node %s has gone, and the pod is removed within about a minute", name)
}

// Strands reports whether a node's pods serve nobody, whatever their status says.
func Strands(node *corev1.Node) bool { return failed(node) || netpath.Unreachable(node) }

// stranded reports whether a pod shows as Ready though its node has gone, or strands it.
func (q *inquiry) stranded(pod *corev1.Pod) bool {
	name := pod.Spec.NodeName
	return State(pod) == "Ready" && (q.hasFailed(name) || q.nodes[name] != nil && Strands(q.nodes[name]))
}

// seemsCutOff tells a failed node by its pod, for a user who may not read nodes. A kubelet gives a reason when it
// finds a pod not Ready, and the control plane, which does so for a failed node, gives none.
func (q *inquiry) seemsCutOff(pod *corev1.Pod) bool {
	ready := podstate.Condition(pod, corev1.PodReady)
	return q.mayNotReadNodes() && !podstate.Terminal(pod) && ready != nil && ready.Status == corev1.ConditionFalse && ready.Reason == "" &&
		podstate.Holds(pod, corev1.ContainersReady)
}

func (q *inquiry) strandedOn(node string, pods []string) Finding {
	if len(pods) == 1 {
		return found("pod/%s still shows as Ready, but its node has failed", pods[0]).because(q.failure(node))
	}
	return found("the pods %s still show as Ready, but their node has failed", phrase.Some(pods)).because(q.failure(node))
}

// butForNodes corrects a finding that counts on the readiness of pods, if some of them are stranded.
func (q *inquiry) butForNodes(finding Finding, pods []*corev1.Pod) Finding {
	q.readNodesOf(pods)
	byNode, count := map[string][]string{}, 0
	for _, pod := range pods {
		if q.stranded(pod) {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod.Name)
			count++
		}
	}
	if count == 0 {
		return finding
	}
	var causes []Finding
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		causes = append(causes, q.strandedOn(node, byNode[node]))
	}
	finding.Text += fmt.Sprintf(", but %s %s on a failed node", phrase.Count(count, "ready pod"), isOrAre(count))
	finding.Healthy = false
	return finding.because(firstNodes(causes)...)
}

// readNodesOf lists all nodes where that is cheaper than a request for each that has one of the pods.
func (q *inquiry) readNodesOf(pods []*corev1.Pod) {
	const many = 50
	names := sets.New[string]()
	for _, pod := range pods {
		names.Insert(pod.Spec.NodeName)
	}
	if len(names) < many {
		return
	}
	for _, node := range listIfAllowed(q, kube.Nodes, "") {
		q.nodes[node.Name] = node
	}
}
