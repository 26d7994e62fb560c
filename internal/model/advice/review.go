package advice

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// observedAnnotation lists the containers that a pod had when the webhook saw it.
const observedAnnotation = "vpaObservedContainers"

// Observed reports whether the webhook would size a container of a pod's replacement. One that a
// later webhook injects is out of its reach.
func Observed(pod *corev1.Pod, container string) bool {
	list, ok := pod.Annotations[observedAnnotation]
	return !ok || slices.Contains(strings.Split(list, ", "), container)
}

// Review is the webhook's answer for a new pod: a patch that writes its autoscaler's recommendation into it.
func Review(c Cluster, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	var pod corev1.Pod
	err := json.Unmarshal(request.Object.Raw, &pod)
	if err != nil {
		return nil, fmt.Errorf("the object under review is not a pod: %w", err)
	}
	pod.Namespace = request.Namespace
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	if a := Governing(c, &pod); a != nil {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch, err = json.Marshal(patchFor(a.Name, &pod, For(a, &pod, c.LimitRanges(pod.Namespace))))
	}
	return response, err
}

// addition is the one operation of JSON Patch that is needed: it also replaces.
type addition struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func patchFor(autoscalerName string, pod *corev1.Pod, all []Advice) (patch []addition) {
	Follow(pod, all)
	var observed, updates []string
	for i, container := range pod.Spec.Containers {
		observed = append(observed, container.Name)
		var requests, limits []string
		for _, a := range all {
			if a.Container != i {
				continue
			}
			requests = append(requests, string(a.Resource)+" request")
			if a.movesLimit() {
				limits = append(limits, string(a.Resource)+" limit")
			}
		}
		if len(requests) > 0 {
			updates = append(updates, fmt.Sprintf("container %d: %s", i, strings.Join(append(requests, limits...), ", ")))
			patch = append(patch, addition{"add", fmt.Sprintf("/spec/containers/%d/resources", i), container.Resources})
		}
	}
	annotations := labels.Merge(pod.Annotations, labels.Set{observedAnnotation: strings.Join(observed, ", ")})
	if len(updates) > 0 {
		annotations["vpaUpdates"] = fmt.Sprintf("Pod resources updated by %s: %s", autoscalerName, strings.Join(updates, "; "))
	}
	return append(patch, addition{"add", "/metadata/annotations", annotations})
}
