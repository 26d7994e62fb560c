package kube

import (
	"errors"
	"testing"
)

func TestARefusalThatWasOnItsWayDoesNotAnswerARetry(t *testing.T) {
	f, down := &feed{optional: true, retry: make(chan struct{}, 1)}, errors.New("the webhook is down")
	f.fail(down, true)
	f.begin()
	f.tryAgain()
	f.fail(down, true)
	if f.reached(1) {
		t.Error("the cache is passed over before it has asked again")
	}
	f.begin()
	f.fail(down, true)
	if !f.reached(1) {
		t.Error("the cache is waited for, though it has been refused again")
	}
}
