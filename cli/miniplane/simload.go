package miniplane

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/sim"
)

func (p *program) simLoad() *cobra.Command {
	h := sim.History{Columns: map[string]string{}, Scale: map[string]float64{}, Counter: map[string]bool{}}
	var columns []string
	var scale, counter map[string]string
	cmd := &cobra.Command{
		Use: "load NAME FILE", Args: cobra.ExactArgs(2),
		Short: "Print a Load made from a CSV export or a Prometheus range query",
		Long:  "Prints a Load made from a CSV export, a Prometheus range query or the output of promtool.\nWhat it understood goes to standard error.",
		Example: `  miniplane sim load shop history.csv | minictl create -f -
  miniplane sim load shop history.csv --column cpu=Requests --scale cpu=0.005
  miniplane sim load shop each-pod.json --column 'cpu=*'`,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			h.Name, h.File = args[0], args[1]
			if h.Selector == "" {
				h.Selector = "app=" + h.Name
			}
			for _, pair := range columns {
				target, heading, _ := strings.Cut(pair, "=")
				if earlier, twice := h.Columns[target]; twice {
					return fmt.Errorf("--column %s is given twice: to sum both, write --column '%[1]s=%s|%s'", target, earlier, heading)
				}
				h.Columns[target] = heading
			}
			for target, factor := range scale {
				if h.Scale[target], err = strconv.ParseFloat(factor, 64); err != nil {
					return fmt.Errorf("--scale %s is %q, and must be a number", target, factor)
				}
			}
			for target, answer := range counter {
				if h.Counter[target], err = strconv.ParseBool(answer); err != nil {
					return fmt.Errorf("--counter %s is %q, and must be true or false", target, answer)
				}
			}
			manifest, understood, err := h.Load()
			if err != nil {
				return err
			}
			fmt.Fprintln(p.err, strings.Join(understood, "\n"))
			_, err = p.out.Write(manifest)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&h.Selector, "selector", "l", "", "the pods that share the load (default app=NAME)")
	flags.StringArrayVar(&columns, "column", nil, "cpu=HEADING, memory=HEADING or METRIC=HEADING, where * matches any text and the matches are summed; by default the headings tell")
	flags.StringToStringVar(&scale, "scale", nil, "cpu=FACTOR and the like, to give cores and bytes")
	flags.StringToStringVar(&counter, "counter", nil, "cpu=true and the like, to take a counter's rate, or false not to; by default the name and the values tell")
	flags.StringVar(&h.Times, "times", "", "what numbers count (milliseconds, seconds, minutes, hours or days), or day-first or month-first for dates")
	return cmd
}
