package launch

import "syscall"

// sessionOf returns a process's session, or -1.
func sessionOf(pid int) int {
	session, _, _ := syscall.RawSyscall(syscall.SYS_GETSID, uintptr(pid), 0, 0)
	return int(session)
}
