package shmlink

import (
	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/transport"
)

// AwaitControl polls so many times at most, and reports whether the control lane
// has a record. It gives way to the message lane, and counts as a Peek.
func (l *Link) AwaitControl(polls int) bool {
	for r := &l.readers[transport.Control]; r.Empty(); cpu.Pause() {
		if polls--; polls < 0 || !l.readers[transport.Messages].Empty() {
			return false
		}
	}
	return true
}
