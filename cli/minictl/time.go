package minictl

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (p *program) time() *cobra.Command {
	cmd := &cobra.Command{
		Use: "time", Short: "Show the cluster's clock, or skip it", Args: cobra.NoArgs,
		Example: "  minictl time\n  minictl time skip 10m",
		RunE: p.run(func(ctx context.Context, client *kube.Client, _ []string) error {
			reading, err := kube.JSON[controlapi.Clock](ctx, client, kube.Request{Path: controlapi.PathClock})
			if err == nil {
				fmt.Fprintln(p.Out, describeClock(reading))
			}
			return err
		}),
	}
	cmd.AddCommand(&cobra.Command{
		Use: "skip DURATION", Args: cobra.ExactArgs(1),
		Short: "Run every timer of the next while, and return when the cluster is idle",
		Long: `Runs every timer of the next DURATION in order, letting the cluster settle between them, so the
outcome is the one that waiting would give. Ctrl-C stops the clock's jump where it has got to.
It needs the whole cluster in a single process.`,
		Example: "  minictl time skip 10m\n  minictl time skip 7d\n  minictl time skip 0s    # only wait until the cluster is idle",
		RunE:    p.run(p.skip),
	})
	return cmd
}

func describeClock(reading controlapi.Clock) string {
	text := reading.Now.UTC().Format(time.RFC3339)
	if offset := reading.Offset.Round(time.Second); offset > 0 {
		text += fmt.Sprintf(" (%s ahead of the wall)", offset)
	}
	return text
}

var leadingDays = regexp.MustCompile(`^(\d{1,5})d(.*)$`)

// parseDuration is time.ParseDuration, with days.
func parseDuration(text string) (time.Duration, error) {
	days, rest := 0, text
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, _ = strconv.Atoi(match[1]) // they are digits
		rest = cmp.Or(match[2], "0s")
	}
	d, err := time.ParseDuration(rest)
	if err != nil {
		return 0, fmt.Errorf("%q is no duration: write it like 90s, 10m, 1h30m or 7d", text)
	}
	return time.Duration(days)*24*time.Hour + d, nil
}

func (p *program) skip(ctx context.Context, client *kube.Client, args []string) error {
	d, err := parseDuration(args[0])
	if err != nil {
		return err
	}
	// A terminal gets one line that changes; a log gets a line a second.
	interval, ending, wipe := time.Second, "\n", ""
	if printers.IsTerminal(p.ErrOut) {
		interval, ending, wipe = 100*time.Millisecond, "\x1b[K\r", "\x1b[K"
	}
	shown := time.Now()
	latest, err := controlapi.Skip(ctx, client, d.String(), func(progress controlapi.SkipProgress) {
		if time.Since(shown) >= interval && d > 0 {
			shown = time.Now()
			fmt.Fprintf(p.ErrOut, "skipped %s of %s (%.0f%%)%s", progress.Skipped.Round(time.Second), d, 100*progress.Skipped.Seconds()/d.Seconds(), ending)
		}
	})
	fmt.Fprint(p.ErrOut, wipe)
	switch {
	case err == nil:
		fmt.Fprintf(p.Out, "Skipped %s. It is now %s.\n", d, describeClock(latest.Clock))
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted after about %s of %s: the clock goes on from there", latest.Skipped.Round(time.Second), d)
	}
	return err
}
