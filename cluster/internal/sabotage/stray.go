package sabotage

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime/pprof"
	"strconv"
	"strings"
)

// label marks the goroutines that an operator starts, and those that they start.
func (o *Operator) label(ctx context.Context) {
	pprof.SetGoroutineLabels(pprof.WithLabels(ctx, pprof.Labels("operator", fmt.Sprintf("%p", o))))
}

func (o *Operator) noteStrayWatch(resource string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.strayWatch = resource
}

// Check returns an error if the operator has work that can't be waited for: with that, writes would go untried.
// Call it at the end of a run, when all its workers have started.
func (o *Operator) Check() error {
	o.mu.Lock()
	resource := o.strayWatch
	o.mu.Unlock()
	if resource != "" {
		return errors.New("the operator watches " + resource + " without Cluster.NewInformer, so nothing can wait for it: set cache.Options.NewInformer")
	}
	// Nothing but its stack tells of a worker that takes its keys from another queue.
	var profile strings.Builder
	if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
		return err
	}
	workers := 0
	for _, group := range alike.FindAllStringSubmatch(profile.String(), -1) {
		if count, _ := strconv.Atoi(group[1]); strings.Contains(group[2], fmt.Sprintf(`"operator":"%p"`, o)) && worker.MatchString(group[2]) {
			workers += count
		}
	}
	if workers > o.Guests.Workers() {
		return errors.New("a controller of the operator has no queue from cluster.NewQueue, so nothing can wait for it: set controller.Options.NewQueue")
	}
	return nil
}

var (
	// alike matches the goroutines of a profile that have one stack: their number, and their labels and frames.
	alike  = regexp.MustCompile(`(?m)^(\d+) @.*\n((?:#.*\n)+)`)
	worker = regexp.MustCompile(`controller-runtime/pkg/internal/controller\.\S*\.processNextWorkItem\+`)
)
