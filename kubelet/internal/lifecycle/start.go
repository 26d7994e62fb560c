package lifecycle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// startAttempt is how far a container has come toward its next run.
type startAttempt struct {
	// waiting is why it does not run, if there is more to say than that it is being created.
	waiting      corev1.ContainerStateWaiting
	pulledAt     time.Time
	pullFailedAt time.Time
	pullFailures int
}

// prepareStart takes a container whose turn has come through back-off, pull and creation, as far as it
// can go now. It returns what the container needs of the node next, if anything.
func (p *Pod) prepareStart(c *Container) Request {
	if c.role == RoleApp {
		p.initialized = true
	}
	if c.Running() || c.exited() && !p.shouldRestart(c) {
		return Request{}
	}
	if p.now.Before(c.restartAt) {
		p.waitInCrashLoop(c)
		return Request{}
	}
	if c.attempt.pulledAt.IsZero() {
		return p.preparePull(c)
	}
	if created := c.attempt.pulledAt.Add(p.runtime.StartDelay(p.specOf(c))); p.now.Before(created) {
		p.wakeAt(created)
		return Request{}
	}
	return Request{Kind: ReadEnvironment, Container: c.Spec}
}

func (p *Pod) waitInCrashLoop(c *Container) {
	p.wakeAt(c.restartAt)
	message := fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", c.restartAt.Sub(c.Current.Finished), c.Spec.Name, p.fullName())
	changed := c.setWaiting("CrashLoopBackOff", message)
	if changed {
		p.event(c, corev1.EventTypeWarning, "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.Spec.Name, p.fullName()))
	}
}

func (p *Pod) failConfig(c *Container, err error) {
	changed := c.setWaiting("CreateContainerConfigError", err.Error())
	if changed {
		p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+err.Error())
	}
}

func (p *Pod) start(c *Container, env []string) {
	if c.Current != nil {
		c.restartCount++
	}
	id := "miniplane://" + digest(string(p.spec.UID)+c.Spec.Name+"/"+strconv.Itoa(int(c.restartCount)))
	run, origin := p.newRun(c, id, c.Spec.Image, p.now)
	origin.Env = env
	run.process, run.inPostStart = p.runtime.Start(p.specOf(c), origin), HandlerOf(c.Spec, PostStart) != nil
	c.Previous, c.Current = c.Current, run
	c.attempt = startAttempt{}
	p.event(c, corev1.EventTypeNormal, "Created", "Created container: "+c.Spec.Name)
	p.event(c, corev1.EventTypeNormal, "Started", "Started container "+c.Spec.Name)
	p.changed = true
}

// setWaiting sets the reason why a container does not run. Only a change is worth an Event.
func (c *Container) setWaiting(reason, message string) (changed bool) {
	before := c.attempt.waiting
	c.attempt.waiting = corev1.ContainerStateWaiting{Reason: reason, Message: message}
	return before != c.attempt.waiting
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
