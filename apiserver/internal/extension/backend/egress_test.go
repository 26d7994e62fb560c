package backend

import "testing"

func TestOnlyLoopbackAndListedHostsAreAllowed(t *testing.T) {
	policy := EgressPolicy{"worker.test", "192.0.2.0/28"}
	for address, want := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "localhost:1": true, "WORKER.test:1": true, "192.0.2.7:1": true,
		"192.0.2.16:1": false, "other.test:1": false, "localhost.test:1": false, "0.0.0.0:1": false, ":1": false, "worker.test": false,
	} {
		if err := policy.Check(address); (err == nil) != want {
			t.Errorf("%s: got %v, want allowed: %t", address, err, want)
		}
	}
}
