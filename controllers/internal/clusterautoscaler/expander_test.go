package clusterautoscaler

import (
	"testing"

	"github.com/miniplane/miniplane/api/cloud"
	"github.com/miniplane/miniplane/internal/runtime/seed"
)

type namedGroup struct {
	cloud.NodeGroup
	id string
}

func (g namedGroup) ID() string { return g.id }

func TestRandomPicksEvenlyAmongWhatTheChainLeaves(t *testing.T) {
	var options []option
	for id, nodes := range map[string]int{"a": 1, "b": 1, "c": 2} {
		options = append(options, option{group: &group{NodeGroup: namedGroup{id: id}}, nodes: nodes})
	}
	alone, chained := map[string]int{}, map[string]int{}
	for s := range seed.Seed(600) {
		m := &expanderInput{draw: func(group string) uint64 { return s.Draw(group) }}
		alone[pick([]expander{expanders["random"]}, m, options).group.ID()]++
		chained[pick([]expander{expanders["least-nodes"], expanders["random"]}, m, options).group.ID()]++
	}
	if min(alone["a"], alone["b"], alone["c"]) < 160 || min(chained["a"], chained["b"]) < 250 || chained["c"] > 0 {
		t.Errorf("alone it picked %v, and after least-nodes %v", alone, chained)
	}
}
