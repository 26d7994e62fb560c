package envtest

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// parentsStderr returns the standard error of the process that started this one. Its own descriptor is
// best, since the parent would write over what is added to a file that has been opened anew.
func parentsStderr() (*os.File, error) {
	if parent, err := unix.PidfdOpen(os.Getppid(), 0); err == nil {
		defer unix.Close(parent)
		if shared, err := unix.PidfdGetfd(parent, unix.Stderr, 0); err == nil {
			return os.NewFile(uintptr(shared), "the parent's standard error"), nil
		}
	}
	return os.OpenFile(fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), os.O_WRONLY|os.O_APPEND|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
}
