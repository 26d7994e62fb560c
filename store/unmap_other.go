//go:build !linux

package store

func (*footprint) unmapDatabase() {}

const mapAtOnce = 0
