package lifecycle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
)

// pullErrorShows is how long a failed pull reads ErrImagePull before it reads ImagePullBackOff.
const pullErrorShows = 5 * time.Second

// attempt is how far a container has come toward its next run.
type attempt struct {
	// waiting is why it does not run, if there is more to say than that it is being created.
	waiting      corev1.ContainerStateWaiting
	pulled       time.Time
	pullFailed   time.Time
	pullFailures int
}

// create takes a container that is to run through back-off, pull and configuration, and starts it.
func (p *Pod) create(c *Container, world World) (started bool) {
	if !p.reached(c.restartAt) {
		message := fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", c.restartAt.Sub(c.Current.Finished), c.Spec.Name, p.title())
		if c.wait("CrashLoopBackOff", message) {
			p.event(c, corev1.EventTypeWarning, "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.Spec.Name, p.title()))
		}
		return false
	}
	if c.attempt.pulled.IsZero() {
		if !p.pull(c, world) {
			return false
		}
		c.attempt = attempt{pulled: p.now}
	}
	if !p.reached(c.attempt.pulled.Add(c.does.StartAfter)) {
		return false
	}
	env, err := world.Environment(c.Spec)
	if err != nil {
		if c.wait("CreateContainerConfigError", err.Error()) {
			p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+err.Error())
		}
		return false
	}
	if c.Current != nil {
		c.restarts++
	}
	id := "miniplane://" + digest(string(p.spec.UID)+c.Spec.Name+"/"+strconv.Itoa(int(c.restarts)))
	c.Previous, c.Current, c.attempt = c.Current, p.newRun(c, id, c.Spec.Image, p.now), attempt{}
	c.Current.Env = env
	p.event(c, corev1.EventTypeNormal, "Created", "Created container: "+c.Spec.Name)
	p.event(c, corev1.EventTypeNormal, "Started", "Started container "+c.Spec.Name)
	return true
}

func (p *Pod) newRun(c *Container, id, image string, at time.Time) *Run {
	run := &Run{Started: at, id: id, image: image, liveness: probe{passing: true}}
	run.log(at, "started container "+c.Spec.Name+" from image "+image+" on node "+p.spec.Spec.NodeName)
	for line := range strings.Lines(c.does.Log) {
		run.log(at, strings.TrimSuffix(line, "\n"))
	}
	return run
}

// wait sets the reason why a container does not run, and reports whether that is news.
func (c *Container) wait(reason, message string) bool {
	before := c.attempt.waiting
	c.attempt.waiting = corev1.ContainerStateWaiting{Reason: reason, Message: message}
	return before != c.attempt.waiting
}

func (p *Pod) pull(c *Container, world World) bool {
	image := c.Spec.Image
	refuse := func(reason, event, message string) bool {
		if c.wait(reason, message) {
			p.event(c, corev1.EventTypeWarning, event, message)
			p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+reason)
		}
		return false
	}
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return refuse("InvalidImageName", "InspectFailed", fmt.Sprintf("Failed to apply default image tag %q: couldn't parse image name %q: %v", image, image, err))
	}
	switch policy := c.Spec.ImagePullPolicy; {
	case c.does.PullFails && policy == corev1.PullNever:
		return refuse("ErrImageNeverPull", "ErrImageNeverPull", fmt.Sprintf("Container image %q is not present with pull policy of Never", image))
	case c.does.PullFails:
		p.failPull(c)
		return false
	case world.Pull(image) && policy != corev1.PullAlways, policy == corev1.PullNever:
		p.event(c, corev1.EventTypeNormal, "Pulled", fmt.Sprintf("Container image %q already present on machine", image))
	default:
		p.event(c, corev1.EventTypeNormal, "Pulling", fmt.Sprintf("Pulling image %q", image))
		p.event(c, corev1.EventTypeNormal, "Pulled", fmt.Sprintf("Successfully pulled image %q in 0s (0s including waiting)", image))
	}
	return true
}

func (p *Pod) failPull(c *Container) {
	a, image := &c.attempt, c.Spec.Image
	if p.reached(a.pullFailed.Add(backoff(a.pullFailures))) {
		a.pullFailed = p.now
		a.pullFailures++
		cause := fmt.Sprintf("failed to pull and unpack image %q: not found", image)
		c.wait("ErrImagePull", cause)
		p.event(c, corev1.EventTypeNormal, "Pulling", fmt.Sprintf("Pulling image %q", image))
		p.event(c, corev1.EventTypeWarning, "Failed", fmt.Sprintf("Failed to pull image %q: %s", image, cause))
		p.event(c, corev1.EventTypeWarning, "Failed", "Error: ErrImagePull")
	}
	message := fmt.Sprintf("Back-off pulling image %q", image)
	if p.reached(a.pullFailed.Add(pullErrorShows)) && c.wait("ImagePullBackOff", message) {
		p.event(c, corev1.EventTypeNormal, "BackOff", message)
		p.event(c, corev1.EventTypeWarning, "Failed", "Error: ImagePullBackOff")
	}
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
