package kernel

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// Signal is a signal, by its number on Linux.
type Signal uint8

// The signals that mean something here.
const (
	SIGHUP  Signal = 1
	SIGINT  Signal = 2
	SIGQUIT Signal = 3
	SIGKILL Signal = 9
	SIGUSR1 Signal = 10
	SIGSEGV Signal = 11
	SIGUSR2 Signal = 12
	SIGPIPE Signal = 13
	SIGTERM Signal = 15
)

var signalNames = [...]string{
	"EXIT", "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM", "STKFLT",
	"CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
}

// harmless has the signals that end no process: CHLD to URG, and WINCH. None is stopped here.
const harmless = 0b1111111<<17 | 1<<28

// ParseSignal reads a number, or a name with or without SIG. EXIT is 0.
func ParseSignal(text string) (_ Signal, ok bool) {
	number, err := strconv.Atoi(text)
	if err != nil {
		number = slices.Index(signalNames[:], strings.TrimPrefix(strings.ToUpper(text), "SIG"))
	}
	return Signal(number), number >= 0 && number < len(signalNames)
}

// String returns the name without SIG.
func (s Signal) String() string { return signalNames[s] }

// Disposition is what a process does about a signal.
type Disposition uint8

// By default most signals end a process, unless it is the first of its namespace.
const (
	Default Disposition = iota
	Ignore
	Catch
)

type signals struct {
	ignored, caught, pending uint32
	killed                   Signal
}

// Handle sets what the process does about a signal. Children inherit only Ignore.
func (p *Proc) Handle(signal Signal, how Disposition) {
	bit := uint32(1) << signal
	p.ignored &^= bit
	p.caught &^= bit
	switch how {
	case Ignore:
		p.ignored |= bit
	case Catch:
		p.caught |= bit
	}
}

// Signalled reports whether a signal has been caught and not taken.
func (p *Proc) Signalled() bool { return p.pending != 0 }

// NextSignal returns the signal that TakeSignal would.
func (p *Proc) NextSignal() Signal { return Signal(bits.TrailingZeros32(p.pending)) }

// TakeSignal returns a signal that has been caught, if there is one.
func (p *Proc) TakeSignal() (_ Signal, ok bool) {
	signal, ok := p.NextSignal(), p.Signalled()
	p.pending &= p.pending - 1
	return signal, ok
}

// Signal sends the process a signal from within its container. A process that so kills itself does not return.
func (p *Proc) Signal(signal Signal) {
	p.signal(signal, false)
	if p.job != nil && p.job.kernel.current != nil {
		p.job.kernel.current.unwindIfKilled()
	}
}

// Crash ends the process that is running, as a fault of its own does.
func (p *Proc) Crash(signal Signal) {
	p.die(signal)
	p.thread.unwindIfKilled()
}

// signal reports whether the signal was caught.
func (p *Proc) signal(signal Signal, fromOutside bool) (caught bool) {
	switch bit := uint32(1) << signal; {
	case p.done || p.thread == nil || signal == 0:
	case signal == SIGKILL:
		if fromOutside || p.pid != 1 {
			p.die(signal)
		}
	case p.caught&bit != 0:
		p.pending |= bit
		if p.thread.top == p {
			p.thread.wake()
		}
		return true
	case (p.ignored|harmless)&bit == 0 && p.pid != 1:
		p.die(signal)
	}
	return false
}

func (p *Proc) die(signal Signal) {
	if p.killed == 0 && !p.done {
		p.killed = signal
		p.thread.killed++
		p.thread.wake()
	}
}
