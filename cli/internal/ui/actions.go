package ui

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// An outcome is what an action did. Each takes its argument from the parameter value and, from uid, which
// object the user saw: a successor of its name is left alone.
type outcome struct {
	Text    string `json:"text"`
	Changed bool   `json:"changed"`
}

func changed(format string, args ...any) outcome { return outcome{fmt.Sprintf(format, args...), true} }

func unchanged(format string, args ...any) outcome {
	return outcome{"Nothing changed: " + fmt.Sprintf(format, args...), false}
}

// meant refuses an object that is not the one that the user saw.
func meant(q question, o metav1.Object) error {
	if o.GetUID() != types.UID(q.FormValue("uid")) {
		return refuse("%s has been replaced by another of its name, which was left alone.", q.id)
	}
	return nil
}

// target reads the object of an action that only one kind has.
func target[T kube.Object](s *server, q question, kind kube.Kind[T]) (o T, err error) {
	if q.kind.GVR() != kind.GroupVersionResource {
		return o, refuse("This is only for a %s.", kind.Name)
	}
	if o, err = kube.For(s.client, kind).Get(q.Context(), q.id.Key()); err != nil {
		return o, err
	}
	return o, meant(q, o)
}

func (s *server) scale(q question) (outcome, error) {
	replicas, err := strconv.ParseUint(q.FormValue("value"), 10, 31)
	if err != nil {
		return outcome{}, refuse("Replicas must be a whole number, 0 or more.")
	}
	scale, err := kube.JSON[autoscalingv1.Scale](q.Context(), s.client, kube.Request{Path: q.path("scale")})
	if err == nil {
		err = meant(q, &scale)
	}
	if err != nil {
		return outcome{}, err
	}
	if scale.Spec.Replicas == int32(replicas) {
		return unchanged("%s is at %d already.", q.id, replicas), nil
	}
	_, err = s.client.Bytes(q.Context(), kube.Request{
		Method: http.MethodPatch, Path: q.path("scale"), ContentType: string(types.MergePatchType),
		Body: fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"replicas":%d}}`, scale.UID, replicas),
	})
	done := changed("Scaled %s from %d to %d.", q.id, scale.Spec.Replicas, replicas)
	if other := sizedBy(q.world, q.id); other != nil {
		done.Text += fmt.Sprintf(" %s also sets its size, and may undo this.", other)
	}
	return done, err
}

// sizedBy returns the autoscaler or the Deployment that decides an object's size, or nil.
func sizedBy(world *mirror.World, id mirror.ID) *mirror.ID {
	for hpa := range world.Of(mirror.Autoscaler, id.Namespace) {
		if slices.Contains(hpa.Uses, id) {
			return &hpa.ID
		}
	}
	if o := world.Get(id); o != nil && followsOwner(o) {
		return new(world.OwnerID(o, o.Owners[0]))
	}
	return nil
}

func (s *server) deletePod(q question) (outcome, error) {
	pod, err := target(s, q, kube.Pods)
	if err != nil {
		return outcome{}, err
	}
	if pod.DeletionTimestamp != nil {
		return unchanged("%s is terminating already. Why says what it waits for.", q.id), nil
	}
	pods := kube.For(s.client, kube.Pods)
	if err := pods.Delete(q.Context(), q.id.Key(), *metav1.NewPreconditionDeleteOptions(string(pod.UID))); err != nil {
		return outcome{}, err
	}
	left, err := pods.Get(q.Context(), q.id.Key())
	if err == nil && left.UID == pod.UID {
		return changed("%s is marked for deletion, and goes once it has stopped.", q.id), nil
	}
	return changed("Deleted %s.", q.id), kube.IgnoreNotFound(err)
}

// fault makes a node fail or, with no value, recover.
func (s *server) fault(q question) (outcome, error) {
	node, err := target(s, q, kube.Nodes)
	if err != nil {
		return outcome{}, err
	}
	had, wanted, cordon := behaviour.Fault(node), miniplanev1.NodeFault(q.FormValue("value")), ""
	if node.Spec.Unschedulable {
		cordon = fmt.Sprintf(" It is cordoned: `minictl uncordon %s` ends that.", node.Name)
	}
	switch {
	case had == wanted && wanted == "":
		return unchanged("%s has no fault.%s", q.id, cordon), nil
	case had == wanted:
		return unchanged("%s has the fault %s already.", q.id, had), nil
	}
	_, err = kube.For(s.client, kube.Nodes).Patch(q.Context(), q.id.Key(), types.MergePatchType, behaviour.FaultPatch(wanted))
	if wanted == "" {
		return changed("Recovered %s from %s.%s", q.id, had, cordon), err
	}
	return changed("Gave %s the fault %s. Skip time to see what follows.", q.id, wanted), err
}

func (s *server) skip(q question) (outcome, error) {
	duration := q.FormValue("value")
	_, err := controlapi.Skip(q.Context(), s.client, duration, func(controlapi.SkipProgress) {})
	return changed("Skipped %s.", duration), err
}
