package lifecycle

import (
	"fmt"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
)

// errImagePullLasts is how long a failed pull reads ErrImagePull before it reads ImagePullBackOff.
const errImagePullLasts = 5 * time.Second

// preparePull returns the request for a container's image, unless there is no such image.
func (p *Pod) preparePull(c *Container) Request {
	image := c.Spec.Image
	_, err := reference.ParseNormalizedNamed(image)
	switch {
	case err != nil:
		p.refuseImage(c, "InvalidImageName", "InspectFailed", fmt.Sprintf("Failed to apply default image tag %q: couldn't parse image name %q: %v", image, image, err))
	case p.runtime.CanPull(p.specOf(c)):
		return Request{Kind: PullImage, Container: c.Spec}
	case c.Spec.ImagePullPolicy == corev1.PullNever:
		p.refuseImage(c, "ErrImageNeverPull", "ErrImageNeverPull", fmt.Sprintf("Container image %q is not present with pull policy of Never", image))
	default:
		p.failPull(c)
	}
	return Request{}
}

func (p *Pod) imagePulled(c *Container, present bool) {
	image, policy := c.Spec.Image, c.Spec.ImagePullPolicy
	if present && policy != corev1.PullAlways || policy == corev1.PullNever {
		p.event(c, corev1.EventTypeNormal, "Pulled", fmt.Sprintf("Container image %q already present on machine", image))
	} else {
		p.event(c, corev1.EventTypeNormal, "Pulling", fmt.Sprintf("Pulling image %q", image))
		p.event(c, corev1.EventTypeNormal, "Pulled", fmt.Sprintf("Successfully pulled image %q in 0s (0s including waiting)", image))
	}
	c.attempt = startAttempt{pulledAt: p.now}
}

// refuseImage asks for no timer, since only a change to the pod can help.
func (p *Pod) refuseImage(c *Container, waitingReason, eventReason, message string) {
	changed := c.setWaiting(waitingReason, message)
	if changed {
		p.event(c, corev1.EventTypeWarning, eventReason, message)
		p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+waitingReason)
	}
}

// failPull fails one pull after another, with a back-off between them.
func (p *Pod) failPull(c *Container) {
	attempt, image := &c.attempt, c.Spec.Image
	if retryAt := attempt.pullFailedAt.Add(backoff(attempt.pullFailures)); p.now.Before(retryAt) {
		p.wakeAt(retryAt)
	} else {
		attempt.pullFailedAt = p.now
		attempt.pullFailures++
		cause := fmt.Sprintf("failed to pull and unpack image %q: not found", image)
		c.setWaiting("ErrImagePull", cause)
		p.event(c, corev1.EventTypeNormal, "Pulling", fmt.Sprintf("Pulling image %q", image))
		p.event(c, corev1.EventTypeWarning, "Failed", fmt.Sprintf("Failed to pull image %q: %s", image, cause))
		p.event(c, corev1.EventTypeWarning, "Failed", "Error: ErrImagePull")
	}
	if backoffShowsAt := attempt.pullFailedAt.Add(errImagePullLasts); p.now.Before(backoffShowsAt) {
		p.wakeAt(backoffShowsAt)
		return
	}
	message := fmt.Sprintf("Back-off pulling image %q", image)
	changed := c.setWaiting("ImagePullBackOff", message)
	if changed {
		p.event(c, corev1.EventTypeNormal, "BackOff", message)
		p.event(c, corev1.EventTypeWarning, "Failed", "Error: ImagePullBackOff")
	}
}
