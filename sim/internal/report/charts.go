package report

import (
	"math"
	"slices"

	"github.com/miniplane/miniplane/sim/internal/play"
)

// A figure is a chart for each run, all on one scale. report.js has the same types.
type figure struct {
	Title string `json:"title"`
	// Table, if set, is the id of the one whose boxes choose among the series.
	Table string `json:"table,omitempty"`
	Runs  []plot `json:"runs"`
}

type plot struct {
	Name   string   `json:"name"`
	Series []series `json:"series"`
	Marks  []mark   `json:"marks"`
}

type mark struct {
	At   float64 `json:"at"`
	Text string  `json:"text"`
}

type series struct {
	Name   string       `json:"name"`
	Points [][2]float64 `json:"points"`
	Smooth bool         `json:"smooth,omitempty"`
	Dashed bool         `json:"dashed,omitempty"`
	// Optional says that it is drawn only while its box is checked. It has no points in a run that lacks it.
	Optional bool `json:"optional,omitempty"`
}

// A reading is a series that has yet to get its points.
type reading struct {
	series
	value func(*play.Sample) float64
}

// of leaves out the samples between two of the same value, which would add nothing to the line but megabytes.
func (r reading) of(samples []play.Sample) series {
	s := r.series
	s.Points = [][2]float64{}
	for i := range samples {
		point := [2]float64{samples[i].At, math.Round(r.value(&samples[i])*1e6) / 1e6}
		if n := len(s.Points); n > 1 && s.Points[n-1][1] == point[1] && s.Points[n-2][1] == point[1] {
			s.Points = s.Points[:n-1]
		}
		s.Points = append(s.Points, point)
	}
	return s
}

// figuresOf has the series of workloads and groups in the order given.
func figuresOf(results []*play.Result, workloads, groups []*member) []figure {
	members := map[string][]*member{workloadsID: workloads, groupsID: groups}
	draw := func(title, table, marked string, readings ...reading) figure {
		f := figure{Title: title, Table: table}
		for run, r := range results {
			p := plot{Name: r.Name, Series: []series{}, Marks: marksOf(r.Decisions, marked)}
			for i, reading := range readings {
				samples := r.Samples
				if reading.Optional && members[table][i].Runs[run] == nil {
					samples = nil
				}
				p.Series = append(p.Series, reading.of(samples))
			}
			f.Runs = append(f.Runs, p)
		}
		return f
	}
	each := func(members []*member, counts func(*play.Sample) map[string]int) (readings []reading) {
		for _, name := range namesIn(members) {
			readings = append(readings, reading{series{Name: name, Optional: true}, func(s *play.Sample) float64 { return float64(counts(s)[name]) }})
		}
		return readings
	}
	nodes := each(groups, func(s *play.Sample) map[string]int { return s.Groups })
	if slices.ContainsFunc(results, func(r *play.Result) bool {
		return slices.ContainsFunc(r.Samples, func(s play.Sample) bool { return ungrouped(&s) > 0 })
	}) {
		nodes = append(nodes, reading{series{Name: "in no group"}, ungrouped})
	}
	const gib = 1 << 30
	demand, requests, capacity := series{Name: "demand", Smooth: true}, series{Name: "requests"}, series{Name: "capacity", Dashed: true}
	return []figure{
		draw("Ready replicas", workloadsID, "replicas", each(workloads, func(s *play.Sample) map[string]int { return s.Replicas })...),
		draw("Nodes", groupsID, "nodes", append(nodes, reading{series{Name: "Ready", Dashed: true}, func(s *play.Sample) float64 { return float64(s.ReadyNodes) }})...),
		draw("Pending pods", "", "nodes", reading{series{}, func(s *play.Sample) float64 { return float64(s.PendingPods) }}),
		draw("CPU, in cores", "", "requests",
			reading{demand, func(s *play.Sample) float64 { return s.CPUDemand }},
			reading{requests, func(s *play.Sample) float64 { return s.CPURequests }},
			reading{capacity, func(s *play.Sample) float64 { return s.CPUCapacity }},
			reading{series{Name: "unmet"}, func(s *play.Sample) float64 { return s.UnmetCPU }}),
		draw("Memory, in GiB", "", "requests",
			reading{demand, func(s *play.Sample) float64 { return s.MemoryDemand / gib }},
			reading{requests, func(s *play.Sample) float64 { return s.MemoryRequests / gib }},
			reading{capacity, func(s *play.Sample) float64 { return s.MemoryCapacity / gib }}),
		draw("Cost so far", "", "nodes", reading{series{Smooth: true}, func(s *play.Sample) float64 { return s.Cost }}),
	}
}

func ungrouped(s *play.Sample) float64 {
	nodes := s.Nodes
	for _, grouped := range s.Groups {
		nodes -= grouped
	}
	return float64(nodes)
}

// marksOf has the steps first: they are the causes, and the pointer shows only the first few marks of one place.
func marksOf(decisions []play.Decision, of string) []mark {
	marks := []mark{}
	for _, kind := range []string{"step", of} {
		for _, d := range decisions {
			if d.Of == kind {
				marks = append(marks, mark{d.At, d.Text})
			}
		}
	}
	return marks
}
