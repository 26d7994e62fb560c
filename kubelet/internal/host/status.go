package host

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/version"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const osImage = "miniplane"

// A conditionState is one state of a condition, with the reason of the Event for a change to it.
type conditionState struct {
	status                 corev1.ConditionStatus
	reason, message, event string
}

// A nodeCondition is a condition with the fault that changes it.
type nodeCondition struct {
	conditionType   corev1.NodeConditionType
	fault           miniplanev1.NodeFault
	healthy, faulty conditionState
}

const (
	yes = corev1.ConditionTrue
	no  = corev1.ConditionFalse
)

var nodeConditions = []nodeCondition{
	{corev1.NodeNetworkUnavailable, miniplanev1.FaultNetworkUnavailable,
		conditionState{no, "NetworkIsUp", "the simulated network is up", ""},
		conditionState{yes, "NetworkIsDown", "the simulated network is down", ""}},
	{corev1.NodeMemoryPressure, miniplanev1.FaultMemoryPressure,
		conditionState{no, "KubeletHasSufficientMemory", "kubelet has sufficient memory available", "NodeHasSufficientMemory"},
		conditionState{yes, "KubeletHasInsufficientMemory", "kubelet has insufficient memory available", "NodeHasInsufficientMemory"}},
	{corev1.NodeDiskPressure, miniplanev1.FaultDiskPressure,
		conditionState{no, "KubeletHasNoDiskPressure", "kubelet has no disk pressure", "NodeHasNoDiskPressure"},
		conditionState{yes, "KubeletHasDiskPressure", "kubelet has disk pressure", "NodeHasDiskPressure"}},
	{corev1.NodePIDPressure, miniplanev1.FaultPIDPressure,
		conditionState{no, "KubeletHasSufficientPID", "kubelet has sufficient PID available", "NodeHasSufficientPID"},
		conditionState{yes, "KubeletHasInsufficientPID", "kubelet has insufficient PID available", "NodeHasInsufficientPID"}},
	{corev1.NodeReady, miniplanev1.FaultNotReady,
		conditionState{yes, "KubeletReady", "kubelet is posting ready status", "NodeReady"},
		conditionState{no, "KubeletNotReady", "container runtime is down", "NodeNotReady"}},
}

func (h *Host) stateOf(cond *nodeCondition, node *corev1.Node) conditionState {
	switch {
	case behaviour.Fault(node) == cond.fault,
		cond.conditionType == corev1.NodeReady && behaviour.Silent(node), // one that arrives so is never Ready
		cond.conditionType == corev1.NodeMemoryPressure && h.underMemoryPressure(node.Name):
		return cond.faulty
	}
	return cond.healthy
}

// NoteMemoryPressure has a node report that it lacks memory, and go on doing so for as long as upstream's would.
func (h *Host) NoteMemoryPressure(node string) {
	const transitionPeriod = 5 * time.Minute
	h.pressed.Store(node, h.r.Clock.Now().Add(transitionPeriod))
	h.queue.Add(kube.Key{Name: node})
}

func (h *Host) underMemoryPressure(node string) bool {
	until, pressed := h.pressed.Load(node)
	return pressed && h.r.Clock.Now().Before(until.(time.Time))
}

func (cond *nodeCondition) indexIn(conditions []corev1.NodeCondition) int {
	return slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == cond.conditionType })
}

// statusUpToDate reports whether a node's status needs no write.
func (h *Host) statusUpToDate(node *corev1.Node, ip string, now time.Time) bool {
	status := &node.Status
	for i := range nodeConditions {
		at, want := nodeConditions[i].indexIn(status.Conditions), h.stateOf(&nodeConditions[i], node)
		if at < 0 {
			return false
		}
		if c := &status.Conditions[at]; c.Status != want.status || c.Reason != want.reason || now.Sub(c.LastHeartbeatTime.Time) >= reportEvery {
			return false
		}
	}
	for name := range status.Capacity {
		if _, ok := status.Allocatable[name]; !ok {
			return false // an extended resource that someone has added
		}
	}
	return Reported(node) && machine.InternalIP(node) == ip && status.DaemonEndpoints.KubeletEndpoint.Port == h.port()
}

// status returns the status that a node should have. What others have put there stays.
func (h *Host) status(node *corev1.Node, ip string, now time.Time) corev1.NodeStatus {
	status := node.Status
	machine.FillResources(&status)
	status.DaemonEndpoints.KubeletEndpoint.Port = h.port()
	if !behaviour.Dumped(node) || machine.InternalIP(node) != ip {
		status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}, {Type: corev1.NodeHostName, Address: node.Name}}
	}
	if !behaviour.Dumped(node) {
		status.NodeInfo = systemOf(node)
	}
	status.Conditions = slices.Clone(status.Conditions)
	for _, cond := range nodeConditions {
		at, want := cond.indexIn(status.Conditions), h.stateOf(&cond, node)
		if at < 0 {
			at = len(status.Conditions)
			status.Conditions = append(status.Conditions, corev1.NodeCondition{Type: cond.conditionType})
		}
		c := &status.Conditions[at]
		if c.Status != want.status {
			c.LastTransitionTime = metav1.NewTime(now)
		}
		c.Status, c.Reason, c.Message = want.status, want.reason, want.message
		c.LastHeartbeatTime = metav1.NewTime(now)
	}
	return status
}

func systemOf(node *corev1.Node) corev1.NodeSystemInfo {
	id := uuid.NewSHA1(uuid.NameSpaceDNS, []byte(node.Name))
	return corev1.NodeSystemInfo{
		MachineID: fmt.Sprintf("%x", id[:]), SystemUUID: id.String(), BootID: uuid.NewSHA1(id, nil).String(),
		KernelVersion: "6.12.0-simulated", OSImage: osImage, ContainerRuntimeVersion: "miniplane://1.0.0", KubeletVersion: version.Kubernetes,
		OperatingSystem: node.Labels[corev1.LabelOSStable], Architecture: node.Labels[corev1.LabelArchStable],
	}
}

// recordConditionEvents records an event for each condition that has changed. Of a new node's healthy conditions
// only Ready gets one.
func (h *Host) recordConditionEvents(node *corev1.Node, before []corev1.NodeCondition) {
	for _, cond := range nodeConditions {
		at, is := cond.indexIn(before), h.stateOf(&cond, node)
		was := cond.healthy.status
		if at >= 0 {
			was = before[at].Status
		}
		if is.event != "" && (was != is.status || at < 0 && cond.conditionType == corev1.NodeReady) {
			h.r.Record(runner.Event{
				About: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
				Type:  corev1.EventTypeNormal, Reason: is.event, Message: "Node " + node.Name + " status is now: " + is.event, Host: node.Name,
			})
		}
	}
}

func (h *Host) port() int32 {
	address, _ := netip.ParseAddrPort(h.Endpoint.Address)
	return int32(address.Port())
}

// Reported reports whether a node's status comes from one of our kubelets or from a dump, and so can be relied on.
func Reported(node *corev1.Node) bool {
	return (node.Status.NodeInfo.OSImage == osImage || behaviour.Dumped(node)) && len(node.Status.Allocatable) > 0
}
