package vader

import (
	"context"

	"github.com/vaderipc/vader/internal/p2p"
)

// A Buffer is a message's memory on loan from the library. Over shared memory a
// loaned buffer crosses to its receiver without being copied.
//
// Its bytes stay valid until Release or SendBuffer, whatever becomes of the peer
// or the endpoint. The peer that sent a buffer can still write to it; Recv makes
// a private copy instead. Copies of a Buffer value are the same buffer.
type Buffer struct{ lease p2p.Buffer }

// Bytes returns the buffer's memory, or nil once it was released or sent.
func (b Buffer) Bytes() []byte { return b.lease.Bytes() }

// Release gives the memory back. It is harmless on a zero Buffer and on one that
// was already released or sent.
func (b Buffer) Release() { b.lease.Release() }

// Loan returns a buffer of size bytes, with unspecified contents, to fill in
// place and pass to SendBuffer. While LoanLimit bytes are out, and on links
// other than shared memory, the buffer is ordinary memory and is sent by copying.
func (p *Peer) Loan(ctx context.Context, size int) (Buffer, error) {
	lease, err := p.conn.Loan(ctx, size)
	return Buffer{lease}, err
}

// SendBuffer sends the first n bytes of b as one message. It consumes b, also
// when it fails. A buffer that did not come from this peer's Loan is copied.
func (p *Peer) SendBuffer(ctx context.Context, tag Tag, b Buffer, n int) error {
	return p.conn.SendBuffer(ctx, int64(tag), b.lease, n)
}

// RecvBuffer is Recv for a message of any size, however it was sent. The caller
// releases the buffer; holding it stalls no other receive.
func (p *Peer) RecvBuffer(ctx context.Context, tag Tag) (Buffer, Status, error) {
	lease, status, err := p.conn.RecvBuffer(ctx, int64(tag))
	return Buffer{lease}, publicStatus(status), err
}

// RecvBuffer is [Endpoint.Recv] for a message of any size. The caller releases
// the buffer.
func (e *Endpoint) RecvBuffer(ctx context.Context, tag Tag) (Buffer, Status, error) {
	lease, status, err := e.hub.RecvBuffer(ctx, int64(tag))
	return Buffer{lease}, publicStatus(status), err
}
