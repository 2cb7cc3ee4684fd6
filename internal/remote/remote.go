// Package remote is the vocabulary between the protocol, which carries
// one-sided operations, and the regions, which give them meaning.
package remote

import (
	"context"
	"os"
)

// Key names a region.
type Key = [16]byte

// Status is the owner's verdict on an operation. The Handler defines all
// values but OK.
type Status uint8

// OK is the status of an operation that took effect.
const OK Status = 0

// A Request is a small operation for the owner's library to run.
type Request struct {
	Key    Key
	Offset int64
	Args   [2]uint64
	Op     uint8
}

// A Reply answers a Request.
type Reply struct {
	Values [8]uint64
	// File travels with the reply where the link can pass descriptors, and is
	// nil on arrival where it cannot or the kernel dropped it. Whoever is handed
	// a Reply closes its File.
	File   *os.File
	Status Status
}

// A Caller asks the peer's library for operations. An error is the context's
// or the connection's; a refusal by the owner is a Status.
type Caller interface {
	Call(ctx context.Context, req Request) (Reply, error)
	// Move puts data at the offset or, if put is false, fills it from there.
	// It takes any size, in fragments, with several in flight.
	Move(ctx context.Context, key Key, offset int64, data []byte, put bool) (Status, error)
}

// A Handler serves one peer's operations, one at a time, and never waits for
// that peer. Every argument comes from the peer, unchecked.
type Handler interface {
	Serve(req Request) Reply
	// Borrow returns n bytes of a region. If the status is OK, they stay valid
	// until Return, which follows promptly.
	Borrow(key Key, offset int64, n int, write bool) ([]byte, Status)
	Return()
}

// A Puller reads the peer's memory directly, for large messages. It is safe
// for concurrent use.
type Puller interface {
	// Expose returns the address at which the peer may pull msg, or 0 if the
	// peer is not to be told.
	Expose(msg []byte) uint64
	// CanPull reports whether Pull is worth trying.
	CanPull() bool
	// Pull fills dst from an address that the peer exposed.
	Pull(address uint64, dst []byte) error
}
