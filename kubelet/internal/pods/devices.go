package pods

import (
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
)

// prepareDevices returns what keeps the pod from its devices, if anything does. No driver is called: a
// device that is allocated, reserved for the pod and within the node's reach is ready.
func (r *requests) prepareDevices() *lifecycle.Event {
	const reason, failed = "FailedPrepareDynamicResources", "Failed to prepare dynamic resources: "
	claims, err := r.ReadDeviceClaims(r.ctx)
	if err != nil {
		return warning(reason, failed+"%v", err)
	}
	for _, claim := range claims {
		switch {
		case claim.Status.Allocation == nil || !placement.ReservedFor(claim, r.Pod):
			return warning(reason, failed+"pod %s (%s) is not allowed to use ResourceClaim %s (%s)", r.Pod.Name, r.Pod.UID, claim.Name, claim.UID)
		case !placement.ReachesDevices(r.Node, claim.Status.Allocation):
			return warning(reason, failed+"the devices of ResourceClaim %s are not available on node %s", kube.KeyOf(claim), r.Node.Name)
		}
	}
	return nil
}
