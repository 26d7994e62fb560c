package lifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Input is what a sync goes by.
type Input struct {
	Pod       *corev1.Pod
	Now       time.Time
	HostIP    string
	NodeReady bool
	// Eviction, if set, says why the node evicts the pod.
	Eviction string
}

// Request is something that the node must do before a sync can go on.
type Request struct {
	Kind RequestKind
	// Container is set for PullImage and ReadEnvironment.
	Container *corev1.Container
}

// RequestKind says what to do, and so which method of [Sync] takes the answer.
type RequestKind uint8

const (
	// NoRequest ends a sync.
	NoRequest RequestKind = iota
	// AllocateResize asks for the resources that the pod's spec now has. See [Sync.ResizeAllocated].
	AllocateResize
	// CreateSandbox asks for the pod's volumes and address. See [Sync.SandboxCreated].
	CreateSandbox
	// PullImage asks for a container's image. See [Sync.ImagePulled].
	PullImage
	// ReadEnvironment asks for a container's variables. See [Sync.EnvironmentRead].
	ReadEnvironment
)

// Result is what the node must write after a sync, and when it must sync again.
type Result struct {
	// Status shares memory with the pod that went in. What others have put there stays.
	Status corev1.PodStatus
	// Events are in order, and come out only once.
	Events []Event
	// NextSync is the zero time if nothing will fall due.
	NextSync time.Time
}

// Sync brings a pod to the present. The caller answers each request that Next returns, until there is
// none, and then takes the Result. A request that has failed comes again at the next pass or sync.
//
// A sync is a series of steps: one for each time that has fallen due since the last sync, under the spec
// of that time, and then one for the present. So a late sync has the same outcome as several prompt ones.
// A step makes passes over the pod until one changes nothing, and a pass goes through the stages in order.
type Sync struct {
	pod *Pod
	in  Input

	stage stage
	// container is the index of the one that the pass has come to.
	container int
	// atPresent says that the current step is the last.
	atPresent bool
}

// A stage is where Next goes on.
type stage uint8

const (
	beginStep stage = iota
	syncRunning
	resize
	createSandbox
	startContainer
	nextContainer
	endPass
	done
)

// Sync begins a sync. Any earlier one is given up.
func (p *Pod) Sync(in Input) Sync { return Sync{pod: p, in: in} }

// Next goes on until it needs something of the node, or is done.
func (s *Sync) Next() Request {
	var request Request
	for request.Kind == NoRequest && s.stage != done {
		request = s.runStage()
	}
	return request
}

// runStage runs the current stage, and sets the one that follows.
func (s *Sync) runStage() Request {
	p := s.pod
	switch s.stage {
	case beginStep:
		s.setStepTime()
		s.stage = syncRunning
	case syncRunning:
		s.stage = s.syncRunning()
	case resize:
		s.stage = createSandbox
		if p.wantsResize() {
			return Request{Kind: AllocateResize}
		}
		p.resize = pendingResize{}
	case createSandbox:
		s.stage, s.container = startContainer, 0
		if p.ip == "" {
			return Request{Kind: CreateSandbox}
		}
	case startContainer:
		s.stage = nextContainer
		return p.prepareStart(p.containers[s.container])
	case nextContainer:
		s.stage = startContainer
		c := p.containers[s.container]
		blocked := !p.initialized && !c.initDone() || c.Running() && c.Current.inPostStart
		s.container++
		if blocked || s.container == len(p.containers) {
			s.stage = endPass
		}
	case endPass:
		s.stage = s.afterPass()
	}
	return Request{}
}

func (s *Sync) setStepTime() {
	p := s.pod
	if !p.nextStep.IsZero() && p.nextStep.Before(s.in.Now) {
		p.now = p.nextStep
		return
	}
	p.now, s.atPresent = s.in.Now, true
	if s.in.Pod != p.spec {
		p.setSpec(s.in.Pod)
	}
}

// syncRunning is the part of a pass that needs nothing of the node. For a pod that is ending it is all.
func (s *Sync) syncRunning() (next stage) {
	p := s.pod
	p.nextStep, p.changed = time.Time{}, false
	p.checkDeletion()
	p.checkActiveDeadline()
	if s.atPresent {
		p.checkEviction(s.in.Eviction)
	}
	for _, c := range p.containers {
		if c.Running() {
			p.syncRunningContainer(c)
		}
	}
	if p.ending() {
		p.stopContainers()
		return endPass
	}
	return resize
}

func (s *Sync) afterPass() stage {
	switch {
	case s.pod.changed:
		return syncRunning
	case s.atPresent:
		return done
	}
	return beginStep
}

// ResizeAllocated answers AllocateResize. The reason is empty, or is why not: Deferred or Infeasible.
func (s *Sync) ResizeAllocated(reason, message string) {
	if reason != "" {
		s.pod.postponeResize(reason, message)
		return
	}
	s.pod.applyResize()
}

// SandboxCreated answers CreateSandbox with the pod's address, or with "" if the pod must wait.
func (s *Sync) SandboxCreated(ip string) {
	s.pod.ip = ip
	if ip == "" {
		s.stage = endPass
	}
}

// ImagePulled answers PullImage, with whether the node had the image already.
func (s *Sync) ImagePulled(present bool) {
	s.pod.imagePulled(s.pod.containers[s.container], present)
	s.stage = startContainer
}

// EnvironmentRead answers ReadEnvironment with the variables as NAME=VALUE, or with what is missing.
func (s *Sync) EnvironmentRead(env []string, err error) {
	c := s.pod.containers[s.container]
	if err != nil {
		s.pod.failConfig(c, err)
		return
	}
	s.pod.start(c, env)
}

// Result ends a sync for which Next has returned NoRequest.
func (s *Sync) Result() Result {
	p := s.pod
	result := Result{Status: p.status(s.in.HostIP, s.in.NodeReady), Events: p.events, NextSync: p.nextStep}
	p.events = nil
	return result
}
