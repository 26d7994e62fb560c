package ui

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
)

// charts is what drawChart takes, and what there is to say beside it. Times are seconds since 1970.
type charts struct {
	Figures []figure `json:"figures"`
	Notes   []string `json:"notes"`
}

type figure struct {
	Title  string   `json:"title"`
	Series []series `json:"series"`
	From   float64  `json:"from"`
	To     float64  `json:"to"`
}

type series struct {
	Name   string       `json:"name"`
	Points [][2]float64 `json:"points"`
	Smooth bool         `json:"smooth"`
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// A stretch is the time for which one version of an object held.
type stretch struct {
	*mirror.Object
	from, to time.Time
}

// stretchesOf returns those of the objects of a kind that are such, up to the end. The first of an object
// may begin before the journal does: it has stood since it was written.
func stretchesOf(oldest *mirror.World, writes []*mirror.Write, kind, namespace string, end time.Time, such func(*mirror.Object) bool) map[mirror.ID][]stretch {
	all, open := map[mirror.ID][]stretch{}, map[mirror.ID]bool{}
	begin := func(o *mirror.Object, at time.Time) {
		if o != nil && such(o) {
			all[o.ID], open[o.ID] = append(all[o.ID], stretch{o, at, end}), true
		}
	}
	for o := range oldest.Of(kind, namespace) {
		if o.Written.IsZero() || o.Written.After(end) {
			begin(o, end)
		} else {
			begin(o, o.Written)
		}
	}
	for _, w := range writes {
		if id := w.Object().ID; id.Kind == kind && (namespace == "" || id.Namespace == namespace) {
			if open[id] {
				all[id][len(all[id])-1].to, open[id] = w.Time, false
			}
			begin(w.New, w.Time)
		}
	}
	return all
}

// charts sets the Loads against the size of a workload, an autoscaler's target or a group of nodes.
func (s *server) charts(q question) (charts, error) {
	o, err := q.object()
	if err != nil {
		return charts{}, err
	}
	end, _ := s.now(q) // while the cluster is down, the chart ends where it did
	if q.past {
		end = momentOf(q, end).Time
	}
	if o.Kind == mirror.Autoscaler && len(o.Uses) > 0 {
		target := o.Uses[0]
		if o = q.world.Get(target); o == nil {
			return charts{}, refuse("Its target is %s: %s.", target, rowFor(q.world, target).State)
		}
	}
	oldest, writes := q.world.At(0), q.world.History.Until(q.world.Revision)
	own := stretchesOf(oldest, writes, o.Kind, o.Namespace, end, func(other *mirror.Object) bool { return other.ID == o.ID })[o.ID]
	loads := stretchesOf(oldest, writes, mirror.Load, o.Namespace, end, bearsOn(q.world, o))

	// What is known of the size sets the width, but a chart of a moment would show nothing.
	start := end.Add(-10 * time.Minute)
	if own[0].from.Before(start) {
		start = own[0].from
	}
	var view charts
	view.Figures, view.Notes = demand(loads, start, end)
	if !q.world.Sees(mirror.ID{Kind: mirror.Load, Namespace: o.Namespace}) {
		view.Notes = append(view.Notes, "You may not list Loads.")
	} else if len(loads) == 0 {
		view.Notes = append(view.Notes, "No Load selects its pods.")
	}
	if o.Replicas != nil {
		title := map[bool]string{false: "Replicas wanted", true: "Nodes wanted"}[o.Kind == mirror.NodeGroup]
		view.Figures = append(view.Figures, figure{title, []series{sizes(own)}, seconds(start), seconds(end)})
	}
	if first := own[0]; first.from.After(first.Created.Add(time.Second)) {
		view.Notes = append(view.Notes, fmt.Sprintf("Nothing is known of %s before %s: the journal does not reach back further.", o.ID, first.from.UTC().Format(time.DateTime)))
	}
	return view, nil
}

// bearsOn tells the Loads that an object's chart shows. A workload's template counts, as it may have no pod.
func bearsOn(world *mirror.World, o *mirror.Object) func(load *mirror.Object) bool {
	if o.Kind == mirror.Load || o.Kind == mirror.NodeGroup {
		return func(load *mirror.Object) bool { return o.Kind == mirror.NodeGroup || load.ID == o.ID }
	}
	pods := map[string]*mirror.Object{}
	for _, m := range family(world, o) {
		if m.Kind == mirror.Pod {
			pod := world.Get(m.ID)
			pods[pod.Labels.String()] = pod
		}
	}
	unlike := slices.Collect(maps.Values(pods))
	return func(load *mirror.Object) bool {
		return o.PodLabels != nil && load.Selects(o.PodLabels) ||
			slices.ContainsFunc(unlike, func(pod *mirror.Object) bool { return load.Selects(pod.Labels) })
	}
}

func sizes(versions []stretch) series {
	line := series{Name: versions[0].Name}
	add := func(at time.Time, size float64) {
		if n := len(line.Points); n == 0 || line.Points[n-1][1] != size {
			line.Points = append(line.Points, [2]float64{seconds(at), size})
		}
	}
	for i, v := range versions {
		if v.Replicas != nil {
			add(v.from, float64(*v.Replicas))
		}
		if i+1 < len(versions) && v.to.Before(versions[i+1].from) { // it was deleted, and made again
			add(v.to, 0)
		}
	}
	last := versions[len(versions)-1]
	line.Points = append(line.Points, [2]float64{seconds(last.to), float64(*last.Replicas)})
	return line
}
