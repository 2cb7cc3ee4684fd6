package vader

import (
	"github.com/vaderipc/vader/internal/handshake"
	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/single_copy"
	"github.com/vaderipc/vader/transport"
)

// Errors to test for with errors.Is. Calls also return the standard ones:
// io.EOF for a peer that closed, io.ErrShortBuffer, net.ErrClosed after Close,
// os.ErrPermission for a refused user or secret, and the context's.
var (
	// ErrNoListener means that nobody listens on the dialled address.
	ErrNoListener = handshake.ErrNoListener
	// ErrWouldBlock means that TrySend or TryRecv would have had to wait.
	ErrWouldBlock = p2p.ErrWouldBlock
	// ErrTooLarge means that a message exceeds the receiver's Config.MaxMessage.
	ErrTooLarge = p2p.ErrTooLarge
	// ErrPeerLost means that the peer died or became unreachable.
	ErrPeerLost = transport.ErrPeerLost
	// ErrProtocol means that the peer broke the protocol or speaks another version.
	ErrProtocol = transport.ErrProtocol
)

// Errors of one-sided operations. The connection stays usable after them.
var (
	// ErrRange means bytes outside the region, or a misaligned atomic.
	ErrRange = single_copy.ErrRange
	// ErrAccess means a write to a ReadOnly region, or memory that its owner
	// has protected or unmapped.
	ErrAccess = single_copy.ErrAccess
	// ErrRevoked means that the peer has no open region with the key.
	ErrRevoked = single_copy.ErrRevoked
)
