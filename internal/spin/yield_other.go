//go:build !linux

package spin

import "runtime"

// YieldCore lets other goroutines run.
func YieldCore() { runtime.Gosched() }

type poller struct{}

func newPoller() (*poller, error) { return &poller{}, nil }
func (*poller) visit()            { runtime.Gosched() }
func (*poller) close()            {}
