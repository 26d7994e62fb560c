package store

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	etcdversion "go.etcd.io/etcd/api/v3/version"
)

// invite starts a member and adds a newcomer to it. Each time that the newcomer asks for the members,
// answer may reply in the member's place; stale is the list from before the newcomer was added.
func invite(t *testing.T, answer func(w http.ResponseWriter, stale *httptest.ResponseRecorder) (replied bool)) MemberOptions {
	first := readyMember(t, t.TempDir())
	handler, stale := first.PeerHandler(), httptest.NewRecorder()
	one := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/members" || !answer(w, stale) {
			handler.ServeHTTP(w, r)
		}
	}))
	two := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(func() {
		first.Close()
		one.Close()
		two.Close()
	})
	if err := first.Advertise(t.Context(), one.URL); err != nil {
		t.Fatal(err)
	}
	handler.ServeHTTP(stale, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/members", nil))
	if err := first.AddLearner(t.Context(), "two", two.URL); err != nil {
		t.Fatal(err)
	}
	return MemberOptions{Name: "two", Dir: t.TempDir(), Log: first.options.Log, NoSync: true, Join: map[string]string{"one": one.URL, "two": two.URL}}
}

func TestANewcomerWaitsForAPeerThatIsLateOrBehind(t *testing.T) {
	for name, fault := range map[string]func(http.ResponseWriter, *httptest.ResponseRecorder){
		"late": func(http.ResponseWriter, *httptest.ResponseRecorder) { panic(http.ErrAbortHandler) },
		"behind": func(w http.ResponseWriter, stale *httptest.ResponseRecorder) {
			w.Header().Set("X-Etcd-Cluster-ID", stale.Header().Get("X-Etcd-Cluster-ID"))
			_, _ = w.Write(stale.Body.Bytes())
		},
	} {
		t.Run(name, func(t *testing.T) {
			var asked atomic.Int32
			newcomer, err := StartMember(t.Context(), invite(t, func(w http.ResponseWriter, stale *httptest.ResponseRecorder) bool {
				if asked.Add(1) > 2 {
					return false
				}
				fault(w, stale)
				return true
			}))
			if err != nil {
				t.Fatal(err)
			}
			defer newcomer.Close()
			if err := newcomer.Ready(t.Context()); err != nil || len(newcomer.Peers()) != 2 {
				t.Errorf("it knows of %v: %v", newcomer.Peers(), err)
			}
		})
	}
}

func TestANewcomerThatReachesNoPeerNamesThem(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	options := invite(t, func(http.ResponseWriter, *httptest.ResponseRecorder) bool {
		giveUp()
		panic(http.ErrAbortHandler)
	})
	if _, err := StartMember(ctx, options); err == nil || !strings.Contains(err.Error(), "at "+options.Join["one"]+":") {
		t.Errorf("the error is %v", err)
	}
}

func TestAReadyMemberHasTheVersionThatNewcomersAskFor(t *testing.T) {
	for range 10 {
		member := readyMember(t, t.TempDir())
		version := member.server.ClusterVersion()
		member.Close()
		if version == nil || !strings.HasPrefix(etcdversion.Version, fmt.Sprintf("%d.%d.", version.Major, version.Minor)) {
			t.Fatalf("etcd %s made a cluster of version %v", etcdversion.Version, version)
		}
	}
}
