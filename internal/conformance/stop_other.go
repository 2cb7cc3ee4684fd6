//go:build !linux

package conformance

const canStop Traits = 0

// WhileStopped needs Linux, the only system whose setups offer [Stopping].
func (e *End) WhileStopped(func()) { e.Fatalf("cannot stop process %d here", e.otherPID) }
