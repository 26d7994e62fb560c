package ui

import (
	"fmt"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Each action takes its argument from the parameter value, and returns what it did.

func (s *server) patch(r *http.Request, path string, patch []byte) error {
	_, err := s.client.Bytes(r.Context(), kube.Request{Method: http.MethodPatch, Path: path, Body: patch, ContentType: string(types.MergePatchType)})
	return err
}

func (s *server) scale(r *http.Request, o subject) (string, error) {
	replicas, err := strconv.ParseUint(r.FormValue("value"), 10, 31)
	if err != nil {
		return "", apierrors.NewBadRequest("replicas must be a whole number, 0 or more")
	}
	return fmt.Sprintf("Scaled %s to %d.", o.key.Name, replicas), s.patch(r, o.path("scale"), fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
}

func (s *server) deletePod(r *http.Request, o subject) (string, error) {
	return "Deleted " + o.key.Name + ".", kube.For(s.client, kube.Pods).Delete(r.Context(), o.key, metav1.DeleteOptions{})
}

// fault makes a node fail or, with no value, recover.
func (s *server) fault(r *http.Request, o subject) (string, error) {
	fault, done := miniplanev1.NodeFault(r.FormValue("value")), "Failed %s. Skip time to see what follows."
	if fault == "" {
		done = "Recovered %s."
	}
	return fmt.Sprintf(done, o.key.Name), s.patch(r, kube.Nodes.Path(o.key), behaviour.FaultPatch(fault))
}

func (s *server) skip(r *http.Request) (string, error) {
	duration := r.FormValue("value")
	_, err := controlapi.Skip(r.Context(), s.client, duration, func(controlapi.SkipProgress) {})
	return "Skipped " + duration + ".", err
}
