package lifecycle

import corev1 "k8s.io/api/core/v1"

// Usage returns what a running container uses without any Load.
func (c *Container) Usage() Usage {
	milliCPU, memory := c.Current.process.Usage(c.memoryLimit())
	return Usage{
		OwnMilliCPU: milliCPU, Memory: memory, MemoryLimit: c.memoryLimit(), Requests: c.allocated.Requests, cpuLimit: c.allocated.Limits.Cpu().MilliValue(),
	}.With(0, 0)
}

// With returns a container's own usage with its share of the Loads on top. CPU is capped at the limit.
func (u Usage) With(loadMilliCPU, loadMemory int64) Usage {
	u.MilliCPU, u.Memory = u.OwnMilliCPU+loadMilliCPU, u.Memory+loadMemory
	if u.cpuLimit > 0 {
		u.MilliCPU = min(u.MilliCPU, u.cpuLimit)
	}
	return u
}

// Usage is what a container would use if it had its node to itself.
type Usage struct {
	MilliCPU, Memory int64
	// OwnMilliCPU is what it wants without any Load.
	OwnMilliCPU int64
	// MemoryLimit is 0 for none.
	MemoryLimit int64
	Requests    corev1.ResourceList
	cpuLimit    int64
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
