package miniplane

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/sim"
)

func (p *program) simLoad() *cobra.Command {
	h := sim.History{Columns: map[string]string{}, Scale: map[string]float64{}}
	var columns []string
	var scale map[string]string
	cmd := &cobra.Command{
		Use: "load NAME FILE", Args: cobra.ExactArgs(2),
		Short:   "Print a Load made from a CSV export or a Prometheus range query",
		Example: "  miniplane sim load shop history.csv | minictl create -f -\n  miniplane sim load shop history.csv --column cpu=Requests --scale cpu=0.005",
		RunE: func(_ *cobra.Command, args []string) (err error) {
			h.Name, h.File = args[0], args[1]
			if h.Selector == "" {
				h.Selector = "app=" + h.Name
			}
			for _, pair := range columns {
				target, heading, _ := strings.Cut(pair, "=")
				h.Columns[target] = heading
			}
			for target, factor := range scale {
				if h.Scale[target], err = strconv.ParseFloat(factor, 64); err != nil {
					return fmt.Errorf("--scale %s is %q, and must be a number", target, factor)
				}
			}
			manifest, err := h.Load()
			if err == nil {
				_, err = p.out.Write(manifest)
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&h.Selector, "selector", "l", "", "the pods that share the load (default app=NAME)")
	cmd.Flags().StringArrayVar(&columns, "column", nil, "cpu=HEADING, memory=HEADING or METRIC=HEADING; by default the headings tell")
	cmd.Flags().StringToStringVar(&scale, "scale", nil, "cpu=FACTOR and the like, to give cores and bytes")
	return cmd
}
