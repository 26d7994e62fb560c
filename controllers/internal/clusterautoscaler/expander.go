package clusterautoscaler

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/api/cloud"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// An expander gives an option a cost. Those with the lowest go on to the next expander.
type expander func(m *expanderInput, o *option) float64

// expanderInput is what the expanders know beside an option.
type expanderInput struct {
	clusterSize int
	pricer      cloud.Pricer
	priorities  map[int][]*regexp.Regexp
	// draw returns a random number for a group.
	draw func(group string) uint64
}

var expanders = map[string]expander{
	"random":      random,
	"most-pods":   func(_ *expanderInput, o *option) float64 { return -float64(len(o.pods)) },
	"least-nodes": func(_ *expanderInput, o *option) float64 { return float64(o.nodes) },
	"least-waste": waste,
	"price":       price,
	"priority":    priority,
}

func expanderNames() []string { return slices.Sorted(maps.Keys(expanders)) }

// pick runs a chain of expanders, and breaks a tie at its end at random.
func pick(chain []expander, m *expanderInput, options []option) option {
	for _, cost := range append(slices.Clip(chain), random) {
		lowest := math.Inf(1)
		var kept []option
		for _, o := range options {
			if c := cost(m, &o); c < lowest {
				lowest = c
				kept = []option{o}
			} else if c == lowest {
				kept = append(kept, o)
			}
		}
		if len(kept) > 0 {
			options = kept
		}
	}
	return options[0]
}

func random(m *expanderInput, o *option) float64 { return float64(m.draw(o.group.ID())) }

func waste(_ *expanderInput, o *option) float64 {
	var cpu, memory float64
	for _, p := range o.pods {
		cpu += float64(p.Requests.MilliCPU)
		memory += float64(p.Requests.Memory)
	}
	has := placement.ResourcesOf(o.template.Status.Capacity)
	nodes := float64(o.nodes)
	return 1 - cpu/(nodes*float64(max(has.MilliCPU, 1))) + 1 - memory/(nodes*float64(max(has.Memory, 1)))
}

// price is what the nodes cost for what the pods are worth, raised for nodes of a size that does not suit the cluster.
func price(m *expanderInput, o *option) float64 {
	stabilizer := m.pricer.PodPrice(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("500Mi")},
	}}}}}, time.Hour)
	worth := 0.0
	for _, p := range o.pods {
		worth += m.pricer.PodPrice(p.Pod, time.Hour)
	}
	preferred := 1.0
	for _, upTo := range []int{2, 6, 20, 60, 200} {
		if m.clusterSize > upTo {
			preferred *= 2
		}
	}
	cores := o.template.Status.Allocatable.Cpu().AsApproximateFloat64()
	unfitness := 1 + (max(cores/preferred, preferred/cores)-1)*(1-math.Tanh(float64(o.nodes-1)/15))
	if hasGPUs(o.template) {
		unfitness = 1000
	}
	return unfitness * (m.pricer.NodePrice(o.template, time.Hour)*float64(o.nodes) + stabilizer) / (worth + stabilizer)
}

// priority is infinite for a group that no pattern matches, so such groups pass only if all are such.
func priority(m *expanderInput, o *option) float64 {
	cost := math.Inf(1)
	for level, patterns := range m.priorities {
		if slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(o.group.ID()) }) {
			cost = min(cost, -float64(level))
		}
	}
	return cost
}

var prioritiesKey = kube.Key{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-priority-expander"}

func parsePriorities(text string) (priorities map[int][]*regexp.Regexp, err error) {
	if err := yaml.Unmarshal([]byte(text), &priorities); err != nil {
		return nil, err
	}
	for level, patterns := range priorities {
		if slices.Contains(patterns, nil) {
			return nil, fmt.Errorf("priority %d has an empty pattern", level)
		}
	}
	return priorities, nil
}
