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
