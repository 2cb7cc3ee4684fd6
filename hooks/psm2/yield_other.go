//go:build !linux

package psm2

func yieldCore() {}
