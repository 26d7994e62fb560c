package controllers

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func TestFlagOfZeroMeansNoneAndNotTheDefault(t *testing.T) {
	var o Options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.AddFlags(flags)
	if err := errors.Join(flags.Parse([]string{"--horizontal-pod-autoscaler-downscale-stabilization=0", "--horizontal-pod-autoscaler-tolerance=0"}), o.complete()); err != nil {
		t.Fatal(err)
	}
	if o.HPA.DownscaleStabilization > time.Microsecond || o.HPA.Tolerance > 1e-9 || o.HPA.SyncPeriod != 15*time.Second {
		t.Errorf("got %+v", o.HPA)
	}
}

func TestSenselessOptionsAreRefusedByName(t *testing.T) {
	for _, arg := range []string{
		"--horizontal-pod-autoscaler-sync-period=0", "--horizontal-pod-autoscaler-tolerance=-1", "--oom-bump-up-ratio=NaN", "--min-replicas=0", "--updater-interval=soon",
		"--target-cpu-percentile=90", "--recommendation-margin-fraction=-0.1", "--recommendation-margin-fraction=Inf", "--eviction-tolerance=2",
		"--round-memory-bytes=0", "--cpu-histogram-decay-half-life=0", "--container-recommendation-max-allowed-cpu=-1", "--humanize-memory=true",
	} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		new(Options).AddFlags(flags)
		name, _, _ := strings.Cut(arg, "=")
		if err := flags.Parse([]string{arg}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", arg, err)
		}
	}
	if err := (&Options{NodeMonitorGracePeriod: -time.Second}).complete(); err == nil || !strings.Contains(err.Error(), "--node-monitor-grace-period") {
		t.Errorf("a negative grace period: got %v", err)
	}
}
