package pods

import "testing"

func TestUnsafeSysctlsAreAllowedByNameOrPattern(t *testing.T) {
	allowed := Sysctls{"net/core/somaxconn", "kernel.msg*"}
	if err := allowed.Check(); err != nil {
		t.Error(err)
	}
	for name, want := range map[string]bool{
		"net.core.somaxconn": true, "kernel.msgmax": true, "net.ipv4.tcp_syncookies": true, "net.core.somaxconn2": false, "kernel.sem": false,
	} {
		if got := allowed.allow(name); got != want {
			t.Errorf("%s is allowed: %t, want %t", name, got, want)
		}
	}
	if (Sysctls{"vm.max_map_count"}).Check() == nil {
		t.Error("a sysctl of the whole machine may be allowed")
	}
}
