package registry

import (
	"strconv"
	"sync"

	"github.com/miniplane/miniplane/internal/runtime/seed"
)

// nameGenerator completes generateName. The nth name of a prefix depends on the seed alone, and not
// on what else was created meanwhile.
type nameGenerator struct {
	mu    sync.Mutex
	drawn map[uint64]uint64
	epoch int
}

func (g *nameGenerator) next(s seed.Seed, namespace, prefix string) string {
	const (
		letters     = "bcdfghjklmnpqrstvwxz2456789"
		length      = 5
		maxPrefix   = 63 - length
		maxPrefixes = 1 << 16
	)
	g.mu.Lock()
	if g.drawn == nil || len(g.drawn) >= maxPrefixes {
		g.drawn = map[uint64]uint64{}
		g.epoch++
	}
	subject := s.Draw(namespace, prefix, strconv.Itoa(g.epoch))
	g.drawn[subject]++
	draw := seed.Seed(subject).Draw(strconv.FormatUint(g.drawn[subject], 10))
	g.mu.Unlock()

	name := []byte(prefix[:min(len(prefix), maxPrefix)])
	for range length {
		name = append(name, letters[draw%uint64(len(letters))])
		draw /= uint64(len(letters))
	}
	return string(name)
}
