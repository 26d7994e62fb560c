package play

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// outages are the faults that were given or ended by a selector, in order. They hold for nodes that come later.
type outages struct {
	mu    sync.Mutex
	rules []outage
}

type outage struct {
	selector labels.Selector
	// fault is empty for a recovery.
	fault   miniplanev1.NodeFault
	matched bool
}

func (o *outages) add(rule outage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	// The nodes that a recovery is for may have been removed by now.
	rule.matched = rule.matched || slices.ContainsFunc(o.rules, func(earlier outage) bool { return earlier.selector.String() == rule.selector.String() })
	o.rules = append(o.rules, rule)
}

// faultOf returns the fault with which a node arrives.
func (o *outages) faultOf(node *corev1.Node) miniplanev1.NodeFault {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i, rule := range slices.Backward(o.rules) {
		if rule.selector.Matches(labels.Set(node.Labels)) {
			o.rules[i].matched = o.rules[i].matched || rule.fault != ""
			return rule.fault
		}
	}
	return ""
}

func (o *outages) unmatched() (verdicts []Verdict) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, rule := range o.rules {
		if !rule.matched {
			verdicts = append(verdicts, Verdict{Expectation: "a step finds its nodes", Why: "no node matches " + rule.selector.String() + ", and none did later"})
		}
	}
	return verdicts
}

// setFault gives nodes a fault or, with "", ends theirs. It returns their names.
func (a *actor) setFault(ctx context.Context, which *scenario.Nodes, fault miniplanev1.NodeFault) (string, error) {
	names, err := a.pick(ctx, which)
	if err != nil {
		return "", err
	}
	if selector := which.Selector.Selector; selector != nil {
		a.outages.add(outage{selector, fault, len(names) > 0})
	}
	for _, name := range names {
		if err := a.patchNode(ctx, name, behaviour.FaultPatch(fault)); err != nil {
			return "", err
		}
	}
	return strings.Join(names, ", "), nil
}
