package usage

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/miniplane/miniplane/internal/model/advice"
)

const (
	day = 24 * time.Hour
	mi  = 1 << 20
)

var start = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

// Upstream's defaults.
var (
	byDay = Retention{Window: day, Windows: 8, CPUHalfLife: day, MemoryHalfLife: day}
	usual = Tuning{CPU: ResourceTuning{0.5, 0.9, 0.95, day}, Memory: ResourceTuning{0.5, 0.9, 0.95, day}, Margin: 0.15}
)

func minute(i int) time.Time { return start.Add(time.Duration(i) * time.Minute) }

// fed returns the history of one instance that was sampled once a minute.
func fed(samples int, usage func(i int) (millicores, memory int64)) *History {
	h := New(byDay)
	for i := range samples {
		millicores, memory := usage(i)
		h.Add("pod", minute(i), millicores, memory)
	}
	h.Expire(minute(samples-1), func(string) bool { return true })
	return h
}

func cpuOf(usage func(i int) bool) func(int) (int64, int64) {
	return func(i int) (int64, int64) {
		if usage(i) {
			return 1000, mi
		}
		return 200, mi
	}
}

func TestSteadyUse(t *testing.T) {
	h := fed(1441, func(int) (int64, int64) { return 500, 1024 * mi })
	if cpu, memory := h.Estimate(Default, usual); cpu != (advice.Range{Lower: 585, Target: 587, Upper: 1174}) || memory.Target != 1238659775 {
		t.Errorf("VC1, default: got %v and %v", cpu, memory)
	}
	if cpu, memory := h.Estimate(Strict, usual); cpu != (advice.Range{Lower: 537, Target: 539, Upper: 1078}) || memory.Target != 1077095458 {
		t.Errorf("VC1, strict: got %v and %v", cpu, memory)
	}
	if cpu, _ := fed(1, cpuOf(func(int) bool { return true })).Estimate(Default, usual); cpu != (advice.Range{Lower: 0, Target: 1168, Upper: 1e14}) {
		t.Errorf("without confidence: got %v", cpu)
	}
}

func TestCPUTargets(t *testing.T) {
	for name, tc := range map[string]struct {
		samples        int
		high           func(i int) bool
		normal, strict int64
	}{
		"VC3 bursts in exactly 1%":  {2000, func(i int) bool { return i%100 == 0 }, 247, 1070},
		"VC3 in just under 1%":      {2000, func(i int) bool { return i%100 == 0 && i > 0 }, 247, 228},
		"VC4 two days after a high": {3 * 1440, func(i int) bool { return i < 1440 }, 1168, 1070},
		"VC4 three days after":      {4 * 1440, func(i int) bool { return i < 1440 }, 247, 1070},
		"the last day it is kept":   {8 * 1440, func(i int) bool { return i < 1440 }, 247, 1070},
		"the day after":             {8*1440 + 1, func(i int) bool { return i < 1440 }, 247, 228},
	} {
		h := fed(tc.samples, cpuOf(tc.high))
		normal, _ := h.Estimate(Default, usual)
		strict, _ := h.Estimate(Strict, usual)
		if normal.Target != tc.normal || strict.Target != tc.strict {
			t.Errorf("%s: got %d and %d, want %d and %d", name, normal.Target, strict.Target, tc.normal, tc.strict)
		}
	}
}

func TestSampleCountsOnceAndHistoryExpires(t *testing.T) {
	h := fed(2, cpuOf(func(int) bool { return false }))
	h.Add("pod", minute(1), 9000, mi)
	if cpu, _ := h.Estimate(Strict, usual); cpu.Target != 228 {
		t.Errorf("a repeated sample counts: %v", cpu)
	}
	gone := func(string) bool { return false }
	if !h.Expire(minute(8*1440), gone) || h.Expire(minute(8*1440+1), gone) {
		t.Error("it does not last exactly eight windows")
	}
}

func killAt(i int, request, limit int64) Kill {
	return Kill{Instance: "pod", At: minute(i), Request: request, Cap: limit, Ratio: 1.2, MinBump: 100 * mi}
}

func memoryTarget(h *History, profile Profile) int64 {
	_, memory := h.Estimate(profile, usual)
	return memory.Target
}

func TestKillRaisesMemoryOnce(t *testing.T) {
	for request, want := range map[int64]int64{300 * mi: 511772986, 1024 * mi: 1555165137} {
		h := fed(10, cpuOf(func(int) bool { return false }))
		for i := range 2 {
			h.AddKill(killAt(10+i, request, 0))
			if memoryTarget(h, Default) != want {
				t.Errorf("VC5, kill %d at %d: got %d, want %d", i, request, memoryTarget(h, Default), want)
			}
		}
	}
	h := fed(2000, cpuOf(func(int) bool { return false }))
	h.AddKill(killAt(100, 300*mi, 0))
	if memoryTarget(h, Strict) > 20*mi {
		t.Error("a kill from a past window counts")
	}
}

func TestOnlyTheFirstKillAtTheCapCounts(t *testing.T) {
	const limit = 300 * mi
	h := New(byDay)
	for i := 0; i < 10*1440; i += 720 {
		h.Add("pod", minute(i), 1, 250*mi)
		h.AddKill(killAt(i, limit, limit))
		h.Expire(minute(i), func(string) bool { return true })
		if i == 0 && memoryTarget(h, Strict) < 400*mi {
			t.Error("the first kill does not show")
		}
	}
	if got := memoryTarget(h, Strict); got > limit {
		t.Errorf("still inflated after ten days: %d", got)
	}
	h.AddKill(killAt(10*1440, limit+1, limit+1))
	if memoryTarget(h, Strict) < 400*mi {
		t.Error("a kill at a new cap does not show")
	}
}

func restarted(t *testing.T, h *History) *History {
	t.Helper()
	var saved, read vpav1.VerticalPodAutoscalerCheckpoint
	saveErr := h.Save(&saved, start)
	text, encodeErr := json.Marshal(saved)
	decodeErr := json.Unmarshal(text, &read)
	loaded, err := Load(&read, byDay)
	if err := errors.Join(saveErr, encodeErr, decodeErr, err); err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestCheckpointKeepsEstimatesAndOpenWindows(t *testing.T) {
	h := fed(3000, func(i int) (int64, int64) { return int64(100 + i%700), int64(i) * mi })
	loaded := restarted(t, h)
	for _, history := range []*History{h, loaded} {
		history.Add("pod", minute(3000), 100, 5000*mi)
	}
	for _, profile := range []Profile{Default, Strict} {
		if got, want := fmt.Sprint(loaded.Estimate(profile, usual)), fmt.Sprint(h.Estimate(profile, usual)); got != want {
			t.Errorf("%s: got %s, want %s", profile, got, want)
		}
	}
}

func TestAnotherWindowKeepsTheSamplesAndThenAgesThem(t *testing.T) {
	h := fed(600, cpuOf(func(i int) bool { return i < 300 }))
	hourly := byDay
	hourly.Window, hourly.Windows = time.Hour, 2
	h.Retain(hourly)
	strictAt := func(i int) int64 {
		h.Add("pod", minute(i), 200, mi)
		h.Expire(minute(i), func(string) bool { return true })
		cpu, _ := h.Estimate(Strict, usual)
		return cpu.Target
	}
	if soon, later := strictAt(600), strictAt(720); soon != 1070 || later != 228 {
		t.Errorf("got %d, and two windows later %d", soon, later)
	}
	if h.Expire(minute(840), func(string) bool { return true }) {
		t.Error("it lasts over two windows without a sample")
	}
}

func TestDamagedCheckpointsAreRefused(t *testing.T) {
	type checkpoint = vpav1.VerticalPodAutoscalerCheckpoint
	for name, damage := range map[string]func(*checkpoint){
		"version":     func(c *checkpoint) { c.Status.Version = "v2" },
		"bucket":      func(c *checkpoint) { c.Status.CPUHistogram.BucketWeights[buckets] = 1 },
		"annotation":  func(c *checkpoint) { c.Annotations[extraAnnotation] = "{" },
		"null slice":  func(c *checkpoint) { c.Annotations[extraAnnotation] = `{"slices":{"0":null}}` },
		"null slices": func(c *checkpoint) { c.Annotations[extraAnnotation] = `{"slices":null}` },
		"count":       func(c *checkpoint) { c.Annotations[extraAnnotation] = `{"slices":{"0":{"cpu":{"-1":1},"memory":{}}}}` },
	} {
		var saved checkpoint
		if err := New(byDay).Save(&saved, start); err != nil {
			t.Fatal(err)
		}
		damage(&saved)
		if _, err := Load(&saved, byDay); err == nil {
			t.Errorf("a bad %s is accepted", name)
		}
	}
}
