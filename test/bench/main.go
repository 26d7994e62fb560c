// Command bench measures miniplane beside upstream Kubernetes, from outside, through the public API
// over TLS. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A side does not repeat a trial that has taken it this long.
const longRun = 2 * time.Minute

// settings are the command's flags.
type settings struct {
	miniplane, upstream string
	before              string // the folder of the last release
	runs                int
	scale               int // divides the sizes
	churn               time.Duration
	profiles            string
}

func main() {
	s := settings{upstream: os.Getenv("MINIPLANE_UPSTREAM"), scale: 1}
	short := flag.Bool("short", false, "a tenth of the size, one run, and no long trials")
	only := flag.String("only", "", "trials to run, among "+strings.Join(trialNames(), ","))
	sides := flag.String("sides", "", "sides to run, among "+strings.Join(sideNames, ","))
	chart := flag.String("chart", "", "write the ratios to this SVG file")
	flag.StringVar(&s.miniplane, "miniplane", "bin/miniplane", "the program to measure")
	flag.StringVar(&s.before, "before", "", "folder with the last release's miniplane, and its source in .source")
	flag.IntVar(&s.runs, "runs", 3, "runs of each trial, unless one takes two minutes; the median counts")
	flag.DurationVar(&s.churn, "churn", 30*time.Minute, "length of the churn trial")
	flag.StringVar(&s.profiles, "profiles", "", "folder to write our CPU and heap profiles of the rollouts to")
	flag.Parse()
	if *short {
		s.runs, s.scale, s.churn = 1, 10, 0
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, s, *only, *sides, *chart); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		stop()
		os.Exit(1)
	}
}

func trialNames() (names []string) {
	for _, t := range trials {
		names = append(names, t.name)
	}
	return names
}

// choose returns the names in a flag's list, or all of them for an empty one.
func choose(what, list string, all []string) ([]string, error) {
	if list == "" {
		return all, nil
	}
	chosen := strings.Split(list, ",")
	if i := slices.IndexFunc(chosen, func(name string) bool { return !slices.Contains(all, name) }); i >= 0 {
		return nil, fmt.Errorf("there is no %s %q: choose among %s", what, chosen[i], strings.Join(all, ", "))
	}
	return chosen, nil
}

func run(ctx context.Context, s settings, trialList, sideList, chart string) error {
	only, errTrials := choose("trial", trialList, trialNames())
	sides, errSides := choose("side", sideList, sideNames)
	if err := errors.Join(errTrials, errSides); err != nil {
		return err
	}
	if (s.upstream == "" || os.Getenv("MINIPLANE_UPSTREAM_BIN") == "") && slices.Contains(sides, string(upstream)) {
		return errors.New("set MINIPLANE_UPSTREAM and MINIPLANE_UPSTREAM_BIN as CONTRIBUTING.md says, or give -sides miniplane,processes,before")
	}
	if s.before == "" && slices.Contains(sides, string(released)) {
		return errors.New("give -before as `make bench` does, or leave that side out of -sides")
	}
	all := results{}
	for _, t := range trials {
		if !slices.Contains(only, t.name) || t.name == "churn" && s.churn == 0 {
			continue
		}
		left := slices.DeleteFunc(slices.Clone(t.sides), func(side side) bool { return !slices.Contains(sides, string(side)) })
		for range s.runs {
			var quick []side
			for _, side := range left {
				began := time.Now()
				if err := t.run(ctx, &bench{settings: s, side: side, results: all}); err != nil {
					return fmt.Errorf("%s on %s: %w", t.name, side, err)
				}
				if time.Since(began) < longRun {
					quick = append(quick, side)
				}
			}
			left = quick
		}
	}
	all.print(os.Stdout, s)
	if chart != "" {
		return os.WriteFile(chart, all.chart(), 0o644)
	}
	return nil
}
