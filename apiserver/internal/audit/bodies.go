package audit

import (
	"bytes"
	"encoding/json"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/yaml"
)

// binary decodes every kind that is served as protobuf.
var binary = sync.OnceValue(func() *protobuf.Serializer {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientscheme.AddToScheme, apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme, metav1.AddMetaToScheme)
	utilruntime.Must(kinds.AddToScheme(scheme))
	return protobuf.NewSerializer(scheme, scheme)
})

func encode(o runtime.Object) []byte {
	data, _ := json.Marshal(o) // what has been decoded encodes
	return data
}

// toJSON returns a body as JSON, or nil if it is no object or list.
func toJSON(body []byte) []byte {
	if isBinary, _, _ := binary().RecognizesData(body); isBinary {
		o, kind, err := binary().Decode(body, nil, nil)
		if err != nil {
			return nil
		}
		o.GetObjectKind().SetGroupVersionKind(*kind)
		return encode(o)
	}
	if !json.Valid(body) {
		body, _ = yaml.YAMLToJSON(body) // nothing is no object
	}
	if body = bytes.TrimSpace(body); len(body) == 0 || body[0] != '{' && body[0] != '[' {
		return nil
	}
	return body
}

func asObject(data []byte) *runtime.Unknown {
	if data == nil {
		return nil
	}
	return &runtime.Unknown{Raw: data, ContentType: runtime.ContentTypeJSON}
}

func statusIn(reply []byte) (*metav1.Status, bool) {
	var status metav1.Status
	if json.Unmarshal(reply, &status) != nil || status.Kind != "Status" {
		return nil, false
	}
	status.TypeMeta = metav1.TypeMeta{}
	return &status, true
}

// withoutManagedFields takes them out of an object, or out of each item of a list.
func withoutManagedFields(data []byte) []byte {
	var object, metadata map[string]json.RawMessage
	if json.Unmarshal(data, &object) != nil {
		return data
	}
	// What has been decoded encodes.
	if json.Unmarshal(object["metadata"], &metadata) == nil {
		delete(metadata, "managedFields")
		object["metadata"], _ = json.Marshal(metadata)
	}
	var items []json.RawMessage
	if json.Unmarshal(object["items"], &items) == nil {
		for i := range items {
			items[i] = withoutManagedFields(items[i])
		}
		object["items"], _ = json.Marshal(items)
	}
	data, _ = json.Marshal(object)
	return data
}
