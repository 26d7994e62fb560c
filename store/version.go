package store

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

var errTooOld = errors.New("use etcd 3.4.31, 3.5.13 or later")

// tooOld reports whether an etcd may say that a watch has reached a revision, and send events from
// before that revision afterwards.
func tooOld(text string) bool {
	v, err := version.ParseGeneric(text)
	if err != nil {
		return false // it is no release of etcd's, all of which are numbered
	}
	return v.LessThan(version.MustParseGeneric("3.4.31")) || v.Major() == 3 && v.Minor() == 5 && v.Patch() < 13
}

// checkVersions returns errTooOld if a server is. Given a member, it asks only about that one.
// A server that is down is asked when a watch comes to use it.
func (e *External) checkVersions(ctx context.Context, member uint64) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	type answer struct {
		member uint64
		err    error
	}
	servers := e.client.Endpoints()
	answers := make(chan answer, len(servers))
	for _, server := range servers {
		go func() {
			var a answer
			if status, err := e.client.Status(ctx, server); err == nil {
				a.member = status.Header.MemberId
				if tooOld(status.Version) {
					a.err = fmt.Errorf("etcd at %s has version %s, with which watches would miss events: %w", server, status.Version, errTooOld)
				}
			}
			answers <- a
		}()
	}
	for range servers {
		if a := <-answers; member == 0 && a.err != nil || member != 0 && a.member == member {
			return a.err
		}
	}
	return nil
}
