package clusterautoscaler

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func parseFlags(args string) (settings, error) {
	var o Options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.AddFlags(flags)
	if err := flags.Parse(strings.Fields(args)); err != nil {
		return settings{}, err
	}
	return o.settings()
}

func TestAFlagCanSetZero(t *testing.T) {
	s, err := parseFlags("--scale-down-delay-after-add=0s --scale-down-enabled=false --memory-total=1:2")
	if err != nil || s.ScaleDownDelayAfterAdd != 0 || s.ScaleDownUnneededTime != 10*time.Minute || !s.ScaleDownDisabled || s.limits.MaxMemory != 2<<30 {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestNoOptionsAreLikeNoFlags(t *testing.T) {
	unset, unsetErr := Options{}.settings()
	parsed, parsedErr := parseFlags("")
	if unsetErr != nil || parsedErr != nil || !reflect.DeepEqual(unset.Options, parsed.Options) {
		t.Errorf("got %+v, %v and %+v, %v", unset.Options, unsetErr, parsed.Options, parsedErr)
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for _, args := range []string{
		"--expander=cheap", "--expander=price,price", "--scan-interval=0s", "--cores-total=9:1", "--memory-total=lots",
		"--scale-down-utilization-threshold=NaN", "--scale-down-unneeded-time=-1s", "--max-nodes-total=-1",
		"--gpu-total=l4:2", "--gpu-total=l4:3:2", "--max-total-unready-percentage=101", "--scale-down-gpu-utilization-threshold=50",
		"--startup-taint=key:NoSchedule", "--max-scale-down-parallelism=0", "--memory-difference-ratio=-1", "--drain-priority-config=0:1,0:2",
		"--balancing-label=a --balancing-ignore-label=b", "--max-graceful-termination-sec=5 --drain-priority-config=0:60",
		"--enable-proactive-scaleup=true", "--scheduler-config-file=x",
	} {
		flag, _, _ := strings.Cut(args, "=")
		if _, err := parseFlags(args); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}
