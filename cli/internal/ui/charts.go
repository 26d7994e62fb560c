package ui

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// figure is what drawChart takes. Times are seconds since 1970.
type figure struct {
	Title  string   `json:"title"`
	Series []series `json:"series"`
}

type series struct {
	Name   string       `json:"name"`
	Points [][2]float64 `json:"points"`
	Smooth bool         `json:"smooth"`
}

func point(at time.Time, value float64) [2]float64 { return [2]float64{float64(at.Unix()), value} }

// charts sets the load against the replicas of an autoscaler's target, or the nodes of a group.
func (s *server) charts(r *http.Request, o subject) ([]figure, error) {
	ctx, title := r.Context(), "Nodes"
	if o.name == kube.HorizontalPodAutoscalers.Name {
		hpa, err := kube.For(s.client, kube.HorizontalPodAutoscalers).Get(ctx, o.key)
		if err != nil {
			return nil, err
		}
		if o, err = s.kinds.subject(ref{hpa.Spec.ScaleTargetRef.Kind, hpa.Namespace, hpa.Spec.ScaleTargetRef.Name}); err != nil {
			return nil, err
		}
		title = "Replicas"
	}
	now, err := s.now(ctx)
	if err != nil {
		return nil, err
	}
	size, since, err := s.sizes(r, o, now)
	if err != nil {
		return nil, err
	}
	loads, err := kube.For(s.client, kube.Loads).List(ctx, o.key.Namespace, metav1.ListOptions{})
	family, _ := s.owns(r, o)
	demand := figure{Title: "Load, in CPUs"}
	for _, load := range loads {
		if o.key.Namespace != "" && !s.reaches(load.Spec.Selector, family) {
			continue
		}
		const samples = 120
		line := series{Name: load.Name, Smooth: true}
		for i := range samples + 1 {
			at, cpu := since.Add(now.Sub(since)/samples*time.Duration(i)), 0.0
			if !at.Before(load.CreationTimestamp.Time) {
				cpu = behaviour.DemandOf(load, at).CPU
			}
			line.Points = append(line.Points, point(at, cpu))
		}
		demand.Series = append(demand.Series, line)
	}
	figures := []figure{demand, {Title: title, Series: []series{size}}}
	return slices.DeleteFunc(figures, func(f figure) bool { return len(f.Series) == 0 }), err
}

func (s *server) reaches(selector *metav1.LabelSelector, family []member) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	for _, m := range family {
		if pod, ok := s.live.pods.Get(kube.Key{Namespace: m.Namespace, Name: m.Name}); ok && err == nil && parsed.Matches(labels.Set(pod.Labels)) {
			return true
		}
	}
	return false
}

// sizes reads an object's wanted replicas out of its trace, as far back as that goes.
func (s *server) sizes(r *http.Request, o subject, now time.Time) (line series, since time.Time, err error) {
	scale, err := kube.JSON[autoscalingv1.Scale](r.Context(), s.client, kube.Request{Path: o.path("scale")})
	if err != nil {
		return line, now, err
	}
	writes, err := controlapi.Trace(r.Context(), s.client, controlapi.TraceQuery{Resource: o.resource.GroupResource(), Key: o.key, Alone: true})
	since = now
	if len(writes) > 0 {
		since = writes[0].Time
	}
	line = series{Name: o.key.Name, Points: [][2]float64{point(since, float64(scale.Spec.Replicas))}}
	for _, w := range writes {
		for _, change := range w.Changes {
			if change.Path != "spec.replicas" {
				continue
			}
			from, _ := strconv.ParseFloat(change.From, 64) // absent is none
			to, _ := strconv.ParseFloat(change.To, 64)
			if len(line.Points) == 1 {
				line.Points[0][1] = from
			}
			line.Points = append(line.Points, point(w.Time, to))
		}
	}
	line.Points = append(line.Points, point(now, float64(scale.Spec.Replicas)))
	return line, since, err
}
