package api

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
)

func TestAMutatingWebhookSeesNothingThatOnlyTheServerSets(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(mutating, hook("a", serve(t, answering(func(r *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: !strings.Contains(string(r.Object.Raw), "2001")}
	})), onConfig)).is(t, 201)
	s.post(configMaps, "metadata: {name: a, uid: a2001, creationTimestamp: '2001-01-01T00:00:00Z', deletionGracePeriodSeconds: 2001}").is(t, 201)
	// It has its say before an update is found to be stale.
	stale := func(value string) reply {
		return s.try(http.MethodPut, configMaps+"/a", "application/yaml", "{metadata: {name: a, resourceVersion: '1'}, data: {k: "+value+"}}")
	}
	stale("a2001").is(t, 400, "denied the request")
	stale("a").is(t, 409, "the object has been modified")
}

func TestWhatAWebhookDoesToACustomObjectIsValidated(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(definitions, widgets("", "{}")).is(t, 201)
	var patch atomic.Value
	s.post(mutating, hook("a", serve(t, patching(func(string) string { return patch.Load().(string) })),
		"rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets]}]")).is(t, 201)
	patch.Store(`[{"op":"add","path":"/spec/size","value":null}]`)
	s.post(widgetsV1, widget("a")).is(t, 422, `spec.size in body must be of type integer: "null"`)
	patch.Store(`[{"op":"add","path":"/metadata/managedFields","value":[{"manager":"spoilt"}]}]`)
	s.post(widgetsV1, widget("a")).is(t, 201, `"f:size"`, "managedFields was in an invalid state after admission").lacks(t, "spoilt")
}

func TestAWebhookIsNotAskedAboutAPodThatIsAlreadyGoing(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(pods, podWith("nodeName: n1")).is(t, 201)
	s.delete(pods+"/a").is(t, 200)
	s.post(validating, hook("a", serve(t, denying), `rules: [{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]`)).is(t, 201)
	s.delete(pods+"/a").is(t, 200, `"deletionGracePeriodSeconds":30`)
	s.delete(pods+"/a?gracePeriodSeconds=1").is(t, 400, "denied the request")
}
