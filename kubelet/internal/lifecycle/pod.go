// Package lifecycle is the state machine of a simulated pod. It does no I/O: the pod's spec, the
// world and the time go in, and a status, events and the time of the next step come out.
//
// Nothing runs, so what a container does comes from its annotations. Of the hooks only a preStop
// sleep takes time; the rest succeed at once.
package lifecycle

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/behaviour"
)

// World is what a pod asks of its node.
type World interface {
	// Sandbox returns the pod's address, or "" while it must wait for its node or its volumes.
	Sandbox() (ip string)
	// Pull fetches an image, and reports whether the node had it already.
	Pull(image string) (present bool)
	// Environment returns a container's variables as NAME=VALUE, or why it cannot be created.
	Environment(c *corev1.Container) ([]string, error)
	// Resize allocates what the pod's spec now asks for, or returns the reason why not.
	Resize() (reason, message string)
}

// Event is something to say about the pod, or about the container at FieldPath.
type Event struct{ Type, Reason, Message, FieldPath string }

// Pod is what a node knows of one pod.
type Pod struct {
	spec       *corev1.Pod
	containers []*Container // the init containers, then the app's, then the ephemeral ones

	startTime   time.Time
	ip          string
	initialized bool
	// stopping is when the pod was told to stop, and deadline when its grace ends.
	stopping, deadline time.Time
	// reason and message say why the node failed the pod.
	reason, message string
	rejected        bool
	resize          pendingResize

	now, due time.Time
	events   []Event
}

// New returns the state of a pod that a node sees for the first time. Whatever its status says has
// happened is taken over, so a kubelet that restarts restarts no container.
func New(pod *corev1.Pod, now time.Time) *Pod {
	p := &Pod{startTime: now, now: now}
	p.adopt(pod)
	if pod.Status.StartTime != nil {
		p.restore(&pod.Status)
	}
	return p
}

// Advance brings the pod to the present. Whatever fell due since the last call happens first, at
// its own time and under the spec of that time. It returns the time of the next step, if any.
func (p *Pod) Advance(pod *corev1.Pod, world World, now time.Time) (due time.Time) {
	for !p.due.IsZero() && p.due.Before(now) {
		p.step(world, p.due)
	}
	if pod != p.spec {
		p.adopt(pod)
	}
	p.step(world, now)
	return p.due
}

// TakeEvents returns the events since it was last called.
func (p *Pod) TakeEvents() []Event {
	events := p.events
	p.events = nil
	return events
}

// Reject fails a pod that its node has no place for.
func (p *Pod) Reject(reason, message string) {
	p.rejected = true
	p.fail(reason, "Pod was rejected: "+message, message)
}

// PowerOff ends every container, as the loss of the machine does.
func (p *Pod) PowerOff(now time.Time) {
	p.now, p.due = now, time.Time{}
	for _, c := range p.containers {
		if c.Running() {
			c.crashes = 0
			p.exit(c, 255, "Unknown")
		}
	}
}

// Container returns the named container, or nil.
func (p *Pod) Container(name string) *Container {
	if at := slices.IndexFunc(p.containers, func(c *Container) bool { return c.Spec.Name == name }); at >= 0 {
		return p.containers[at]
	}
	return nil
}

// Containers returns the init containers, then the app's, then the ephemeral ones.
func (p *Pod) Containers() []*Container { return p.containers }

// Ended reports whether nothing runs, and nothing will.
func (p *Pod) Ended() bool {
	return p.ending() && !slices.ContainsFunc(p.containers, (*Container).Running)
}

func (p *Pod) adopt(pod *corev1.Pod) {
	p.spec = pod
	next := 0
	take := func(spec *corev1.Container, role role) {
		if next == len(p.containers) {
			p.containers = append(p.containers, &Container{role: role, allocated: spec.Resources})
		}
		c := p.containers[next]
		if c.Spec != nil && c.Spec.Image != spec.Image {
			c.attempt, c.restartAt = attempt{}, time.Time{}
		}
		c.Spec, c.does = spec, behaviour.Of(pod, spec.Name)
		next++
	}
	for i := range pod.Spec.InitContainers {
		spec, role := &pod.Spec.InitContainers[i], roleInit
		if spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			role = roleSidecar
		}
		take(spec, role)
	}
	for i := range pod.Spec.Containers {
		take(&pod.Spec.Containers[i], roleApp)
	}
	for i := range pod.Spec.EphemeralContainers {
		take((*corev1.Container)(&pod.Spec.EphemeralContainers[i].EphemeralContainerCommon), roleEphemeral)
	}
}

// step makes every change that is due at one moment.
func (p *Pod) step(world World, now time.Time) {
	p.now = now
	for changed := true; changed; {
		p.due = time.Time{}
		p.heedOrders()
		changed = false
		for _, c := range p.containers {
			if c.Running() {
				changed = p.watch(c) || changed
			}
		}
		if p.ending() {
			changed = p.windDown() || changed
		} else {
			changed = p.tryResize(world) || changed
			changed = p.startUp(world) || changed
		}
	}
}

// reached reports whether a time has come, and otherwise asks for a step then.
func (p *Pod) reached(t time.Time) bool {
	if !t.After(p.now) {
		return true
	}
	if p.due.IsZero() || t.Before(p.due) {
		p.due = t
	}
	return false
}

// heedOrders notes a deletion, and the pod's active deadline.
func (p *Pod) heedOrders() {
	if p.spec.DeletionTimestamp != nil {
		p.stopWithin(p.grace(p.spec.DeletionGracePeriodSeconds))
	}
	if limit := p.spec.Spec.ActiveDeadlineSeconds; limit != nil && !p.ending() && p.reached(p.startTime.Add(seconds(*limit))) {
		const message = "Pod was active on the node longer than the specified deadline"
		p.fail("DeadlineExceeded", message, message)
	}
}

func (p *Pod) fail(reason, message, event string) {
	p.reason, p.message = reason, message
	p.stopWithin(p.grace(nil))
	p.events = append(p.events, Event{Type: corev1.EventTypeWarning, Reason: reason, Message: event})
}

// stopWithin starts the pod's termination. A later order can only shorten the grace.
func (p *Pod) stopWithin(grace time.Duration) {
	if p.stopping.IsZero() {
		p.stopping = p.now
	}
	if deadline := p.stopping.Add(grace); p.deadline.IsZero() || deadline.Before(p.deadline) {
		p.deadline = deadline
	}
}

func (p *Pod) grace(override *int64) time.Duration {
	for _, grace := range []*int64{override, p.spec.Spec.TerminationGracePeriodSeconds} {
		if grace != nil {
			return seconds(*grace)
		}
	}
	return corev1.DefaultTerminationGracePeriodSeconds * time.Second
}

// ending reports whether the pod was told to stop, or has done its work, or cannot.
func (p *Pod) ending() bool {
	if !p.stopping.IsZero() {
		return true
	}
	for _, c := range p.containers {
		switch over := c.exited() && !p.restarts(c); {
		case c.role == roleInit && over && c.Current.ExitCode != 0:
			return true
		case c.role == roleApp && !over:
			return false
		}
	}
	return true
}

// startUp starts whichever containers may start: the init containers in turn, and then the rest.
func (p *Pod) startUp(world World) (changed bool) {
	if p.ip == "" {
		p.ip = world.Sandbox()
		if p.ip == "" {
			return false
		}
	}
	for _, c := range p.containers {
		p.initialized = p.initialized || c.role == roleApp
		if c.Current == nil || c.exited() && p.restarts(c) {
			changed = p.create(c, world) || changed
		}
		if !p.initialized && !c.clearsTheWay() {
			break
		}
	}
	return changed
}

// windDown stops the containers together, and then the sidecars from the last to the first.
func (p *Pod) windDown() (changed bool) {
	p.stopWithin(p.grace(p.spec.DeletionGracePeriodSeconds))
	waiting := false
	for _, c := range slices.Backward(p.containers) {
		if !c.Running() {
			continue
		}
		if c.role != roleSidecar || !waiting || p.reached(p.deadline) {
			changed = p.stop(c, p.deadline, "Stopping container "+c.Spec.Name) || changed
		}
		waiting = true
	}
	return changed
}

func (p *Pod) event(c *Container, eventType, reason, message string) {
	list := [...]string{roleInit: "initContainers", roleSidecar: "initContainers", roleApp: "containers", roleEphemeral: "ephemeralContainers"}[c.role]
	p.events = append(p.events, Event{eventType, reason, message, "spec." + list + "{" + c.Spec.Name + "}"})
}

// title names the pod as upstream's messages do.
func (p *Pod) title() string {
	return fmt.Sprintf("%s_%s(%s)", p.spec.Name, p.spec.Namespace, p.spec.UID)
}

// seconds converts a count from the API, which may be absurdly large.
func seconds[N int32 | int64](n N) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(int64(n), century)) * time.Second
}
