package kernel

import "time"

// BytesPerStep is how much reading or writing counts as a step, which is about a microsecond of real work.
const BytesPerStep = 256

// A job's work takes cluster time, a slice after another. What it may do at that speed is bounded by a store of
// steps that fills slowly. Once that is empty the job gets a trickle, at pauses that grow with the time for which
// it has been so, and a busy loop costs a day's skip about as much as its first seconds.
const (
	sliceSteps = 20_000
	slicePause = 20 * time.Millisecond

	storeSteps     = 2_000_000
	stepsPerSecond = 2_000
	// Jobs that are busy together share about fullStores stores.
	fullStores = 12

	// A process that waits for the network, or sleeps for restingSleep, is not busy. It earns steps for a pocket
	// that it shares with its children in the foreground, and which no busy neighbour can empty.
	restingSleep         = 100 * time.Millisecond
	stepsPerSecondOfRest = 30_000
	pocketSteps          = 200_000
	// procsPerPocket is how many processes a job may have before they earn less.
	procsPerPocket = 8

	trickleSteps      = 1_000
	firstTricklePause = time.Second
	lastTricklePause  = 5 * time.Minute

	// maxBorrowed is how far an attended job may be ahead of the clock.
	maxBorrowed = 2 * time.Second
)

// The memory that processes may hold, in one container and in all. A process itself counts as procBytes.
const (
	maxBoxBytes    = 64 << 20
	maxKernelBytes = 512 << 20
	procBytes      = 32 << 10
)

type budget struct {
	slice, store int
	refilled     time.Time
	// borrowed is how far it is ahead of the clock now, and ahead all that its Delays have not waited.
	borrowed, ahead time.Duration
	// resume is when a job that waits for CPU goes on, and drained when its store ran out.
	resume, drained time.Time
	busy            bool
	forCPU          Cond
}

func newBudget(now time.Time) budget {
	return budget{slice: sliceSteps, store: storeSteps, refilled: now}
}

func (j *Job) refill() {
	now := j.kernel.now
	passed := min(now.Sub(j.refilled), time.Hour)
	j.refilled = now
	if passed <= 0 || !j.resume.IsZero() {
		return
	}
	j.borrowed = max(j.borrowed-passed, 0)
	j.slice = min(j.slice+int(passed*sliceSteps/slicePause), sliceSteps)
	j.store = min(j.store+int(passed.Seconds()*stepsPerSecond), storeSteps)
	if j.store > sliceSteps {
		j.drained = time.Time{}
	}
}

func (p *Proc) rest(d time.Duration) {
	earned := int(min(d, time.Hour).Seconds()*stepsPerSecondOfRest) / (1 + len(p.job.procs)/procsPerPocket)
	*p.thread.pocket = min(*p.thread.pocket+earned, pocketSteps)
}

// Work counts CPU, and suspends the process when its job has had its share.
func (p *Proc) Work(steps int) {
	j := p.job
	p.thread.unwindIfKilled()
	if pocket := p.thread.pocket; *pocket >= steps && *pocket > 0 {
		*pocket -= steps
		j.kernel.steps += steps
		return
	}
	j.charge(steps)
	for j.slice <= 0 || j.store <= 0 {
		p.awaitCPU()
	}
}

func (j *Job) charge(steps int) {
	j.kernel.steps += steps
	j.slice -= steps
	j.store -= steps
}

func (p *Proc) awaitCPU() {
	j, now := p.job, p.job.kernel.now
	if j.resume.IsZero() {
		j.resume = now.Add(j.nextPause())
	}
	if !now.Before(j.resume) {
		shared := len(j.forCPU.waiters) > 0
		j.makeWay()
		if shared {
			p.Yield() // or the first to wake would have every slice
		}
		return
	}
	j.setBusy(true)
	p.thread.block(&j.forCPU, j.resume.Sub(now))
}

func (j *Job) nextPause() time.Duration {
	k := j.kernel
	if j.store > 0 {
		j.store -= sliceSteps * k.busy / fullStores
		return j.borrow(slicePause)
	}
	if j.drained.IsZero() {
		j.drained = k.now
		if j.Box.Throttled != nil {
			j.Box.Throttled()
		}
	}
	// Pauses end on whole seconds, so that many jobs cost a skip one step.
	pause := min(max(k.now.Sub(j.drained)/4, firstTricklePause), lastTricklePause)
	return k.now.Add(pause).Truncate(time.Second).Add(tickPhase).Sub(k.now)
}

// makeWay ends the job's wait for CPU, if it waits.
func (j *Job) makeWay() {
	if j.resume.IsZero() {
		return
	}
	j.resume, j.slice, j.store = time.Time{}, sliceSteps, max(j.store, trickleSteps)
	j.setBusy(false)
	j.forCPU.Wake()
}

func (j *Job) setBusy(busy bool) {
	if busy == j.busy {
		return
	}
	change := -1
	if busy {
		change = 1
	}
	j.busy = busy
	j.kernel.busy += change
	j.Box.busy.Add(int32(change))
}

// borrow returns how much of a short wait must really pass.
func (j *Job) borrow(d time.Duration) time.Duration {
	if !j.Attended {
		return d
	}
	j.borrowed += d
	if j.borrowed <= maxBorrowed {
		return 0
	}
	owed := j.borrowed - maxBorrowed/2
	if !j.resume.IsZero() || j.slice <= 0 {
		j.borrowed -= owed // a wait for CPU refills nothing
	}
	return owed
}

// Delay is Sleep for the time that something takes. An attended job goes on at once while it is
// less than two seconds ahead, so that an exec can make a request on a paused clock.
func (p *Proc) Delay(d time.Duration) {
	j := p.job
	if d < restingSleep {
		p.rest(d)
	}
	owed := j.borrow(d)
	j.ahead += d - owed
	p.Sleep(owed)
}

// Elapsed returns a count of the time that has passed for the job, with what it has borrowed.
func (p *Proc) Elapsed() time.Duration { return time.Duration(p.Now().UnixNano()) + p.job.ahead }

// Spin is a loop that can change nothing. It shows as busy, costs nothing, and returns at a signal that is caught.
func (p *Proc) Spin() {
	p.Box.busy.Add(1)
	defer p.Box.busy.Add(-1)
	for !p.Signalled() {
		p.thread.block(nil, Forever)
	}
}

// Hold counts memory until the process exits, or frees it if bytes is negative. Past the container's
// limit, or the kernel's, all of the container's jobs are killed, and it does not return.
func (p *Proc) Hold(bytes int) {
	if p.done {
		return
	}
	held := p.hold(max(min(bytes, maxKernelBytes), -p.held))
	limit := p.Box.MemoryLimit.Load()
	if bytes <= 0 || held <= maxBoxBytes && (limit == 0 || held <= limit) && (held < 1<<20 || p.job.kernel.held <= maxKernelBytes) {
		return
	}
	if p.killed == 0 && p.Box.OutOfMemory != nil {
		p.Box.OutOfMemory()
	}
	for _, job := range p.Box.jobs {
		job.Kill()
	}
	p.thread.unwindIfKilled()
}

func (p *Proc) hold(bytes int) (inBox int64) {
	p.held += bytes
	p.job.kernel.held += bytes
	return p.Box.held.Add(int64(bytes))
}
