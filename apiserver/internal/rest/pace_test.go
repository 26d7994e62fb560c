package rest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

func TestWritesTakeTimeAndTurnsWhileAClientWatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pace := &Pace{}
		begin := func(verb, name string, groups ...string) (end func()) {
			return pace.begin(&Call{Info: &request.Info{User: &request.User{Groups: groups}, Verb: verb, Resource: "pods", Name: name}})
		}
		takes := func(what string, want time.Duration, do func()) {
			t.Helper()
			start := time.Now()
			do()
			if took := time.Since(start); took != want {
				t.Errorf("%s took %s, want %s", what, took, want)
			}
		}
		begin("watch", "", identity.Parts)
		takes("a write that no client watches", 0, func() { begin("create", "")() })
		takes("lingering for nobody", 0, pace.Linger)

		endWatch := begin("watch", "")
		takes("a create", writeTime, func() { begin("create", "")() })
		takes("a read", 0, func() { begin("get", "a")() })
		takes("a write by one of our parts", 0, func() { begin("update", "a", identity.Parts)() })
		takes("lingering", lingerTime, pace.Linger)

		time.AfterFunc(3*writeTime, begin("update", "a"))
		takes("a write to another object", writeTime, func() { begin("update", "b")() })
		takes("a write behind another", 2*writeTime, func() { begin("update", "a")() })
		endStuck := begin("update", "a")
		takes("a write behind one that is stuck", writeTime+turnTime, func() { begin("update", "a")() })
		endStuck()

		endWatch()
		takes("a write once the watch has ended", 0, func() { begin("delete", "a")() })
		if len(pace.latest) > 0 {
			t.Errorf("turns are left: %v", pace.latest)
		}
	})
}
