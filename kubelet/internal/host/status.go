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
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const osImage = "miniplane"

// A reading is one state of a condition, with the event that announces it.
type reading struct {
	status                 corev1.ConditionStatus
	reason, message, event string
}

// A gauge is a condition that one fault turns.
type gauge struct {
	condition       corev1.NodeConditionType
	fault           miniplanev1.NodeFault
	healthy, faulty reading
}

const (
	yes = corev1.ConditionTrue
	no  = corev1.ConditionFalse
)

var gauges = []gauge{
	{corev1.NodeNetworkUnavailable, miniplanev1.FaultNetworkUnavailable,
		reading{no, "NetworkIsUp", "the simulated network is up", ""},
		reading{yes, "NetworkIsDown", "the simulated network is down", ""}},
	{corev1.NodeMemoryPressure, miniplanev1.FaultMemoryPressure,
		reading{no, "KubeletHasSufficientMemory", "kubelet has sufficient memory available", "NodeHasSufficientMemory"},
		reading{yes, "KubeletHasInsufficientMemory", "kubelet has insufficient memory available", "NodeHasInsufficientMemory"}},
	{corev1.NodeDiskPressure, miniplanev1.FaultDiskPressure,
		reading{no, "KubeletHasNoDiskPressure", "kubelet has no disk pressure", "NodeHasNoDiskPressure"},
		reading{yes, "KubeletHasDiskPressure", "kubelet has disk pressure", "NodeHasDiskPressure"}},
	{corev1.NodePIDPressure, miniplanev1.FaultPIDPressure,
		reading{no, "KubeletHasSufficientPID", "kubelet has sufficient PID available", "NodeHasSufficientPID"},
		reading{yes, "KubeletHasInsufficientPID", "kubelet has insufficient PID available", "NodeHasInsufficientPID"}},
	{corev1.NodeReady, miniplanev1.FaultNotReady,
		reading{yes, "KubeletReady", "kubelet is posting ready status", "NodeReady"},
		reading{no, "KubeletNotReady", "container runtime is down", "NodeNotReady"}},
}

func (g *gauge) read(node *corev1.Node) reading {
	if behaviour.Fault(node) == g.fault {
		return g.faulty
	}
	return g.healthy
}

func (g *gauge) in(conditions []corev1.NodeCondition) int {
	return slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == g.condition })
}

// current reports whether a node's status needs no write.
func (h *Host) current(node *corev1.Node, ip string, now time.Time) bool {
	status := &node.Status
	for i := range gauges {
		at, want := gauges[i].in(status.Conditions), gauges[i].read(node)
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
	return Reported(node) && InternalIP(node) == ip && status.DaemonEndpoints.KubeletEndpoint.Port == h.port()
}

// status returns the status that a node should have. What others have put there stays.
func (h *Host) status(node *corev1.Node, ip string, now time.Time) corev1.NodeStatus {
	status := node.Status
	machine.FillResources(&status)
	status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}, {Type: corev1.NodeHostName, Address: node.Name}}
	status.DaemonEndpoints.KubeletEndpoint.Port = h.port()
	id := uuid.NewSHA1(uuid.NameSpaceDNS, []byte(node.Name))
	status.NodeInfo = corev1.NodeSystemInfo{
		MachineID: fmt.Sprintf("%x", id[:]), SystemUUID: id.String(), BootID: uuid.NewSHA1(id, nil).String(),
		KernelVersion: "6.12.0-simulated", OSImage: osImage, ContainerRuntimeVersion: "miniplane://1.0.0", KubeletVersion: version.Kubernetes,
		OperatingSystem: node.Labels[corev1.LabelOSStable], Architecture: node.Labels[corev1.LabelArchStable],
	}
	status.Conditions = slices.Clone(status.Conditions)
	for _, g := range gauges {
		at, want := g.in(status.Conditions), g.read(node)
		if at < 0 {
			at, status.Conditions = len(status.Conditions), append(status.Conditions, corev1.NodeCondition{Type: g.condition})
		}
		c := &status.Conditions[at]
		if c.Status != want.status {
			c.LastTransitionTime = metav1.NewTime(now)
		}
		c.Status, c.Reason, c.Message, c.LastHeartbeatTime = want.status, want.reason, want.message, metav1.NewTime(now)
	}
	return status
}

// announce records an event for each condition that has changed. Of a new node's healthy conditions
// only Ready is news.
func (h *Host) announce(node *corev1.Node, before []corev1.NodeCondition) {
	for _, g := range gauges {
		at, is := g.in(before), g.read(node)
		was := g.healthy.status
		if at >= 0 {
			was = before[at].Status
		}
		if is.event != "" && (was != is.status || at < 0 && g.condition == corev1.NodeReady) {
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

// InternalIP returns the address that a node reports, or "".
func InternalIP(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}

// Reported reports whether a node's status comes from one of our kubelets, and so can be relied on.
func Reported(node *corev1.Node) bool {
	return node.Status.NodeInfo.OSImage == osImage && len(node.Status.Allocatable) > 0
}
