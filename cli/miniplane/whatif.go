package miniplane

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim"
)

func (p *program) whatif() *cobra.Command {
	o, nodes := sim.WhatIf{Explain: causesOf}, 0
	cmd := &cobra.Command{
		Use: "whatif PATH", GroupID: groupCluster, Args: cobra.ExactArgs(1),
		Short: "Ask a dump or some manifests what an outage or a drain would do",
		Long: `Loses each zone, loses each node, and drains all nodes in turn, on fresh copies of the cluster. It says what
goes down, for how long, why, and what would fix it. It exits with 1 if a workload would go down.`,
		Example: `  miniplane whatif support-bundle.tar.gz --html answers.html
  miniplane whatif manifests --nodes 6 --scenarios findings`,
		RunE: func(cmd *cobra.Command, args []string) error {
			status := p.statusLine()
			defer status.clear()
			o.Path, o.Log, o.Status, o.Say = args[0], p.log, status.show, status.say
			if p.verbosity == 0 { // what the copies of the cluster would complain of is in the answers
				o.Log = slog.New(slog.DiscardHandler)
			}
			if cmd.Flags().Changed("nodes") {
				o.Nodes = &nodes
			}
			return interrupted(cmd, "nothing is answered", o.Run(cmd.Context(), p.out))
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.Output, "output", "o", "table", "form of the answers: table or json")
	flags.StringVar(&o.HTML, "html", "", "also write all the answers to this page")
	flags.StringVar(&o.Scenarios, "scenarios", "", "also write to this folder, for each finding, the scenario that shows it")
	flags.StringSliceVar(&o.Ask, "ask", sim.Topics(), "which questions to ask")
	flags.BoolVar(&o.OneByOne, "one-by-one", false, "lose each node in a copy of its own, even in a large cluster")
	flags.IntVar(&nodes, "nodes", 3, "compute nodes to apply manifests to, unless they bring their own")
	return cmd
}

// causesOf returns those links of `why`'s answer that have a fix for a real cluster, or else its last,
// unless that is only the fault that the question gave.
func causesOf(ctx context.Context, client *kube.Client, resource schema.GroupVersionResource, kind string, key kube.Key) (causes []sim.Cause, _ error) {
	answer, err := why.Explain(ctx, client, why.Question{Resource: resource, Kind: kind, Key: key})
	var last sim.Cause
	for links := []why.Finding{answer}; len(links) > 0; links = slices.Concat(links[0].Causes, links[1:]) {
		last = sim.Cause{Text: links[0].Text, Fix: links[0].Fix}
		if last.Fix != "" && !strings.Contains(last.Fix, "`minictl ") {
			causes = append(causes, last)
		}
	}
	if causes == nil && !answer.Healthy && !strings.Contains(last.Fix, "`minictl node recover") {
		causes = append(causes, sim.Cause{Text: last.Text})
	}
	return causes, err
}
