package rest

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

func TestReadsWaitForAPauseInWatchedWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lull := &Lull{}
		begin := func(verb, resource string, groups ...string) (end func()) {
			info := &request.Info{User: &request.User{Groups: groups}, Verb: verb, Resource: resource}
			return lull.around(&Call{Info: info, R: httptest.NewRequest(http.MethodGet, "/", nil)})
		}
		takes := func(what string, want time.Duration, verb string, groups ...string) {
			t.Helper()
			start := time.Now()
			begin(verb, "pods", groups...)()
			if took := time.Since(start); took != want {
				t.Errorf("%s took %s, want %s", what, took, want)
			}
		}
		begin("watch", "secrets", identity.Parts)
		endWatch := begin("watch", "pods")
		begin("create", "secrets")()
		takes("a read after a write that no client watches", 0, "get")
		takes("a write", 0, "create")
		takes("the next write", 0, "update")
		takes("a read by one of our parts", 0, "get", identity.Parts)
		takes("a read after a watched write", lullLength, "list")
		takes("the next read", 0, "get")

		for at := time.Duration(0); at < longestLullWait; at += lullLength / 3 {
			time.AfterFunc(at, func() { begin("patch", "pods")() })
		}
		synctest.Wait()
		takes("a read among writes", longestLullWait, "get")
		lull.Await(t.Context())
		endWatch()
		begin("delete", "pods")()
		takes("a read once the watch has ended", 0, "get")
	})
}
