package kernel_test

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/kernel/kerneltest"
)

func job(pod string, program kernel.Program) *kernel.Job {
	return &kernel.Job{Box: &kernel.Box{Pod: kube.Key{Name: pod}}, Program: program}
}

func TestTimersOfOneMomentFireInTheOrderOfTheirPods(t *testing.T) {
	m, order := kerneltest.New(t), ""
	for _, pod := range []string{"c", "a", "b"} {
		m.Begin(job(pod, func(p *kernel.Proc) int {
			p.Sleep(time.Second)
			order += pod
			return 0
		}))
	}
	m.Skip(time.Second)
	if order != "abc" {
		t.Errorf("they ran as %q", order)
	}
}

func TestRapidWaitsKeepTheirTimesAndShareTurns(t *testing.T) {
	m := kerneltest.New(t)
	r := m.Run(job("a", func(p *kernel.Proc) int {
		for range 6000 {
			p.Sleep(10 * time.Millisecond)
		}
		return 0
	}), time.Hour)
	if r.Took != time.Minute || m.Turns > 250 {
		t.Errorf("it took %s, in %d turns", r.Took, m.Turns)
	}
}

func TestManyBusyJobsShareAFewStoresOfWork(t *testing.T) {
	stepsOf := func(jobs int) (steps int) {
		m := kerneltest.New(t)
		for i := range jobs {
			m.Begin(job(fmt.Sprint(i), func(p *kernel.Proc) int {
				for {
					p.Work(100)
					steps += 100
				}
			}))
		}
		m.Skip(24 * time.Hour)
		return steps
	}
	if one, many := stepsOf(1), stepsOf(200); one < 2e6 || one > 3e6 || many > 50*one {
		t.Errorf("in a day one job did %d steps, and 200 %d", one, many)
	}
}

func TestAnAttendedJobBorrowsShortDelays(t *testing.T) {
	m, requests := kerneltest.New(t), 0
	attended := job("a", func(p *kernel.Proc) int {
		for ; ; requests++ {
			p.Delay(100 * time.Millisecond)
		}
	})
	attended.Attended = true
	m.Begin(attended)
	onPausedClock := requests
	m.Skip(100 * time.Second)
	if onPausedClock != 20 || requests < 1000 || requests > 1020 {
		t.Errorf("it made %d requests at once, and %d in 100 s", onPausedClock, requests)
	}
}

func TestATerminalEditsLinesAndInterrupts(t *testing.T) {
	m := kerneltest.New(t)
	keyboard, typist := io.Pipe()
	screen, display := io.Pipe()
	exit := make(chan kernel.Exit)
	go func() {
		exit <- m.Connect(t.Context(), job("a", func(p *kernel.Proc) int {
			fmt.Fprint(p.Stdout, "? ")
			all, _ := io.ReadAll(p.Stdin)
			child := p.Fork(func(p *kernel.Proc) int {
				fmt.Fprintf(p.Stdout, "read %q\n", all)
				p.Sleep(kernel.Forever)
				return 0
			})
			return child.Run()
		}), kernel.Streams{In: keyboard, Out: display, TTY: true})
	}()
	fmt.Fprint(typist, "ab\x7fc\r\x04")
	shown := bufio.NewReader(screen)
	first, _ := shown.ReadString('\n')
	second, _ := shown.ReadString('\n')
	if !strings.HasPrefix(first, "? ab") || second != `read "ac\n"`+"\r\n" {
		t.Errorf("the screen shows %q and %q", first, second)
	}
	go func() { _, _ = io.Copy(io.Discard, shown) }()
	fmt.Fprint(typist, "\x03")
	if status := (<-exit).Status; status != 130 {
		t.Errorf("after ^C the status is %d", status)
	}
}
