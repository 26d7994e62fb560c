// Package usage remembers what a container has used, in all the pods that have run it, and
// estimates what it should request. It does no I/O and reads no clock.
package usage

import (
	"cmp"
	"maps"
	"time"
)

const cpuWeight = 0.1

// Retention says how a history is kept.
type Retention struct {
	// Window is the time of which one memory peak is kept for each instance.
	Window time.Duration
	// Windows is how many of them the strict profile looks back, and how long a history lasts without samples.
	Windows int
	// In a half-life a sample loses half of its weight.
	CPUHalfLife, MemoryHalfLife time.Duration
}

// History is the samples of one container name.
type History struct {
	windows     int
	cpu, memory decaying
	span        span
	extra
}

// extra is what a checkpoint has no fields for.
type extra struct {
	// Window is the length of a slice.
	Window time.Duration `json:"window,omitempty"`
	// Origin is the start of the first slice.
	Origin time.Time `json:"origin"`
	// Slices holds plain counts, for each window since Origin that is still kept.
	Slices map[int]*slice `json:"slices"`
	// Instances holds the open window of each running copy of the container.
	Instances map[string]*instance `json:"instances,omitempty"`
	// CappedAt is the cap at which an out-of-memory kill has been counted already.
	CappedAt int64 `json:"cappedAt,omitempty"`
}

// span is the extent of some CPU samples.
type span struct {
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	Count int       `json:"count"`
}

func (s *span) join(other span) {
	if other.Count == 0 {
		return
	}
	if s.Count == 0 || other.First.Before(s.First) {
		s.First = other.First
	}
	if other.Last.After(s.Last) {
		s.Last = other.Last
	}
	s.Count += other.Count
}

type slice struct {
	span
	CPU    map[int]int `json:"cpu"`
	Memory map[int]int `json:"memory"`
}

type instance struct {
	LastSample time.Time `json:"lastSample"`
	WindowEnd  time.Time `json:"windowEnd"`
	// Measured is the window's measured peak. Peak is what the histograms hold, which a kill may have raised.
	Measured int64 `json:"measured"`
	Peak     int64 `json:"peak"`
}

// New returns an empty history.
func New(r Retention) *History {
	h := &History{extra: extra{Window: r.Window, Slices: map[int]*slice{}, Instances: map[string]*instance{}}}
	h.Retain(r)
	return h
}

// Retain changes how the history is kept from now on. Another length of window ends the open ones.
func (h *History) Retain(r Retention) {
	h.windows, h.cpu.halfLife, h.memory.halfLife = r.Windows, r.CPUHalfLife, r.MemoryHalfLife
	if h.Window == r.Window {
		return
	}
	slices, length := h.Slices, h.Window
	h.Slices, h.Window = map[int]*slice{}, r.Window
	for n, old := range slices {
		s := h.sliceAt(cmp.Or(old.Last, h.Origin.Add(time.Duration(n)*length)))
		s.join(old.span)
		for bucket, count := range old.CPU {
			s.CPU[bucket] += count
		}
		for bucket, count := range old.Memory {
			s.Memory[bucket] += count
		}
	}
	for id, i := range h.Instances {
		if i.LastSample.IsZero() {
			delete(h.Instances, id)
		} else {
			*i = instance{LastSample: i.LastSample, WindowEnd: i.LastSample}
		}
	}
}

// Add takes in a sample of one instance, unless it has seen one as new.
func (h *History) Add(id string, at time.Time, millicores, memory int64) {
	i := h.instance(id, at)
	if !at.After(i.LastSample) {
		return
	}
	i.LastSample = at
	i.Measured = max(i.Measured, memory)
	h.raisePeak(i, memory)

	bucket := cores.bucket(float64(millicores) / 1000)
	one := span{at, at, 1}
	s := h.sliceAt(at)
	h.cpu.add(bucket, cpuWeight, at)
	h.span.join(one)
	s.CPU[bucket]++
	s.join(one)
}

// Kill is an instance running out of memory.
type Kill struct {
	Instance string
	At       time.Time
	Request  int64
	// Cap is the most that may be recommended; zero if there is no such limit.
	Cap int64
	// The container is taken to have needed Ratio times what it had, and at least MinBump more.
	Ratio   float64
	MinBump int64
}

// AddKill takes in a guess at what a killed instance needed. One guess is never the base of another.
func (h *History) AddKill(k Kill) {
	if k.Cap != h.CappedAt {
		h.CappedAt = 0
	}
	i := h.instance(k.Instance, k.At)
	if i.WindowEnd.Sub(k.At) > h.Window+lateKill {
		return
	}
	if k.Cap > 0 && k.Request >= k.Cap {
		if h.CappedAt == k.Cap {
			return // more is not to be had, and the first kill has shown that
		}
		h.CappedAt = k.Cap
	}
	base := max(k.Request, i.Measured)
	h.raisePeak(i, max(int64(float64(base)*k.Ratio), base+k.MinBump))
}

// lateKill allows for a kill that is reported only when the container restarts, after its back-off.
const lateKill = 10 * time.Minute

// instance returns an instance, with a window that is open at the given time or later.
func (h *History) instance(id string, at time.Time) *instance {
	if h.Origin.IsZero() {
		h.Origin = at
	}
	i := h.Instances[id]
	if i == nil {
		i = &instance{WindowEnd: at}
		h.Instances[id] = i
	}
	if !at.Before(i.WindowEnd) {
		i.WindowEnd = i.WindowEnd.Add(at.Sub(i.WindowEnd).Truncate(h.Window) + h.Window)
		i.Measured, i.Peak = 0, 0
	}
	return i
}

func (h *History) raisePeak(i *instance, memory int64) {
	if memory <= i.Peak {
		return
	}
	counts := h.sliceAt(i.WindowEnd).Memory
	if i.Peak > 0 {
		old := bytes.bucket(float64(i.Peak))
		h.memory.add(old, -1, i.WindowEnd)
		counts[old]--
		if counts[old] <= 0 {
			delete(counts, old)
		}
	}
	i.Peak = memory
	bucket := bytes.bucket(float64(memory))
	h.memory.add(bucket, 1, i.WindowEnd)
	counts[bucket]++
}

func (h *History) sliceNumber(at time.Time) int { return int(at.Sub(h.Origin) / h.Window) }

func (h *History) sliceAt(at time.Time) *slice {
	n := h.sliceNumber(at)
	if h.Slices[n] == nil {
		h.Slices[n] = &slice{CPU: map[int]int{}, Memory: map[int]int{}}
	}
	return h.Slices[n]
}

// Expire forgets what is too old, and the instances that are gone. It reports whether anything is left.
func (h *History) Expire(now time.Time, exists func(instance string) bool) bool {
	maps.DeleteFunc(h.Slices, func(n int, _ *slice) bool { return n <= h.sliceNumber(now)-h.windows })
	maps.DeleteFunc(h.Instances, func(id string, _ *instance) bool { return !exists(id) })
	last := h.Origin
	if h.span.Last.After(last) {
		last = h.span.Last
	}
	return int(now.Sub(last)/h.Window) < h.windows
}
