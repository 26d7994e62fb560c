package envtest

import (
	"fmt"
	"os"
	"syscall"
)

// parentsStderr opens the standard error of the process that started this one.
func parentsStderr() (*os.File, error) {
	return os.OpenFile(fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}
