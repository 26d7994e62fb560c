package kernel

// Examined reports whether a strict job goes on to read what the process prints, through a pipe or a
// substitution. Output that only stands in for the real one is then a Lack.
func (p *Proc) Examined() bool {
	switch p.Stdout.(type) {
	case *device, *countedFile, sink:
		return false
	}
	return p.job.Strict && p.Stdout != p.job.Stdout && p.Stdout != p.job.Stderr
}
