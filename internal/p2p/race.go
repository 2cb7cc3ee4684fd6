//go:build race

package p2p

import "sync/atomic"

// The race detector is blind to mapped memory, so sends and receives also meet here.
var raceOrder atomic.Uint32

func raceRelease() { raceOrder.Add(1) }
func raceAcquire() { raceOrder.Load() }
