//go:build !linux

package launch

// ForgetStartUp does nothing on this system.
func ForgetStartUp() {}
