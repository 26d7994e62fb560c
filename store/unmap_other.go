//go:build !linux

package store

func (*footprint) unmapDatabase() {}
