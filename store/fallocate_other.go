//go:build !linux

package store

import "errors"

// fallocate has no use on macOS, whose file system takes new blocks for every write.
func fallocate(string, int64, int64) error { return errors.ErrUnsupported }
