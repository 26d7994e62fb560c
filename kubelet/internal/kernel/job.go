package kernel

import (
	"cmp"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// Job is a process with all that it starts: a container's command, an exec, a probe or a hook.
type Job struct {
	Box *Box
	// Program is the box's Launch unless it is set.
	Program   Program
	Args, Env []string
	Dir       string
	// Streams that are nil are empty, or discard.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Attended says that someone waits for it, perhaps on a paused clock. See [Proc.Delay].
	Attended bool
	// Strict has a [Proc.Lack] end the job.
	Strict bool
	// Done, if set, is called when the first process has exited. Those that it has started live on.
	Done func(Exit)

	kernel *Kernel
	first  *Proc
	procs  []*Proc
	exit   Exit
	number int
	rand   *rand.Rand
	rapid  int
	budget
}

// Exit is how a job has ended.
type Exit struct {
	Status int
	// Lack, unless it is empty, is what a strict job needed that is not simulated.
	Lack string
	// Worldly says that it has looked at more than its files, so that it may do otherwise next time.
	Worldly bool
}

// Start starts a job.
func (k *Kernel) Start(j *Job) {
	box := j.Box
	if box.PIDs == nil {
		box.PIDs = &PIDs{}
	}
	box.started++
	j.kernel, j.number, j.budget = k, box.started, newBudget(k.now)
	j.first = &Proc{
		Args: j.Args, Env: j.Env, Dir: cmp.Or(j.Dir, "/"), Umask: 0o022, Box: box, job: j, program: j.Program,
		Stdin: j.Stdin, Stdout: cmp.Or[io.Writer](j.Stdout, sink{k}), Stderr: cmp.Or[io.Writer](j.Stderr, sink{k}),
	}
	if j.Stdin == nil {
		j.first.Stdin = strings.NewReader("")
	}
	box.jobs = append(box.jobs, j)
	k.jobs[j] = struct{}{}
	j.first.startThread(new(int))
	if box.closed {
		j.Kill()
	}
}

// Signal sends a signal to the job's first process, from outside the container.
func (j *Job) Signal(signal Signal) {
	if j.first != nil && j.first.signal(signal, true) {
		j.makeWay()
	}
}

// Interrupt sends a signal to the processes in the foreground, as a terminal does.
func (j *Job) Interrupt(signal Signal) {
	if j == nil {
		return
	}
	for _, p := range slices.Clone(j.procs) {
		if !p.Background {
			p.signal(signal, false)
		}
	}
	j.makeWay()
}

// Kill ends all of the job's processes.
func (j *Job) Kill() {
	for _, p := range j.procs {
		p.die(SIGKILL)
	}
}

func (j *Job) exited(p *Proc) {
	j.procs = without(j.procs, p)
	if len(j.procs) == 0 {
		j.setBusy(false)
		j.Box.jobs = without(j.Box.jobs, j)
		delete(j.kernel.jobs, j)
	}
	if p == j.first && j.Done != nil {
		j.exit.Status = p.status
		j.Done(j.exit)
	}
}

// Rand returns the job's generator, which follows from the cluster's seed.
func (p *Proc) Rand() *rand.Rand {
	j := p.job
	j.exit.Worldly = true
	if j.rand == nil {
		j.rand = j.kernel.seed.Rand(j.Box.Pod.String(), j.Box.Name, strconv.Itoa(j.Box.Run), strconv.Itoa(j.number))
	}
	return j.rand
}
