//go:build !purego && !linux

package tiles

func permitAMX() bool { return false }
