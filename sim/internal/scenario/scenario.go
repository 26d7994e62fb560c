// Package scenario reads files of kind Scenario. Whatever can be wrong with one, short of what only
// the cluster can tell, is found here, and named with its line.
package scenario

import (
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// Scenario is a cluster's life, with what is expected of it.
type Scenario struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name string `yaml:"name"`
	} `yaml:"metadata"`
	Spec Spec `yaml:"spec"`
}

// Spec is the body of a Scenario.
type Spec struct {
	Duration Duration `yaml:"duration"`
	Seed     uint64   `yaml:"seed"`
	// Nodes sizes the default node group.
	Nodes       *int     `yaml:"nodes"`
	SampleEvery Duration `yaml:"sampleEvery"`
	// Settings are flags of the scheduler and the controllers, without their dashes.
	Settings map[string]string `yaml:"settings"`
	// Compare runs the scenario once for each value of one setting.
	Compare *Comparison   `yaml:"compare"`
	Steps   []Step        `yaml:"steps"`
	Expect  []Expectation `yaml:"expect"`
}

// Comparison is several values of one setting.
type Comparison struct {
	Setting string   `yaml:"setting"`
	Values  []string `yaml:"values"`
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

// Expectation bounds a measure over a span of the scenario.
type Expectation struct {
	Name string  `yaml:"name"`
	Of   Measure `yaml:"of"`
	// Selector and Namespace narrow the pods or the nodes that are measured.
	Selector  Selector `yaml:"selector"`
	Namespace string   `yaml:"namespace"`
	AtLeast   *Bound   `yaml:"atLeast"`
	AtMost    *Bound   `yaml:"atMost"`
	// Sometime asks for one moment within the bounds, and not for all.
	Sometime bool      `yaml:"sometime"`
	From     Duration  `yaml:"from"`
	Until    *Duration `yaml:"until"`
}

// Measure is something that can be counted in a cluster.
type Measure string

// The measures.
const (
	Pods            Measure = "pods"
	ReadyPods       Measure = "readyPods"
	PendingPods     Measure = "pendingPods"
	TerminatingPods Measure = "terminatingPods"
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

var measures = []Measure{Pods, ReadyPods, PendingPods, TerminatingPods, PendingTime, Restarts, CPURequests, MemoryRequests, ComputeNodes, ReadyNodes, Cost}

// Duration is a span of time, which may count days: "90s", "1h30m", "7d".
type Duration struct{ time.Duration }

// Selector is a label selector as kubectl takes it. It is nil where none is given.
type Selector struct{ labels.Selector }

// Bound is a limit as it was written. Value is set once its measure is known.
type Bound struct {
	Text  string
	Value float64
}
