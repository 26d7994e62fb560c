// Package scenario reads files of kind Scenario. Whatever can be wrong with one, short of what only
// the cluster can tell, is found here, and named with its line.
package scenario

import (
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/miniplane/miniplane/sim/internal/dump"
)

// Scenario is a cluster's life, with what is expected of it.
type Scenario struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name string `yaml:"name"`
	} `yaml:"metadata"`
	Spec Spec `yaml:"spec"`
	// Literal is that of plane.Config.
	Literal bool `yaml:"-"`

	at place
}

// Spec is the body of a Scenario.
type Spec struct {
	Duration Duration `yaml:"duration"`
	Seed     uint64   `yaml:"seed"`
	// From is the path of a dump or of manifests, and Dump what ReadDump has made of it.
	From string     `yaml:"from"`
	Dump *dump.Dump `yaml:"-"`
	// Nodes sizes the default node group.
	Nodes       *int     `yaml:"nodes"`
	SampleEvery Duration `yaml:"sampleEvery"`
	// Settings are flags of the scheduler and the controllers, without their dashes.
	Settings map[string]string `yaml:"settings"`
	// Compare runs the scenario once for each of several values.
	Compare *Comparison   `yaml:"compare"`
	Steps   []Step        `yaml:"steps"`
	Expect  []Expectation `yaml:"expect"`
}

// Comparison is several values of one setting, or of one field of an object.
type Comparison struct {
	Setting   string      `yaml:"setting"`
	Object    string      `yaml:"object"`
	Namespace string      `yaml:"namespace"`
	Field     string      `yaml:"field"`
	Values    []yaml.Node `yaml:"values"`
}

// Step is one thing that is done to the cluster.
type Step struct {
	At Duration `yaml:"at"`
	// Apply is a path, an object, or a list of either.
	Apply   yaml.Node `yaml:"apply"`
	Load    *Load     `yaml:"load"`
	Patch   *Patch    `yaml:"patch"`
	Delete  *Target   `yaml:"delete"`
	Fail    *Failure  `yaml:"fail"`
	Recover *Nodes    `yaml:"recover"`
	Drain   *Drain    `yaml:"drain"`
	Upgrade *Upgrade  `yaml:"upgrade"`

	// Change is a comparison's, for an object that no step applies.
	Change *Change `yaml:"-"`
	// Objects is what Apply or Load comes to, and Where the step's file and line.
	Objects []*unstructured.Unstructured `yaml:"-"`
	Where   string                       `yaml:"-"`
}

// Target names an object as KIND/NAME.
type Target struct {
	Object    string `yaml:"object"`
	Namespace string `yaml:"namespace"`
	// Force deletes without a grace period.
	Force bool `yaml:"force"`
}

// Patch changes an object as `kubectl patch` does.
type Patch struct {
	Object    string    `yaml:"object"`
	Namespace string    `yaml:"namespace"`
	With      yaml.Node `yaml:"with"`

	// JSON is With.
	JSON []byte `yaml:"-"`
}

// Nodes picks a node by name, some by their labels, or the one that runs a pod.
type Nodes struct {
	Node      string   `yaml:"node"`
	Selector  Selector `yaml:"selector"`
	NodeOf    string   `yaml:"nodeOf"`
	Namespace string   `yaml:"namespace"`
}

// Failure gives nodes a fault.
type Failure struct {
	Nodes `yaml:",inline"`
	As    string `yaml:"as"`
}

// Drain empties nodes, one after the other.
type Drain struct {
	Nodes `yaml:",inline"`
	// UncordonAfter, if set, makes it a rolling one: each node is back that long after it was empty.
	UncordonAfter *Duration `yaml:"uncordonAfter"`
	// GiveUpAfter, if set, passes over a node on which nothing has moved for that long.
	GiveUpAfter Duration `yaml:"giveUpAfter"`
	// MayBlock keeps a node that stays undrained from failing the run.
	MayBlock bool `yaml:"mayBlock"`
}

// Upgrade replaces each node of a group.
type Upgrade struct {
	NodeGroup      string  `yaml:"nodeGroup"`
	MaxSurge       *Amount `yaml:"maxSurge"`
	MaxUnavailable Amount  `yaml:"maxUnavailable"`
	MayBlock       bool    `yaml:"mayBlock"`
}

// Expectation bounds a measure over a span of the scenario.
type Expectation struct {
	Name    string  `yaml:"name"`
	Of      Measure `yaml:"of"`
	Scope   `yaml:",inline"`
	AtLeast *Bound `yaml:"atLeast"`
	AtMost  *Bound `yaml:"atMost"`
	// Sometime asks for one moment within the bounds, and not for all.
	Sometime bool      `yaml:"sometime"`
	From     Duration  `yaml:"from"`
	Until    *Duration `yaml:"until"`
}

// Scope narrows the pods or the nodes that are measured.
type Scope struct {
	Selector  Selector `yaml:"selector"`
	Namespace string   `yaml:"namespace"`
	// Workload is KIND/NAME, with the kind in full and in small letters once the file is read.
	Workload string `yaml:"workload"`
}

// Measure is something that can be counted in a cluster.
type Measure string

// The measures.
const (
	Pods            Measure = "pods"
	ReadyPods       Measure = "readyPods"
	PendingPods     Measure = "pendingPods"
	TerminatingPods Measure = "terminatingPods"
	// ServingPods are Ready, and on a node that has not died.
	ServingPods Measure = "servingPods"
	// UnavailableReplicas is how many serving pods workloads lack.
	UnavailableReplicas Measure = "unavailableReplicas"
	// UnmetCPU is the cores that Loads ask for and don't get.
	UnmetCPU Measure = "unmetCPU"
	// CPUUtilization is what pods use, in percent of their requests.
	CPUUtilization Measure = "cpuUtilization"
	// TimeAtMaxReplicas is the seconds since the start in which an autoscaler has been at its maximum.
	TimeAtMaxReplicas Measure = "timeAtMaxReplicas"
	// PendingTime is the age, in seconds, of the oldest Pending pod.
	PendingTime Measure = "pendingTime"
	Restarts    Measure = "restarts"
	// CPURequests is in cores, and MemoryRequests in bytes.
	CPURequests    Measure = "cpuRequests"
	MemoryRequests Measure = "memoryRequests"
	ComputeNodes   Measure = "nodes"
	ReadyNodes     Measure = "readyNodes"
	// Cost is what the nodes have cost since the start.
	Cost Measure = "cost"
)

var measures = []Measure{
	Pods, ReadyPods, ServingPods, PendingPods, TerminatingPods, UnavailableReplicas, PendingTime, Restarts,
	CPURequests, MemoryRequests, UnmetCPU, CPUUtilization, TimeAtMaxReplicas, ComputeNodes, ReadyNodes, Cost,
}

// IsTime reports whether the measure is in seconds, and so grows while nothing happens.
func (m Measure) IsTime() bool { return m == PendingTime || m == TimeAtMaxReplicas }

// Amount is a number of nodes, or a percentage of them.
type Amount struct{ intstr.IntOrString }

// Duration is a span of time, which may count days: "90s", "1h30m", "7d".
type Duration struct{ time.Duration }

// Selector is a label selector as kubectl takes it. It is nil where none is given.
type Selector struct{ labels.Selector }

// Bound is a limit as it was written. Value is set once its measure is known.
type Bound struct {
	Text  string
	Value float64
}
