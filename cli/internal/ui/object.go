package ui

import (
	"net/http"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (s *server) why(r *http.Request, o subject) (why.Finding, error) {
	return why.Explain(r.Context(), s.client, why.Question{Resource: o.resource, Kind: o.name, Key: o.key})
}

// member is an object in a family tree.
type member struct {
	podView
	Depth int `json:"depth"`
}

// owns lists all that an object owns, each owner before its dependents. A node has its pods.
func (s *server) owns(_ *http.Request, o subject) (family []member, _ error) {
	var visit func(k kind, object metav1.Object, depth int)
	visit = func(k kind, object metav1.Object, depth int) {
		if len(family) >= mostListed {
			return
		}
		m := member{podView{ref: ref{k.name, object.GetNamespace(), object.GetName()}}, depth}
		if pod, ok := object.(*corev1.Pod); ok {
			m.State = why.State(pod)
		}
		family = append(family, m)
		for _, other := range s.kinds {
			dependents := other.cache.Dependents(object.GetUID())
			if k.name == kube.Nodes.Name && other.name == kube.Pods.Name {
				dependents = s.podsOn(object.GetName())
			}
			for _, dependent := range slices.SortedFunc(slices.Values(dependents), byName) {
				visit(other, dependent, depth+1)
			}
		}
	}
	if object, ok := o.cache.Lookup(o.key); ok {
		visit(o.kind, object, 0)
	}
	return family, nil
}

func (s *server) podsOn(node string) (pods []metav1.Object) {
	for _, pod := range s.live.pods.By(kube.PodsByNode, node) {
		pods = append(pods, pod)
	}
	return pods
}

func (s *server) yaml(r *http.Request, o subject) (string, error) {
	object, err := kube.JSON[*unstructured.Unstructured](r.Context(), s.client, kube.Request{Path: o.path()})
	if err != nil {
		return "", err
	}
	object.SetManagedFields(nil)
	text, err := yaml.Marshal(object)
	return string(text), err
}

type eventView struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

func (s *server) events(r *http.Request, o subject) (views []eventView, err error) {
	about := fields.AndSelectors(fields.OneTermEqualSelector("involvedObject.kind", o.name), fields.OneTermEqualSelector("involvedObject.name", o.key.Name))
	events, err := kube.For(s.client, kube.Events).List(r.Context(), o.key.Namespace, metav1.ListOptions{FieldSelector: about.String()})
	for _, e := range events {
		views = append(views, eventView{e.LastTimestamp.Time, e.Type, e.Reason, e.Message})
	}
	slices.SortStableFunc(views, func(a, b eventView) int { return a.Time.Compare(b.Time) })
	return views, err
}

// logs returns the end of the log of each of a pod's containers, or why it has none.
func (s *server) logs(r *http.Request, o subject) (text string, err error) {
	pod, err := kube.For(s.client, kube.Pods).Get(r.Context(), o.key)
	if err != nil {
		return "", err
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		log, err := s.client.Bytes(r.Context(), kube.Request{Path: o.path("log"), Query: url.Values{"container": {c.Name}, "tailLines": {"200"}}})
		if err != nil {
			log = []byte(err.Error() + "\n")
		}
		text += "── " + c.Name + "\n" + string(log)
	}
	return text, nil
}
