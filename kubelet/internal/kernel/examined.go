package kernel

import "io"

// Relay is a writer that passes all on to another.
type Relay interface{ Target() io.Writer }

// Examined reports whether a strict job goes on to read what the process prints, through a pipe or a
// substitution. Output that only stands in for the real one is then a Lack.
func (p *Proc) Examined() bool {
	to := p.Stdout
	if relay, ok := to.(Relay); ok {
		to = relay.Target()
	}
	_, piped := to.(*Pipe)
	return p.job.Strict && piped
}

// MayReread reports whether a strict job could read back what is written to a stream: a pipe, or a file that is no device.
func (p *Proc) MayReread(to io.Writer) bool {
	if relay, ok := to.(Relay); ok {
		to = relay.Target()
	}
	switch to.(type) {
	case *Pipe, *countedFile:
		return p.job.Strict
	}
	return false
}
