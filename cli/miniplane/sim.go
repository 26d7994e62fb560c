package miniplane

import (
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/sim"
)

func (p *program) sim() *cobra.Command {
	var o sim.Options
	cmd := &cobra.Command{
		Use: "sim FILE...", GroupID: groupCluster, Args: cobra.MinimumNArgs(1),
		Short: "Run scenarios on skipped time, and report",
		Long:  "Runs each file of kind Scenario on a fresh cluster, and reports on them side by side.\nIt exits with 1 if an expectation fails.",
		Example: `  miniplane sim examples/scenarios/shop-day.yaml --html report.html
  miniplane sim shop.yaml --compare expander=price --compare expander=least-nodes`,
		RunE: func(cmd *cobra.Command, files []string) error {
			status := p.statusLine()
			defer status.clear()
			o.Files, o.Log, o.Progress, o.Status = files, p.log, simProgress(status), status.show
			return interrupted(cmd, "nothing is judged", sim.Run(cmd.Context(), p.out, o))
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.Output, "output", "o", "table", "form of the report: table, json or csv")
	flags.StringVar(&o.HTML, "html", "", "also write the report, with charts, to this file")
	flags.StringArrayVar(&o.Compare, "compare", nil, "SETTING=VALUE or [NAMESPACE/]KIND/NAME:FIELD=VALUE to run with; repeat it for each value")
	flags.Uint64Var(&o.Seed, "seed", 0, "seed to use in place of the file's")
	cmd.AddCommand(p.simLoad())
	return cmd
}

// simProgress rewrites one line on a terminal. Elsewhere it prints one for each quarter of a run.
func simProgress(status *statusLine) func(string, time.Duration, time.Duration) {
	var mu sync.Mutex
	shown := map[string]int{}
	return func(name string, done, total time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		percent := int(100 * done.Seconds() / total.Seconds())
		switch {
		case status.live && percent != shown[name]:
			status.show(fmt.Sprintf("%s: %d%%", name, percent))
		case !status.live && percent/25 != shown[name]/25:
			status.say(fmt.Sprintf("%s: %d%%", name, percent))
		}
		shown[name] = percent
		if done == total {
			status.clear()
		}
	}
}
