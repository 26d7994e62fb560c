package main

import (
	"fmt"
	"html"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
)

// measure is something that is measured, with its unit.
type measure struct {
	name, unit string
	// rate is set where more is better.
	rate bool
}

var (
	launch         = measure{name: "launch to first Ready pod, 3 nodes", unit: "ms"}
	furtherCluster = measure{name: "a further cluster in a test, beside envtest", unit: "ms"}
	folderStart    = measure{name: "envtest's Start on our folder", unit: "ms"}
	folderMemory   = measure{name: "memory of its two programs", unit: "MiB"}
	folderUsed     = measure{name: "the same after a CRD and 100 objects", unit: "MiB"}
	folderPrivate  = measure{name: "of that, not shared with other environments", unit: "MiB"}
	idleMemory     = measure{name: "idle memory, 3 nodes", unit: "MiB"}
	idleCPU        = measure{name: "idle CPU, 3 nodes", unit: "% of a core"}
	podMedian      = measure{name: "one pod, create to Ready, median", unit: "ms"}
	podP99         = measure{name: "one pod, create to Ready, p99", unit: "ms"}
	creates        = measure{name: "create ConfigMaps", unit: "a second", rate: true}
	gets           = measure{name: "get ConfigMaps", unit: "a second", rate: true}
	patches        = measure{name: "patch ConfigMaps", unit: "a second", rate: true}
	deletes        = measure{name: "delete ConfigMaps", unit: "a second", rate: true}
	rolloutTime    = measure{name: "10,000 pods Ready on 1,000 nodes", unit: "s"}
	rolloutMemory  = measure{name: "peak memory of that rollout", unit: "MiB"}
	eventsTime     = measure{name: "the same until its Events are all stored", unit: "s"}
	eventsPerPod   = measure{name: "Events stored per pod", rate: true}
	rolloutCPU     = measure{name: "CPU for a pod of that rollout, with its Events", unit: "µs"}
	deletionCPU    = measure{name: "CPU for a pod of that deletion, with its Events", unit: "µs"}
	deletionTime   = measure{name: "deleting that namespace", unit: "s"}
	podRate        = measure{name: "rate of that rollout", unit: "pods a second", rate: true}
	spreadRate     = measure{name: "10,000 pods with anti-affinity and zone spread", unit: "pods a second", rate: true}
	scriptMemory   = measure{name: "memory for 10,000 sleeping scripts", unit: "times that for opaque pods"}
	largestRate    = measure{name: "150,000 pods on 5,000 nodes", unit: "pods a second", rate: true}
	largestMemory  = measure{name: "peak memory at that size", unit: "MiB"}
	largestPodP99  = measure{name: "a further pod at that size, p99", unit: "ms"}
	listGrowth     = measure{name: "peak memory after listing them all", unit: "times that before"}
	dumpRate       = measure{name: "loading its dump, until idle", unit: "pods a second", rate: true}
	dumpGain       = measure{name: "the same", unit: "times the rollout's rate"}
	dumpMemory     = measure{name: "peak memory of that load", unit: "MiB"}
	restartTime    = measure{name: "restart at that size, until idle", unit: "s"}
	daySpeed       = measure{name: "skipping 24h under three autoscalers", unit: "times real time", rate: true}
	crdCPU         = measure{name: "CPU time of creating 1,000 CRDs", unit: "s"}
	crdGrowth      = measure{name: "the same", unit: "times that of 100"}
	bulkyMemory    = measure{name: "peak memory with 300 ConfigMaps of 1 MB", unit: "MiB"}
	churnMemory    = measure{name: "memory in the last third of steady churn", unit: "times the middle third"}
	churnFolder    = measure{name: "data folder in that third", unit: "times the middle third"}
)

// row is a line of the report.
type row struct {
	measure
	side side
}

func (r row) title() string {
	if r.side == processes {
		return r.name + ", with --processes"
	}
	return r.name
}

var rows = []row{
	{launch, ours}, {furtherCluster, ours}, {idleMemory, ours}, {idleCPU, ours},
	{folderStart, ours}, {folderMemory, ours}, {folderUsed, ours}, {folderPrivate, ours},
	{rolloutTime, ours}, {eventsTime, ours}, {rolloutCPU, ours}, {rolloutMemory, ours}, {eventsPerPod, ours},
	{rolloutTime, processes}, {eventsPerPod, processes}, {deletionTime, ours}, {deletionCPU, ours},
	{podMedian, ours}, {podP99, ours}, {creates, ours}, {gets, ours}, {patches, ours}, {deletes, ours},
	{podRate, ours}, {spreadRate, ours}, {scriptMemory, ours}, {largestRate, ours}, {largestMemory, ours}, {largestPodP99, ours}, {listGrowth, ours}, {restartTime, ours},
	{dumpRate, ours}, {dumpGain, ours}, {dumpMemory, ours},
	{crdCPU, ours}, {crdGrowth, ours}, {bulkyMemory, ours},
	{quietSmall, ours}, {quietMedium, ours}, {quietLarge, ours}, {quietRead, ours}, {shopDayTime, ours}, {fleetTime, ours}, {fleetNodes, ours},
	{whatifLoad, ours}, {whatifTime, ours}, {whatifRatio, ours},
	{daySpeed, ours}, {churnMemory, ours}, {churnFolder, ours},
}

// results holds every run's value of each measure on each side.
type results map[row][]float64

func (b *bench) record(m measure, value float64) {
	b.results[row{m, b.side}] = append(b.results[row{m, b.side}], value)
	fmt.Fprintf(os.Stderr, "%-10s %s: %s %s\n", b.side, m.name, figure(value), m.unit)
}

func (r results) median(of row) (float64, bool) {
	sorted := slices.Sorted(slices.Values(r[of]))
	if len(sorted) == 0 {
		return 0, false
	}
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2, true
}

// ratio returns how many times better than another side a row is.
func (r results) ratio(of row, other side) (float64, bool) {
	own, measured := r.median(of)
	theirs, compared := r.median(row{of.measure, other})
	if !measured || !compared || of.measure == eventsPerPod || of.measure == podRate || of.measure == fleetNodes {
		return 0, false
	} else if of.rate {
		return own / theirs, true
	}
	return theirs / own, true
}

// figure keeps three significant digits, and all of a whole number.
func figure(value float64) string {
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Floor(math.Log10(max(value, 0.01))))), 64)
}

func (r results) print(w io.Writer, s settings) {
	fmt.Fprintf(w, "\nThe median of up to %d run(s) on %d cores, at 1/%d of the sizes named.\n\n", s.runs, runtime.NumCPU(), s.scale)
	fmt.Fprintln(w, "| Measure | Unit | miniplane | Upstream | Times better | Before | Times better |\n|---|---|--:|--:|--:|--:|--:|")
	for _, of := range rows {
		own, measured := r.median(of)
		if !measured {
			continue
		}
		fmt.Fprintf(w, "| %s | %s | %s |", of.title(), of.unit, figure(own))
		for _, other := range []side{upstream, released} {
			var theirs, ratio string
			if value, ok := r.median(row{of.measure, other}); ok && (of.side == ours || other == upstream) {
				theirs = figure(value)
			}
			if value, ok := r.ratio(of, other); ok && theirs != "" {
				ratio = fmt.Sprintf("%.1f", value)
			}
			fmt.Fprintf(w, " %s | %s |", theirs, ratio)
		}
		fmt.Fprintln(w)
	}
}

// chart draws the ratios as bars, on a scale that starts at 0.
func (r results) chart() []byte {
	const left, width, step = 330, 380, 24
	var bars []byte
	y, most := 44, 1.0
	for _, of := range rows {
		ratio, _ := r.ratio(of, upstream)
		most = max(most, ratio)
	}
	for _, of := range rows {
		if ratio, ok := r.ratio(of, upstream); ok {
			length := width * ratio / most
			bars = fmt.Appendf(bars, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.1f" height="16" fill="#2f6fde"/><text x="%.1f" y="%d">%.1f×</text>`+"\n",
				left-8, y+12, html.EscapeString(of.title()), left, y, length, left+length+6, y+12, ratio)
			y += step
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="780" height="%d" font-family="sans-serif" font-size="12" fill="#1c2430">
<rect width="100%%" height="100%%" fill="#fff"/><text x="%d" y="24" font-size="14" font-weight="bold">Times better than upstream Kubernetes</text>
%s</svg>
`, y+12, left, bars)
}
