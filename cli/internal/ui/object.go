package ui

import (
	"net/url"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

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
