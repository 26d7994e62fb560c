package play

// Result is what happened in one run. Times are seconds from its start.
type Result struct {
	Name     string    `json:"name"`
	Duration float64   `json:"duration"`
	Verdicts []Verdict `json:"verdicts"`
	Summary  Summary   `json:"summary"`
	// Workloads and Groups have the worst first.
	Workloads []Health `json:"workloads"`
	Groups    []Health `json:"groups"`
	Samples   []Sample `json:"samples"`
	// Decisions holds what the autoscalers did, and the steps after the start.
	Decisions []Decision `json:"decisions"`
	// Notes say how a dump or a history was read. Those that begin with Warning bear on the outcome.
	Notes []string `json:"notes,omitempty"`
}

// Warning is how a note begins that a reader must not miss.
const Warning = "Note: "

// Summary covers every moment of a run, not only the samples.
type Summary struct {
	Cost float64 `json:"cost"`
	// Unpriced has the groups, and the nodes of none, that Cost leaves out although others have a price.
	Unpriced       []string `json:"unpriced,omitempty"`
	NodeHours      float64  `json:"nodeHours"`
	MostNodes      int      `json:"mostNodes"`
	MostPods       int      `json:"mostPods"`
	MostPending    int      `json:"mostPendingPods"`
	LongestPending float64  `json:"longestPending"`
	// MostUnmetCPU is the most cores that Loads asked for and did not get, and UnmetCPUHours their sum over time.
	MostUnmetCPU  float64 `json:"mostUnmetCPU"`
	UnmetCPUHours float64 `json:"unmetCPUHours"`
	// CPUUtilization is what pods have used, in percent of what they have requested.
	CPUUtilization    float64 `json:"cpuUtilization"`
	TimeAtMaxReplicas float64 `json:"timeAtMaxReplicas"`
}

// Sample is the cluster at one moment. CPU is in cores and memory in bytes.
type Sample struct {
	At             float64 `json:"at"`
	CPUDemand      float64 `json:"cpuDemand"`
	CPURequests    float64 `json:"cpuRequests"`
	CPUCapacity    float64 `json:"cpuCapacity"`
	MemoryDemand   float64 `json:"memoryDemand"`
	MemoryRequests float64 `json:"memoryRequests"`
	MemoryCapacity float64 `json:"memoryCapacity"`
	Pods           int     `json:"pods"`
	ReadyPods      int     `json:"readyPods"`
	PendingPods    int     `json:"pendingPods"`
	Nodes          int     `json:"nodes"`
	ReadyNodes     int     `json:"readyNodes"`
	Cost           float64 `json:"cost"`
	ServingPods    int     `json:"servingPods"`
	UnmetCPU       float64 `json:"unmetCPU"`
	// Replicas counts each workload's Ready pods, and Groups each group's nodes.
	Replicas map[string]int `json:"replicas"`
	Groups   map[string]int `json:"groups"`
}

// Decision is a change of scale, or a step.
type Decision struct {
	At float64 `json:"at"`
	// Of is "replicas", "requests", "nodes" or "step".
	Of   string `json:"of"`
	Text string `json:"text"`
}

// Verdict says whether an expectation held and, if not, when and why not.
type Verdict struct {
	Expectation string   `json:"expectation"`
	Held        bool     `json:"held"`
	At          *float64 `json:"at,omitempty"`
	Why         string   `json:"why,omitempty"`
}
