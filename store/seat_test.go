package store

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// seat is a member's folder and peer address, which outlast the member.
type seat struct {
	options MemberOptions
	url     string
	handler atomic.Pointer[http.Handler]
	member  *Member
}

func newSeat(t *testing.T, name string) *seat {
	s := &seat{options: loneMember(t.TempDir())}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler := s.handler.Load()
		if handler == nil {
			panic(http.ErrAbortHandler)
		}
		(*handler).ServeHTTP(w, r)
	}))
	s.options.Name, s.url = name, server.URL
	t.Cleanup(func() {
		s.stop()
		server.Config.Close() // which does not wait for a member that has lost its raft
	})
	return s
}

func (s *seat) start(t *testing.T) (err error) {
	if s.member, err = StartMember(t.Context(), s.options); err != nil {
		return err
	}
	s.handler.Store(new(s.member.PeerHandler()))
	return s.member.Ready(t.Context())
}

func (s *seat) stop() {
	if s.handler.Swap(nil) != nil {
		s.member.Close()
	}
}

// leaderAndLearner starts a cluster in which the second member has no vote yet.
func leaderAndLearner(t *testing.T) (leader, learner *seat) {
	leader, learner = newSeat(t, "one"), newSeat(t, "two")
	check(t, leader.start(t))
	check(t, leader.member.Advertise(t.Context(), leader.url))
	check(t, leader.member.AddLearner(t.Context(), "two", learner.url))
	learner.options.Join = map[string]string{"one": leader.url, "two": learner.url}
	check(t, learner.start(t))
	return leader, learner
}
