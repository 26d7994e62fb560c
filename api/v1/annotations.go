package v1

// Annotations on a pod. Each applies to the first container; with a container's name and a dot
// before it, it applies to that container.
const (
	// AnnotationStartAfter is the time that a container takes to start.
	AnnotationStartAfter = GroupName + "/start-after"
	// AnnotationReadyAfter is the time from its start until it passes its readiness probe.
	AnnotationReadyAfter = GroupName + "/ready-after"
	// AnnotationStopAfter is the time that it takes to obey a stop.
	AnnotationStopAfter = GroupName + "/stop-after"
	// AnnotationReady, when "false", fails the readiness probe.
	AnnotationReady = GroupName + "/ready"
	// AnnotationLive, when "false", fails the liveness probe.
	AnnotationLive = GroupName + "/live"
	// AnnotationRunFor is the time after which it exits.
	AnnotationRunFor = GroupName + "/run-for"
	// AnnotationExitCode is the code that it exits with.
	AnnotationExitCode = GroupName + "/exit-code"
	// AnnotationImagePull, when "fail", makes its image impossible to pull.
	AnnotationImagePull = GroupName + "/image-pull"
	// AnnotationCPU is its own CPU usage.
	AnnotationCPU = GroupName + "/cpu"
	// AnnotationMemory is its own memory usage.
	AnnotationMemory = GroupName + "/memory"
	// AnnotationLog is a line that it logs on starting.
	AnnotationLog = GroupName + "/log"
	// AnnotationCommand, when "ignore", leaves its command unrun and its image unknown: it does only
	// what annotations and PodProfiles say. The default is "run".
	AnnotationCommand = GroupName + "/command"
	// AnnotationFixedIP, when "true", lets a StatefulSet's pod keep its address.
	AnnotationFixedIP = GroupName + "/fixed-ip"
)

// AnnotationDumped marks what comes from the dump of a real cluster. On a node it is "true", and the node
// keeps its addresses and its system's description. On a pod it is "true" or DumpedHeld, and its containers
// run until they are stopped.
const AnnotationDumped = GroupName + "/dumped"

// DumpedHeld keeps a pod that was not well, or a claim that was getting no volume, as it is.
const DumpedHeld = "held"

// AnnotationAbsentOwners lists, with commas, the UIDs of owners that count as present though the cluster lacks them.
const AnnotationAbsentOwners = GroupName + "/absent-owners"

// AnnotationForwardTo on a Service is the HOST:PORT at which webhooks and APIServices that name
// the Service are called.
const AnnotationForwardTo = GroupName + "/forward-to"

// AnnotationFault on a Node is a NodeFault.
const AnnotationFault = GroupName + "/fault"

// NodeFault is a way in which a node fails.
type NodeFault string

// The values of AnnotationFault.
const (
	// FaultPartition silences a node while its pods run on.
	FaultPartition NodeFault = "partition"
	// FaultDown silences a node and ends its pods.
	FaultDown               NodeFault = "down"
	FaultNotReady           NodeFault = "not-ready"
	FaultMemoryPressure     NodeFault = "memory-pressure"
	FaultDiskPressure       NodeFault = "disk-pressure"
	FaultPIDPressure        NodeFault = "pid-pressure"
	FaultNetworkUnavailable NodeFault = "network-unavailable"
)

// Labels on a Node.
const (
	// LabelHost names the kubelet process that runs the node.
	LabelHost = GroupName + "/host"
	// LabelNodeGroup names the node's NodeGroup.
	LabelNodeGroup = GroupName + "/node-group"
)
