package fbox

import (
	"structs"
	"sync/atomic"

	"github.com/vaderipc/vader/transport"
)

// An Alarm is the shared word in which one side says what it sleeps for.
//
// The sleeper calls Arm and then looks at the rings; the other side publishes
// and then calls Trip. Each is a store, a full fence and a load, so at least one
// sees the other and no wake-up is lost.
type Alarm struct {
	_      structs.HostLayout
	events atomic.Uint32
}

// Arm asks to be woken for the events.
func (a *Alarm) Arm(events transport.Events) {
	a.events.Or(uint32(events)) // pairs with the load in Trip
}

// Trip reports whether the sleeper must be woken for an event that was just
// published, and if so disarms the alarm: one system call serves one sleep.
func (a *Alarm) Trip(event transport.Events) bool {
	// Follows the store in ring's Write or Publish; pairs with Arm.
	return a.events.Load()&uint32(event) != 0 && a.events.Swap(0) != 0
}
