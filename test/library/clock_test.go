package library

import (
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/cluster/clustertest"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// bare has no part but the apiserver.
func bare(t *testing.T) *cluster.Cluster {
	return clustertest.Start(t, cluster.Options{Nodes: cluster.NoNodes, Controllers: "-*", Paused: true})
}

func TestATimerThatSetsItselfAgainFiresEachTime(t *testing.T) {
	t.Parallel()
	type Clock = clock.WithTickerAndDelayedExecution
	// Each calls work once a minute, until that returns false.
	for name, repeat := range map[string]func(c Clock, work func() bool){
		"callback": func(c Clock, work func() bool) {
			var again func()
			again = func() {
				if work() {
					c.AfterFunc(time.Minute, again)
				}
			}
			c.AfterFunc(time.Minute, again)
		},
		"callback that sleeps": func(c Clock, work func() bool) {
			c.AfterFunc(time.Minute, func() {
				for work() {
					c.Sleep(time.Minute)
				}
			})
		},
		"timer": func(c Clock, work func() bool) {
			timer := c.NewTimer(time.Minute)
			go func() {
				for <-timer.C(); work(); <-timer.C() {
					timer.Reset(time.Minute)
				}
			}()
		},
		"after": func(c Clock, work func() bool) {
			first := c.NewTimer(time.Minute)
			go func() {
				for <-first.C(); work(); {
					<-c.After(time.Minute)
				}
			}()
		},
		"ticker": func(c Clock, work func() bool) {
			ticker := c.NewTicker(time.Minute)
			go func() {
				defer ticker.Stop()
				for range ticker.C() {
					if !work() {
						return
					}
				}
			}()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := bare(t)
			api, began := kubernetes.NewForConfigOrDie(c.RESTConfig()), c.Clock().Now()
			var count atomic.Int64
			repeat(c.Clock(), func() bool {
				if _, err := api.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{}); err != nil {
					t.Error(err)
				}
				n := count.Add(1)
				if at := c.Clock().Since(began); at != time.Duration(n)*time.Minute {
					t.Errorf("call %d ends at %s", n, at)
				}
				return n <= 60
			})
			testkit.Check(t, c.Skip(t.Context(), time.Hour))
			if count.Load() != 60 {
				t.Errorf("it has fired %d times", count.Load())
			}
			testkit.Check(t, c.Skip(t.Context(), time.Hour))
			if count.Load() != 61 {
				t.Errorf("it has fired %d times, and was to stop at 61", count.Load())
			}
		})
	}
}
