//go:build !linux

package launch

import "syscall"

// sessionOf returns a process's session, or -1.
func sessionOf(pid int) int {
	session, _ := syscall.Getsid(pid)
	return session
}
