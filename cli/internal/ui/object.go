package ui

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// subject is the heading of the chosen object: how it is, and what can be seen of it and done to it.
type subject struct {
	mirror.Status
	// UID is empty if there is no such object.
	UID   types.UID `json:"uid"`
	Views []string  `json:"views"`
	// Replicas is set if it can be scaled, and Faults, the usual one first, if it can fail.
	Replicas *int32                  `json:"replicas,omitempty"`
	Faults   []miniplanev1.NodeFault `json:"faults,omitempty"`
}

func (s *server) subject(q question) (subject, error) {
	if !q.kind.Journaled {
		return subject{Views: []string{"yaml"}}, nil
	}
	view := subject{Status: rowFor(q.world, q.id).Status, Views: []string{"flow", "why", "related"}}
	offer := func(name string, fits bool) {
		if fits {
			view.Views = append(view.Views, name)
		}
	}
	offer("connections", q.id.Kind == mirror.Pod || q.id.Kind == mirror.Service)
	offer("chart", q.kind.Scalable || q.id.Kind == mirror.Autoscaler || q.id.Kind == mirror.Load)
	offer("events", true)
	offer("logs", q.id.Kind == mirror.Pod)
	offer("yaml", true)
	o := q.world.Get(q.id)
	if o == nil {
		if q.past && q.world.Sees(q.id) {
			view.State = "did not exist then"
		}
		return view, nil
	}
	view.UID = o.UID
	if q.kind.Scalable {
		view.Replicas = o.Replicas
	}
	if o.Kind == mirror.Node {
		view.Faults = behaviour.Faults()
	}
	return view, nil
}

// why takes from, a pod as NAMESPACE/NAME, and port, to walk a connection.
func (s *server) why(q question) (why.Finding, error) {
	asked := why.Question{Resource: q.kind.GVR(), Kind: q.kind.Kind, Key: q.id.Key()}
	if namespace, name, ok := strings.Cut(q.FormValue("from"), "/"); ok && !strings.Contains(name, "/") {
		asked.From, asked.Port = kube.Key{Namespace: namespace, Name: name}, q.FormValue("port")
	}
	return why.Explain(q.Context(), s.client, asked)
}

func (s *server) yaml(q question) (string, error) {
	request := kube.Request{Path: q.path()}
	if q.past {
		if _, err := q.object(); err != nil {
			return "", err
		}
		request = kube.Request{Path: controlapi.PathPastObject, Query: url.Values{
			"resource": {q.kind.GVR().GroupResource().String()}, "namespace": {q.id.Namespace}, "name": {q.id.Name},
			"revision": {strconv.FormatInt(q.world.Revision, 10)},
		}}
	}
	object, err := kube.JSON[*unstructured.Unstructured](q.Context(), s.client, request)
	if err != nil {
		return "", err
	}
	object.SetManagedFields(nil)
	if q.id.Kind == mirror.Secret {
		// An annotation may hold a copy of the Secret, as kubectl's does.
		for _, path := range [][]string{{"data"}, {"metadata", "annotations"}} {
			values, _, _ := unstructured.NestedStringMap(object.Object, path...) // what is not there needs no hiding
			for key := range values {
				if err := unstructured.SetNestedField(object.Object, "(hidden)", append(path, key)...); err != nil {
					return "", err
				}
			}
		}
	}
	text, err := yaml.Marshal(object)
	return string(text), err
}

type eventView struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	// It has happened Count times Since.
	Count int32     `json:"count"`
	Since time.Time `json:"since"`
	// Earlier says that it is about another object, which had this name before.
	Earlier bool `json:"earlier"`
}

// events returns the latest first.
func (s *server) events(q question) (list[eventView], error) {
	about := fields.AndSelectors(fields.OneTermEqualSelector("involvedObject.kind", q.kind.Kind), fields.OneTermEqualSelector("involvedObject.name", q.id.Name))
	events, err := kube.For(s.client, kube.Events).List(q.Context(), q.id.Namespace, metav1.ListOptions{FieldSelector: about.String()})
	var views []eventView
	for _, e := range slices.Backward(events) {
		ref := e.InvolvedObject
		if ref.APIVersion != "" && mirror.KindID(ref.APIVersion, ref.Kind) != q.id.Kind {
			continue
		}
		since := cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
		view := eventView{Time: cmp.Or(e.LastTimestamp.Time, since), Type: e.Type, Reason: e.Reason, Message: e.Message, Count: max(e.Count, 1), Since: since}
		if e.Series != nil {
			view.Time, view.Count = e.Series.LastObservedTime.Time, e.Series.Count
		}
		// A kubelet gives its node's name for its UID.
		if o := q.world.Get(q.id); o != nil {
			view.Earlier = !slices.Contains([]types.UID{"", o.UID, types.UID(o.Name)}, ref.UID)
		}
		views = append(views, view)
	}
	slices.SortStableFunc(views, func(a, b eventView) int { return b.Time.Compare(a.Time) })
	return cut(views, q.limit), err
}

type logView struct {
	Container string `json:"container"`
	// Text is the last lines, and Cut says that there are earlier ones.
	Text string `json:"text"`
	Cut  bool   `json:"cut"`
	// Problem is why there is no text.
	Problem string `json:"problem,omitempty"`
}

func (s *server) logs(q question) (views []logView, _ error) {
	pod, err := kube.For(s.client, kube.Pods).Get(q.Context(), q.id.Key())
	if err != nil {
		return nil, err
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for _, c := range pod.Spec.EphemeralContainers {
		containers = append(containers, corev1.Container(c.EphemeralContainerCommon))
	}
	for _, c := range containers {
		log, err := s.client.Bytes(q.Context(), kube.Request{Path: q.path("log"), Query: url.Values{"container": {c.Name}, "tailLines": {strconv.Itoa(q.limit + 1)}}})
		lines := slices.Collect(strings.Lines(string(log)))
		view := logView{Container: c.Name, Text: strings.Join(lines[max(0, len(lines)-q.limit):], ""), Cut: len(lines) > q.limit}
		if err != nil {
			view.Problem = err.Error()
		}
		views = append(views, view)
	}
	return views, nil
}
