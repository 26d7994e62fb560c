// Package lifecycle is the state machine of a pod on its node: what upstream's pod worker, prober and
// status manager decide.
//
// It does no I/O, reads no clock, and never changes an object that it is given. A pod's spec and the
// time go into a [Sync]. What comes out are values: a [Request] for each thing that the node must do on
// the way, and then a [Result] with the status, the Events and the time of the next sync.
// What a container does once it has started is up to a [Runtime].
//
// Unlike upstream it has no periodic sync: it asks for one only when something falls due.
//
// The scenarios in testdata show each decision.
package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

// Pod is what a node knows of one pod. It is not safe for concurrent use.
type Pod struct {
	runtime    Runtime
	spec       *corev1.Pod
	containers []*Container // the init containers, then the app's, then the ephemeral ones

	startTime time.Time
	ip        string
	// terminatingSince is when the pod began to terminate, and graceEnd when its grace period ends.
	terminatingSince, graceEnd time.Time
	// reason and message say why the node failed the pod.
	reason, message       string
	resize                pendingResize
	initialized, rejected bool

	// changed says that the current pass over the containers has changed one, so another must follow.
	changed bool
	// now is the time of the current step, and nextStep that of the next, if anything will fall due.
	now, nextStep time.Time
	events        []Event
}

// New returns the state of a pod that a node sees for the first time. Whatever its status says has
// happened is taken over, so a kubelet that restarts restarts no container.
func New(pod *corev1.Pod, runtime Runtime, now time.Time) *Pod {
	p := &Pod{runtime: runtime, startTime: now, now: now}
	p.setSpec(pod)
	if pod.Status.StartTime != nil {
		p.restore(&pod.Status)
	}
	return p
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

// setSpec takes a newer version of the pod, which can have more containers only at the end.
func (p *Pod) setSpec(pod *corev1.Pod) {
	p.spec = pod
	next := 0
	set := func(spec *corev1.Container, role Role) {
		if next == len(p.containers) {
			p.containers = append(p.containers, &Container{role: role, allocated: spec.Resources})
		}
		c := p.containers[next]
		next++
		if c.Spec != nil && c.Spec.Image != spec.Image {
			// A new image may be the cure, so it inherits no back-off.
			c.attempt = startAttempt{}
			c.crashes, c.restartAt = 0, time.Time{}
		}
		c.Spec = spec
		if c.Running() {
			c.Current.process.Update(p.specOf(c))
		}
	}
	for i := range pod.Spec.InitContainers {
		spec, role := &pod.Spec.InitContainers[i], RoleInit
		if podstate.Sidecar(spec) {
			role = RoleSidecar
		}
		set(spec, role)
	}
	for i := range pod.Spec.Containers {
		set(&pod.Spec.Containers[i], RoleApp)
	}
	for i := range pod.Spec.EphemeralContainers {
		set((*corev1.Container)(&pod.Spec.EphemeralContainers[i].EphemeralContainerCommon), RoleEphemeral)
	}
}

func (p *Pod) specOf(c *Container) Spec { return Spec{Pod: p.spec, Container: c.Spec, Role: c.role} }

// wakeAt asks for a step at a time, unless that has come already or is the zero time.
func (p *Pod) wakeAt(t time.Time) {
	if t.After(p.now) && (p.nextStep.IsZero() || t.Before(p.nextStep)) {
		p.nextStep = t
	}
}

// seconds converts a count from the API, which may be absurdly large.
func seconds[N int32 | int64](n N) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(int64(n), century)) * time.Second
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
