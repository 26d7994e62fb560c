package lifecycle

// Usage returns what a running container uses, with its share of the Loads on top. CPU is capped at the limit.
func (c *Container) Usage(loadMilliCPU, loadMemory int64) (milliCPU, memory int64) {
	milliCPU, memory = c.Current.process.Usage(c.memoryLimit())
	milliCPU += loadMilliCPU
	if limit := c.allocated.Limits.Cpu().MilliValue(); limit > 0 {
		milliCPU = min(milliCPU, limit)
	}
	return milliCPU, memory + loadMemory
}

// SetLoadMemory sets the memory that Loads add to the container, for as long as its current run lasts.
func (c *Container) SetLoadMemory(memory int64) {
	if c.Running() {
		c.Current.loadMemory = memory
	}
}

// OutOfMemory reports whether the container uses more than its limit, for which the next sync kills it.
func (c *Container) OutOfMemory() bool {
	limit := c.memoryLimit()
	if !c.Running() || limit <= 0 {
		return false
	}
	_, memory := c.Current.process.Usage(limit)
	return memory+c.Current.loadMemory > limit
}

func (c *Container) memoryLimit() int64 { return c.allocated.Limits.Memory().Value() }
