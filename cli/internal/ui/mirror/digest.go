package mirror

import (
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// custom is the fields that objects of many kinds have by custom. Any of them may have another type,
// and is then left out.
type custom struct {
	metav1.PartialObjectMetadata
	Spec struct {
		Replicas  *int32   `json:"replicas"`
		TargetRef crossRef `json:"targetRef"`
		ScaleRef  crossRef `json:"scaleTargetRef"`

		GatewayClassName string     `json:"gatewayClassName"`
		ParentRefs       []crossRef `json:"parentRefs"`
		Rules            []struct {
			BackendRefs []crossRef `json:"backendRefs"`
		} `json:"rules"`
	} `json:"spec"`
	Status why.Report `json:"status"`
}

type crossRef struct {
	APIVersion string  `json:"apiVersion"`
	Group      *string `json:"group"`
	Namespace  string  `json:"namespace"`
	Kind       string  `json:"kind"`
	Name       string  `json:"name"`
}

// digest reads a version.
func digest(id ID, kind *Kind, version *controlapi.Version) *Object {
	source := blank(kind)
	if err := decode(version.Object, source); err != nil {
		return &Object{ID: id, Written: version.Time, status: Status{"damaged", Unwell}}
	}
	o := Plain(id, source)
	o.Written, o.status = version.Time, statusOf(source)
	if o.Deleted && id.Kind != Pod {
		o.status = Status{"Terminating", Busy}
	}
	o.noteUses(source)
	o.noteFacts(source)
	return o
}

// Plain returns an object of which only the metadata is known.
func Plain(id ID, source metav1.Object) *Object {
	return &Object{
		ID: id, UID: source.GetUID(), Created: source.GetCreationTimestamp().Time, Deleted: source.GetDeletionTimestamp() != nil,
		Labels: source.GetLabels(), Owners: source.GetOwnerReferences(),
	}
}

func blank(kind *Kind) kube.Object {
	switch kind.ID {
	case Load:
		return &miniplanev1.Load{}
	case NodeGroup:
		return &miniplanev1.NodeGroup{}
	case "APIService." + apiregistrationv1.GroupName:
		return &apiregistrationv1.APIService{}
	}
	known, _ := scheme.Scheme.New(schema.GroupVersionKind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind})
	if o, ok := known.(kube.Object); ok && !kind.Custom {
		return o
	}
	return &custom{}
}

func decode(data []byte, into kube.Object) error {
	if len(data) == 0 {
		return errors.New("it is empty")
	}
	if message, ok := into.(wire.Message); ok && data[0] != '{' {
		return message.Unmarshal(data)
	}
	err := json.Unmarshal(data, into)
	if _, otherType := errors.AsType[*json.UnmarshalTypeError](err); otherType {
		return nil
	}
	return err
}

// slimPod returns the part of a pod that says where its connections go, as there may be 150,000.
func slimPod(pod *corev1.Pod) *corev1.Pod {
	withPorts := func(all []corev1.Container) (kept []corev1.Container) {
		for _, c := range all {
			if len(c.Ports) > 0 {
				kept = append(kept, corev1.Container{Ports: c.Ports, RestartPolicy: c.RestartPolicy})
			}
		}
		return kept
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels},
		Spec: corev1.PodSpec{
			NodeName: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork, DNSPolicy: pod.Spec.DNSPolicy, DNSConfig: pod.Spec.DNSConfig,
			Containers: withPorts(pod.Spec.Containers), InitContainers: withPorts(pod.Spec.InitContainers),
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, HostIP: pod.Status.HostIP},
	}
}

// slimNode is slimPod for a node.
func slimNode(node *corev1.Node) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels, Annotations: node.Annotations},
		Status:     corev1.NodeStatus{Addresses: node.Status.Addresses},
	}
}
