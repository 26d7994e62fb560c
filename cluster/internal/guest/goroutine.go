package guest

import (
	"bytes"
	"context"
	"maps"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A goroutine that a timer's channel wakes never says when it has done. Only the runtime knows, and tells
// it only in stack traces.

// goroutine is the number by which a stack trace knows one. None has 0.
type goroutine uint64

var (
	traceHead   = regexp.MustCompile(`^goroutine (\d+) [^\[]*\[([^\],]*)`)
	traceParent = regexp.MustCompile(`\ncreated by .* in goroutine (\d+)\n`)
	// waiting matches the states that last until someone else does something.
	waiting = regexp.MustCompile(`^(chan |select|sleep|IO wait|sync\.Cond|sync\.WaitGroup)`)
)

func parseGoroutine(match [][]byte) goroutine {
	if match == nil {
		return 0
	}
	number, _ := strconv.ParseUint(string(match[1]), 10, 64) // it is all digits
	return goroutine(number)
}

func currentGoroutine() goroutine {
	var trace [64]byte
	return parseGoroutine(traceHead.FindSubmatch(trace[:runtime.Stack(trace[:], false)]))
}

// reader is a goroutine that takes from a timer's channel, or may have started the one that does.
type reader struct {
	goroutine
	orChild bool
}

func (g *Guests) wake(r reader) {
	g.begun++
	g.woken[r] = struct{}{}
}

// awaitWoken returns once each goroutine that has been woken has ended, or waits for something other than the API.
func (g *Guests) awaitWoken(ctx context.Context) {
	g.mu.Lock()
	woken := maps.Clone(g.woken)
	clear(g.woken)
	g.mu.Unlock()
	if len(woken) == 0 {
		return
	}
	runtime.Gosched()
	began := time.Now()
	for pause := 50 * time.Microsecond; anyAtWork(woken); pause = min(2*pause, 20*time.Millisecond) {
		if time.Since(began) > kube.Patience {
			g.log.Error("Settle and Skip go on without a goroutine that a timer of the cluster's clock has woken, and that is still at work")
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func anyAtWork(readers map[reader]struct{}) bool {
	has := func(id goroutine, orChild bool) bool {
		_, ok := readers[reader{id, orChild}]
		return ok
	}
	for _, trace := range bytes.Split(allTraces(), []byte("\n\n"))[1:] { // the first is our own
		head := traceHead.FindSubmatch(trace)
		if head == nil || waiting.Match(head[2]) && !bytes.Contains(trace, []byte("k8s.io/client-go/rest.(*Request).")) {
			continue
		}
		if id := parseGoroutine(head); has(id, false) || has(id, true) || has(parseGoroutine(traceParent.FindSubmatch(trace)), true) {
			return true
		}
	}
	return false
}

func allTraces() []byte {
	for size := 2048 * runtime.NumGoroutine(); ; size *= 2 {
		traces := make([]byte, size)
		if n := runtime.Stack(traces, true); n < size {
			return traces[:n]
		}
	}
}
